"""What every backbone offers to the models that are built on it."""

from collections.abc import Sequence

from paddle import Tensor, nn

from zoo.cv.layers import linear
from zoo.kernels import ops
from zoo.module import Module

FOUR_STRIDES = (4, 8, 16, 32)


class Backbone(Module):
    """A network that gives feature maps at several sizes. A classifier of its own must start with a global mean."""

    channels: Sequence[int]  # of each map of `stages`
    strides: Sequence[int]  # how many times smaller than the image each is. The first is 4

    def stages(self, x: Tensor) -> list[Tensor]:
        """Normalised [N, 3, H, W] -> maps [N, channels[i], H / strides[i], W / strides[i]], the largest first"""
        raise NotImplementedError

    def freezable_stages(self) -> list[list[nn.Layer]]:
        """The layers of the stem, then those of each stage, for `model.frozen_stages`."""
        return []


def strides_of(backbone: Backbone) -> list[int]:
    """A user's plain layer need not state them. If it has four stages, they are taken to be the usual ones."""
    if isinstance(backbone, Backbone):
        return list(backbone.strides)
    return list(FOUR_STRIDES) if len(backbone.channels) == len(FOUR_STRIDES) else []


class PooledClassifier(Module):
    """A linear layer on the mean of a backbone's last feature map."""

    supports_channels_last = True

    def __init__(self, backbone: Backbone, num_classes: int, dropout: float) -> None:
        super().__init__()
        self.backbone = backbone
        self.dropout = nn.Dropout(dropout)
        self.fc = linear(backbone.channels[-1], num_classes)

    def forward(self, x: Tensor) -> Tensor:
        """[N, 3, H, W] -> logits [N, classes]"""
        return self.fc(self.dropout(ops.global_mean(self.backbone.stages(x)[-1])))
