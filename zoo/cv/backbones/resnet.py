"""ResNet (He et al., 2015), ResNeXt (Xie et al., 2016) and SE-ResNeXt (Hu et al., 2017), with timm's layer names."""

import itertools
from collections.abc import Callable, Sequence

from paddle import Tensor, nn

from zoo.cv.backbones.base import FOUR_STRIDES, Backbone
from zoo.cv.backbones.relatives import resnet_layers
from zoo.cv.layers import BATCH_NORM, Norm, conv, linear
from zoo.kernels import fusion, layout, ops
from zoo.module import Module

BLOCKS_PER_STAGE = {
    10: (1, 1, 1, 1),
    14: (1, 1, 1, 1),  # of ResNeXt, whose blocks have three layers
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
_SE_REDUCTION = 16


def _shortcut(
    in_channels: int, out_channels: int, stride: int, norm: Norm, pooled: bool, always: bool = False
) -> nn.Layer | None:
    if stride == 1 and in_channels == out_channels and not always:
        return None
    if pooled:
        pool = nn.AvgPool2D(stride, stride, ceil_mode=True) if stride > 1 else nn.Identity()
        return nn.Sequential(pool, conv(in_channels, out_channels, 1), norm(out_channels))
    return nn.Sequential(conv(in_channels, out_channels, 1, stride), norm(out_channels))


def _project(downsample: nn.Layer | None, x: Tensor) -> Tensor:
    if downsample is None:
        return x
    if not layout.is_channels_last() or type(downsample) is not nn.Sequential or len(downsample) not in (2, 3):
        return downsample(x)
    *pools, convolution, norm = downsample.children()
    return fusion.conv_norm(convolution, norm, pools[0](x) if pools else x)


class SqueezeExcite(Module):
    supports_channels_last = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = linear(channels, max(1, channels // _SE_REDUCTION))
        self.fc2 = linear(max(1, channels // _SE_REDUCTION), channels)

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> the same"""
        return fusion.squeeze_excite(self.fc1, self.fc2, x)


class BasicBlock(Module):
    supports_channels_last = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        stride: int,
        last_scale: float = 1.0,
        dilation: int = 1,
        norm: Norm = BATCH_NORM,
        pooled_shortcut: bool = False,
        always_project: bool = False,
    ) -> None:
        super().__init__()
        self.conv1 = conv(in_channels, out_channels, 3, stride, dilation=dilation)
        self.bn1 = norm(out_channels)
        self.conv2 = conv(out_channels, out_channels, 3, dilation=dilation)
        self.bn2 = norm(out_channels, last_scale)
        self.downsample = _shortcut(in_channels, out_channels, stride, norm, pooled_shortcut, always_project)

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, C', H / stride, W / stride]"""
        x, y = ops.fork(x)
        y = fusion.conv_norm(self.conv1, self.bn1, y, relu=True)
        return fusion.conv_norm(self.conv2, self.bn2, y, _project(self.downsample, x), relu=True)


class Bottleneck(Module):
    """The 3x3 convolution carries the stride, the dilation and the groups."""

    supports_channels_last = True

    def __init__(
        self,
        in_channels: int,
        inner: int,
        out_channels: int,
        stride: int,
        groups: int = 1,
        squeeze: bool = False,
        last_scale: float = 1.0,
        dilation: int = 1,
        norm: Norm = BATCH_NORM,
        pooled_shortcut: bool = False,
    ) -> None:
        super().__init__()
        self.conv1 = conv(in_channels, inner, 1)
        self.bn1 = norm(inner)
        self.conv2 = conv(inner, inner, 3, stride, groups, dilation=dilation)
        self.bn2 = norm(inner)
        self.conv3 = conv(inner, out_channels, 1)
        self.bn3 = norm(out_channels, last_scale)
        self.se = SqueezeExcite(out_channels) if squeeze else None
        self.downsample = _shortcut(in_channels, out_channels, stride, norm, pooled_shortcut)

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, C', H / stride, W / stride]"""
        x, y = ops.fork(x)
        y = fusion.conv_norm(self.conv1, self.bn1, y, relu=True)
        y = fusion.conv_norm(self.conv2, self.bn2, y, relu=True)
        if self.se is None:
            return fusion.conv_norm(self.conv3, self.bn3, y, _project(self.downsample, x), relu=True)
        if layout.is_channels_last() and type(self.se) is SqueezeExcite:
            layers = (self.conv3, self.bn3, self.se.fc1, self.se.fc2)
            return fusion.conv_norm_excite(*layers, y, _project(self.downsample, x))
        y = fusion.conv_norm(self.conv3, self.bn3, y)
        y = self.se(y)
        y = y + _project(self.downsample, x)
        return ops.relu(y)


class ResNet(Backbone):
    """A stem and four stages. `num_classes=0` leaves the head out, for use as a backbone through `stages`.

    `make_block(in_channels, stage, stride, dilation)` builds one block, whose output has `channels[stage]`
    channels. A stage that would pass `output_stride` is dilated instead of strided, and `multi_grid`
    multiplies the dilations of the last stage's blocks. The stem is twice `stem_width` wide, and a deep
    stem's first two layers `stem_width`.
    """

    supports_channels_last = True
    conv1: nn.Layer
    layer1: nn.Sequential
    layer2: nn.Sequential
    layer3: nn.Sequential
    layer4: nn.Sequential

    def __init__(
        self,
        make_block: Callable[[int, int, int, int], nn.Layer],
        num_blocks: Sequence[int],
        channels: Sequence[int],
        num_classes: int,
        deep_stem: bool = False,
        dropout: float = 0.0,
        stem_width: int = 32,
        output_stride: int = 32,
        multi_grid: Sequence[int] = (1, 1, 1),
        norm: Norm = BATCH_NORM,
    ) -> None:
        super().__init__()
        self.channels = tuple(channels)
        self.strides = tuple(min(stride, output_stride) for stride in FOUR_STRIDES)
        width = 2 * stem_width
        if deep_stem:
            first = (conv(3, stem_width, 3, 2), norm(stem_width), nn.ReLU())
            second = (conv(stem_width, stem_width, 3), norm(stem_width), nn.ReLU())
            self.conv1 = nn.Sequential(*first, *second, conv(stem_width, width, 3))
        else:
            self.conv1 = conv(3, width, 7, 2)
        self.bn1 = norm(width)
        for stage, count in enumerate(num_blocks):
            dilation = max(1, (4 << stage) // output_stride)
            blocks = []
            for index in range(count):
                stride = 2 if stage and not index and dilation == 1 else 1
                blocks.append(make_block(width, stage, stride, dilation * (multi_grid[index] if stage == 3 else 1)))
                width = channels[stage]
            self.add_sublayer(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.dropout = nn.Dropout(dropout)
        self.fc = linear(width, num_classes) if num_classes else None

    def _stem(self, x: Tensor) -> Tensor:
        if not (layout.is_channels_last() and type(self.conv1) is nn.Sequential):
            return fusion.conv_norm(self.conv1, self.bn1, x, relu=True)
        layers = [*self.conv1.children(), self.bn1]  # a convolution, a norm and a ReLU, three times
        for first in range(0, len(layers), 3):
            x = fusion.conv_norm(layers[first], layers[first + 1], x, relu=True)
        return x

    def stages(self, x: Tensor) -> list[Tensor]:
        """[N, 3, H, W] -> the four stages' outputs, at strides 4, 8, 16 and 32, or `output_stride` if less"""
        x = ops.max_pool2d(self._stem(x), 3, 2, 1)
        outputs = []
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = stage(x)
            outputs.append(x)
        return outputs

    def freezable_stages(self) -> list[list[nn.Layer]]:
        return [[self.conv1, self.bn1], [self.layer1], [self.layer2], [self.layer3], [self.layer4]]

    def forward(self, x: Tensor) -> Tensor:
        """[N, 3, H, W] -> logits [N, classes], or without a head the pooled features"""
        x = ops.global_mean(self.stages(x)[-1])
        return x if self.fc is None else self.fc(self.dropout(x))

    def foreign_layers(self) -> dict[str, str]:
        """Our path for each layer that Paddle's libraries, transformers or timm's `legacy_seresnext` call otherwise."""
        paths = {path.replace(".se.", ".se_module."): path for path, _ in self.named_sublayers() if ".se." in path}
        paths |= {"layer0.conv1": "conv1", "layer0.bn1": "bn1", "last_linear": "fc"}
        stages = (self.layer1, self.layer2, self.layer3, self.layer4)
        return paths | resnet_layers(stages, isinstance(self.conv1, nn.Sequential))


def resnet(
    depth: int = 50,
    num_classes: int = 1000,
    dropout: float = 0.0,
    zero_init_residual: bool = False,
    vd: bool = False,
    output_stride: int = 32,
    multi_grid: Sequence[int] = (1, 1, 1),
    norm: Norm = BATCH_NORM,
    width: float = 1.0,
    residual_scale: float = 1.0,
    first_projection: bool = False,
) -> ResNet:
    """With `zero_init_residual`, every block starts as its shortcut, which steadies short runs.

    `vd` is Paddle's name for ResNet-D (He et al., 2018): a stem of three 3x3 layers, and shortcuts that average.
    `width` multiplies all channels, and `residual_scale` is the first scale of each block's last norm.
    With `first_projection`, the first block's shortcut has a convolution below depth 50 too, as in Paddle's libraries.
    """
    scale = 0.0 if zero_init_residual else residual_scale
    base = 2 * round(32 * width)
    channels = [(base if depth < 50 else 4 * base) << stage for stage in range(4)]
    numbers = itertools.count()

    def make_block(in_channels: int, stage: int, stride: int, dilation: int) -> nn.Layer:
        if depth < 50:
            projects = first_projection and next(numbers) == 0
            return BasicBlock(in_channels, channels[stage], stride, scale, dilation, norm, vd, projects)
        return Bottleneck(in_channels, base << stage, channels[stage], stride, 1, False, scale, dilation, norm, vd)

    num_blocks = BLOCKS_PER_STAGE[depth]
    return ResNet(
        make_block, num_blocks, channels, num_classes, vd, dropout, base // 2, output_stride, multi_grid, norm
    )


def resnext(
    depth: int = 50,
    num_classes: int = 1000,
    groups: int = 32,
    group_width: int = 4,
    dropout: float = 0.0,
    zero_init_residual: bool = False,
    vd: bool = False,
    output_stride: int = 32,
    multi_grid: Sequence[int] = (1, 1, 1),
    norm: Norm = BATCH_NORM,
    width: float = 1.0,
    residual_scale: float = 1.0,
) -> ResNet:
    """Its 3x3 layers have `groups` groups, each `group_width` wide in the first stage. The rest is as in `resnet`.

    `width` changes the number of groups, and leaves each as wide as it was.
    """
    scale = 0.0 if zero_init_residual else residual_scale
    stem_width = round(32 * width)
    channels = [8 * stem_width << stage for stage in range(4)]
    num_groups = max(1, round(groups * width))

    def make_block(in_channels: int, stage: int, stride: int, dilation: int) -> nn.Layer:
        inner = num_groups * group_width << stage
        return Bottleneck(in_channels, inner, channels[stage], stride, num_groups, False, scale, dilation, norm, vd)

    num_blocks = BLOCKS_PER_STAGE[depth]
    return ResNet(
        make_block, num_blocks, channels, num_classes, vd, dropout, stem_width, output_stride, multi_grid, norm
    )


def se_resnext(
    depth: int = 50,
    num_classes: int = 1000,
    group_width: int = 4,
    dropout: float = 0.0,
    zero_init_residual: bool = False,
    output_stride: int = 32,
    multi_grid: Sequence[int] = (1, 1, 1),
    norm: Norm = BATCH_NORM,
    residual_scale: float = 1.0,
) -> ResNet:
    """32 groups, or at depth 152 a deep stem and 64 groups, each `group_width` wide in the first stage."""
    is_deep = depth == 152
    groups = 64 if is_deep else 32
    stem_width = 64 if is_deep else 32
    scale = 0.0 if zero_init_residual else residual_scale
    channels = [256 << stage for stage in range(4)]

    def make_block(in_channels: int, stage: int, stride: int, dilation: int) -> nn.Layer:
        inner = groups * group_width << stage
        return Bottleneck(in_channels, inner, channels[stage], stride, groups, True, scale, dilation, norm)

    num_blocks = BLOCKS_PER_STAGE[depth]
    return ResNet(
        make_block, num_blocks, channels, num_classes, is_deep, dropout, stem_width, output_stride, multi_grid, norm
    )
