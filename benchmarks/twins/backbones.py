"""Our backbones in PyTorch. Their tensors are named as ours, so weights copy by name."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from timm.models import resnet as timm_resnet
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import resnet as torchvision_resnet
from torchvision.ops import FrozenBatchNorm2d

from zoo.cv.backbone_table import BACKBONES
from zoo.cv.detection.config import FPNConfig

from .twin import no_twin

NormLayer = Callable[[int], nn.Module]
BLOCKS_PER_STAGE = {
    10: (1, 1, 1, 1),
    14: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
STAGES = ("layer1", "layer2", "layer3", "layer4")  # at strides 4, 8, 16 and 32
_BASIC_DEPTHS = (10, 18, 34)
_MOBILENET_CHANNELS = ((64, 128, 128), (256, 256), (512,) * 6, (1024, 1024))
_RESIDUAL_SCALE = 0.25


def is_resnet(name: str) -> bool:
    """A ResNet or a ResNeXt, with or without `vd`."""
    return name in BACKBONES and name.startswith(("resnet", "resnext"))


def resnet(name: str, num_classes: int = 0, norm_layer: NormLayer = nn.BatchNorm2d, dropout: float = 0.0) -> nn.Module:
    """timm's, for a name of which `is_resnet` holds."""
    sizes: dict[str, Any] = BACKBONES[name].arguments
    options = {"cardinality": sizes.get("groups", 1), "base_width": sizes.get("group_width", 64)}
    if sizes.get("vd"):
        options |= {"stem_type": "deep", "stem_width": 32, "avg_down": True}
    block = timm_resnet.BasicBlock if sizes["depth"] in _BASIC_DEPTHS else timm_resnet.Bottleneck
    blocks = BLOCKS_PER_STAGE[sizes["depth"]]
    return timm_resnet.ResNet(
        block, blocks, num_classes, norm_layer=norm_layer, drop_rate=dropout, zero_init_last=False, **options
    )


def _torchvision_resnet(name: str, norm_layer: NormLayer) -> nn.Module:
    sizes: dict[str, Any] = BACKBONES[name].arguments
    block = torchvision_resnet.BasicBlock if sizes["depth"] in _BASIC_DEPTHS else torchvision_resnet.Bottleneck
    options = {"groups": sizes.get("groups", 1), "width_per_group": sizes.get("group_width", 64)}
    return torchvision_resnet.ResNet(block, BLOCKS_PER_STAGE[sizes["depth"]], norm_layer=norm_layer, **options)


class MobileNetV1(nn.Module):
    """The layers of timm's `mobilenetv1_100`, at any width and with any norm."""

    def __init__(
        self,
        num_classes: int = 0,
        width: float = 1.0,
        relu6: bool = False,
        norm_layer: NormLayer = nn.BatchNorm2d,
        dropout: float = 0.0,
        output_stride: int = 32,
    ) -> None:
        super().__init__()

        def unit(inputs: int, outputs: int, kernel: int, stride: int = 1, rate: int = 1, groups: int = 1) -> nn.Module:
            conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * rate, rate, groups, bias=False)
            nn.init.kaiming_normal_(conv.weight)
            activation = nn.ReLU6(inplace=True) if relu6 else nn.ReLU(inplace=True)
            return nn.Sequential(OrderedDict(conv=conv, bn=norm_layer(outputs), act=activation))

        inputs = int(32 * width)
        self.stem = unit(3, inputs, 3, 2)
        reduction = 2
        for name, stage in zip(STAGES, _MOBILENET_CHANNELS, strict=True):
            blocks = nn.Sequential()
            for index, channels in enumerate(stage):
                rate = max(1, reduction // output_stride)
                halves = index == (1 if name == "layer1" else 0)
                reduction *= 2 if halves else 1
                depthwise = unit(inputs, inputs, 3, 2 if halves and reduction <= output_stride else 1, rate, inputs)
                pointwise = unit(inputs, int(channels * width), 1)
                blocks.append(nn.Sequential(OrderedDict(depthwise=depthwise, pointwise=pointwise)))
                inputs = int(channels * width)
            self.add_module(name, blocks)
        self.num_features = inputs
        self.dropout = nn.Dropout(dropout)
        self.fc = nn.Linear(inputs, num_classes) if num_classes else nn.Identity()

    def forward_features(self, x: Tensor) -> Tensor:
        return self.layer4(self.layer3(self.layer2(self.layer1(self.stem(x)))))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.dropout(F.adaptive_avg_pool2d(self.forward_features(x), 1).flatten(1)))


def stage_channels(network: nn.Module) -> list[int]:
    """Of the outputs of its `STAGES`."""
    stages = [network.get_submodule(name) for name in STAGES]
    return [[one for one in stage[-1].modules() if isinstance(one, nn.Conv2d)][-1].out_channels for stage in stages]


def freeze_stages(network: nn.Module, count: int) -> None:
    """As `model.frozen_stages`, of which the stem is the first."""
    stem = [network.stem] if isinstance(network, MobileNetV1) else [network.conv1, network.bn1]
    for layers in [stem, *([network.get_submodule(name)] for name in STAGES)][:count]:
        for layer in layers:
            layer.requires_grad_(False)


class _FusedFrozenNorm(FrozenBatchNorm2d):
    """One pass over the map, where torchvision's makes two."""

    def __init__(self, channels: int, **placement: object) -> None:
        super().__init__(channels)  # timm passes a device and a type, both None

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


class Body(NamedTuple):
    """The first three arguments of torchvision's `BackboneWithFPN`."""

    network: nn.Module
    return_layers: dict[str, str]
    channels: list[int]


def detector_body(config: FPNConfig, first_stride: int = 4) -> Body:
    """A detector's `model.backbone`, with frozen norms, and its stages from `first_stride` on.

    A plain ResNet or ResNeXt is torchvision's, and a `vd` one timm's.
    """
    name = config.backbone
    if config.norm != "frozen":
        raise no_twin("a detector without model.norm=frozen")
    if name == "mobilenet_v1":
        network = MobileNetV1(0, config.backbone_width, getattr(config, "relu6", False), _FusedFrozenNorm)
    elif not is_resnet(name) or config.backbone_width != 1:
        raise no_twin("a detector whose backbone is neither mobilenet_v1 nor a ResNet or ResNeXt of full width")
    elif "_vd" in name:
        network = resnet(name, norm_layer=_FusedFrozenNorm)
    else:
        network = _torchvision_resnet(name, _FusedFrozenNorm)
    freeze_stages(network, config.frozen_stages)
    with torch.no_grad():
        for block in network.modules():  # as ours starts, or each block would double the variance
            if hasattr(block, "bn2"):
                getattr(block, "bn3", block.bn2).weight.fill_(_RESIDUAL_SCALE)
    first = (4, 8, 16, 32).index(first_stride)
    layers = {stage: str(level) for level, stage in enumerate(STAGES[first:])}
    return Body(network, layers, stage_channels(network)[first:])
