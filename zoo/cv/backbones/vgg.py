"""VGG (Simonyan and Zisserman, 2014), laid out and initialised as in torchvision."""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Normal

from zoo.cv.layers import BatchNorm, conv
from zoo.kernels import ops

CONVS_PER_STAGE = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
_CHANNELS = (64, 128, 256, 512, 512)
_FOREIGN_HEAD = {
    **{"classifier.0": "fc1", "classifier.3": "fc2", "classifier.6": "fc"},  # torchvision
    **{"pre_logits.fc1": "fc1", "pre_logits.fc2": "fc2", "head.fc": "fc"},  # timm
}


class _Unit(nn.Layer):
    def __init__(self, in_channels: int, out_channels: int, batch_norm: bool, bias: bool, pool: bool) -> None:
        super().__init__()
        self.conv = conv(in_channels, out_channels, 3, bias=bias)
        self.bn = BatchNorm(out_channels) if batch_norm else None
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, C', H, W], or half the size at the end of a stage"""
        x = self.conv(x)
        if self.bn is not None:
            x = self.bn(x)
        x = ops.relu(x)
        if self.pool:
            window = [1 if side == 1 else 2 for side in x.shape[2:]]  # inputs under 32 px run out of pixels
            x = ops.max_pool2d(x, window, window)
        return x


def _linear(in_features: int, out_features: int, std: float) -> nn.Linear:
    return nn.Linear(in_features, out_features, weight_attr=paddle.ParamAttr(initializer=Normal(std=std)))


class VGG(nn.Layer):
    """`width`, `hidden` and `pool_size` shrink the network; their defaults are the published one."""

    def __init__(
        self,
        depth: int = 16,
        num_classes: int = 1000,
        batch_norm: bool = False,
        conv_bias: bool = True,
        dropout: float = 0.5,
        width: float = 1.0,
        hidden: int = 4096,
        pool_size: int = 7,
    ) -> None:
        super().__init__()
        units, channels = [], 3
        for num_convs, full_width in zip(CONVS_PER_STAGE[depth], _CHANNELS, strict=True):
            for position in range(num_convs):
                out_channels = max(1, round(full_width * width))
                units.append(_Unit(channels, out_channels, batch_norm, conv_bias, pool=position == num_convs - 1))
                channels = out_channels
        self.features = nn.LayerList(units)
        self.pool_size = pool_size
        std = 0.01 * (4096 / hidden) ** 0.5  # 0.01 as published; a narrower head would start with almost no signal
        self.fc1 = _linear(channels * pool_size**2, hidden, std)
        self.fc2 = _linear(hidden, hidden, std)
        self.fc = _linear(hidden, num_classes, std)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """[N, 3, H, W] -> logits [N, classes]"""
        for unit in self.features:
            x = unit(x)
        if list(x.shape[2:]) != [self.pool_size] * 2:
            x = F.adaptive_avg_pool2d(x, self.pool_size)
        x = self.dropout(ops.relu(self.fc1(x.flatten(1))))
        return self.fc(self.dropout(ops.relu(self.fc2(x))))

    def foreign_layers(self) -> dict[str, str]:
        """Our path for each layer that torchvision or timm calls otherwise."""
        paths, index = dict(_FOREIGN_HEAD), 0
        for position, unit in enumerate(self.features):
            for name in ("conv", "bn") if unit.bn is not None else ("conv",):
                paths[f"features.{index}"] = f"features.{position}.{name}"
                index += 1
            index += 1 + unit.pool  # they number the ReLU and the pooling too
        return paths
