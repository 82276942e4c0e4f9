"""Two networks in plain Paddle."""

import paddle
from paddle import Tensor, nn


class SmallNet(nn.Sequential):
    """An image classifier for the built-in task: normalised [N, 3, H, W] -> logits [N, num_classes]."""

    def __init__(self, num_classes: int, width: int = 16) -> None:
        super().__init__(
            nn.Sequential(nn.Conv2D(3, width, 5, stride=2, padding=2), nn.BatchNorm2D(width), nn.ReLU()),
            nn.Sequential(nn.Conv2D(width, 2 * width, 3, stride=2, padding=1), nn.BatchNorm2D(2 * width), nn.ReLU()),
            nn.AdaptiveAvgPool2D(4),
            nn.Flatten(),
            nn.Linear(32 * width, num_classes),
        )


class SoundNet(nn.Layer):
    """For the task in task.py: waveforms [N, frames] -> logits [N, num_classes]."""

    def __init__(self, num_classes: int, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Sequential(nn.Conv1D(1, width, 9, stride=2), nn.ReLU()),
            nn.Sequential(nn.Conv1D(width, width, 9, stride=4), nn.ReLU()),
        )
        self.head = nn.Linear(width, num_classes)

    def forward(self, waves: Tensor) -> Tensor:
        return self.head(paddle.mean(self.features(waves.unsqueeze(1)), axis=2))
