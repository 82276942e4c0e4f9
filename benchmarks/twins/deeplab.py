"""DeepLabv3+ in PyTorch, on timm's backbones. Its tensors are named as ours, so weights copy by name."""

from collections import OrderedDict
from functools import partial

import timm
import torch
from timm.models.xception_aligned import XceptionAligned
from torch import Tensor, nn
from torch.nn import functional as F

from zoo.cv.segmentation.config import DeepLabConfig


def _xception(config: DeepLabConfig) -> nn.Module:
    if config.xception_width != 1:
        raise ValueError("timm's Xception has one width")
    if config.xception_middle_blocks == 16:
        return timm.create_model("xception65", num_classes=0, output_stride=config.output_stride)
    blocks = [
        *({"in_chs": a, "out_chs": b, "stride": 2} for a, b in ((64, 128), (128, 256), (256, 728))),
        *[{"in_chs": 728, "out_chs": 728, "stride": 1}] * config.xception_middle_blocks,
        {"in_chs": 728, "out_chs": (728, 1024, 1024), "stride": 2},
        {"in_chs": 1024, "out_chs": (1536, 1536, 2048), "stride": 1, "no_skip": True, "start_with_relu": False},
    ]
    return XceptionAligned(blocks, 0, output_stride=config.output_stride, norm_layer=partial(nn.BatchNorm2d, eps=1e-3))


def _resnet(config: DeepLabConfig) -> nn.Module:
    """timm delays a stage's dilation by one block and DeepLab does not, so the strides are taken out here."""
    model = timm.create_model(config.backbone.replace("_vd", "d"), num_classes=0, zero_init_last=False)
    dilations = {model.layer4: [2 * factor for factor in config.multi_grid]}
    if config.output_stride == 8:
        dilations = {model.layer3: [2] * len(model.layer3), model.layer4: [4 * factor for factor in config.multi_grid]}
    for stage, rates in dilations.items():
        if isinstance(stage[0].downsample[0], nn.AvgPool2d):
            stage[0].downsample[0] = nn.Identity()
        for block, rate in zip(stage, rates, strict=False):
            for layer in block.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.stride = (1, 1)
                    if layer.kernel_size == (3, 3):
                        layer.dilation = layer.padding = (rate, rate)
    return model


def _pointwise(in_channels: int, out_channels: int, bias: bool) -> nn.Module:
    conv = nn.Conv2d(in_channels, out_channels, 1, bias=bias)
    return nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm2d(out_channels), relu=nn.ReLU()))


def _separable(in_channels: int, out_channels: int, rate: int, paddleseg: bool) -> nn.Module:
    layers = OrderedDict(
        conv_dw=nn.Conv2d(in_channels, in_channels, 3, 1, rate, rate, in_channels, bias=paddleseg),
        bn_dw=nn.BatchNorm2d(in_channels),
        relu_dw=nn.Identity() if paddleseg else nn.ReLU(),
        conv_pw=nn.Conv2d(in_channels, out_channels, 1, bias=paddleseg),
        bn_pw=nn.BatchNorm2d(out_channels),
        relu_pw=nn.ReLU(),
    )
    return nn.Sequential(layers)


class DeepLab(nn.Module):
    """With BatchNorm only. Evaluation mode stands in for frozen norm."""

    def __init__(self, config: DeepLabConfig, num_classes: int) -> None:
        super().__init__()
        self.config = config
        is_xception, width, paddleseg = (
            config.backbone == "xception65",
            config.head_channels,
            config.head != "reference",
        )
        self.backbone = _xception(config) if is_xception else _resnet(config)
        tapped = self.backbone.blocks[1].stack.conv2 if is_xception else self.backbone.layer1
        tapped.register_forward_hook(self._keep)
        deep = self.backbone.num_features
        rates = (6, 12, 18) if config.output_stride == 16 else (12, 24, 36)
        branches = [_pointwise(deep, width, paddleseg), *(_separable(deep, width, rate, paddleseg) for rate in rates)]
        self.aspp = nn.ModuleDict(
            {
                "pooled": _pointwise(deep, width, False),
                "branches": nn.ModuleList(branches),
                "project": _pointwise(5 * width, width, paddleseg),
            }
        )
        fuse = nn.Sequential(_separable(width + 48, width, 1, paddleseg), _separable(width, width, 1, paddleseg))
        self.decoder = nn.ModuleDict({"tap": _pointwise(64 if deep == 512 else 256, 48, paddleseg), "fuse": fuse})
        self.classifier = nn.Conv2d(width, num_classes, 1)
        self._tapped: list[Tensor] = []

    def _keep(self, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        self._tapped.append(output.clone())  # timm's next ReLU works in place

    def forward(self, images: Tensor) -> Tensor:
        """[N, 3, H, W] -> logits [N, classes, H, W]"""
        resize = partial(F.interpolate, mode="bilinear", align_corners=self.config.align_corners)
        x = self.backbone.forward_features(images)
        tapped = self._tapped.pop()
        parts = [branch(x) for branch in self.aspp.branches]
        pooled = resize(self.aspp.pooled(x.mean((2, 3), keepdim=True)), x.shape[2:])
        parts.insert(0 if self.config.head == "reference" else len(parts), pooled)
        x = F.dropout(self.aspp.project(torch.cat(parts, 1)), self.config.dropout, self.training)
        x = self.decoder.fuse(torch.cat([resize(x, tapped.shape[2:]), self.decoder.tap(tapped)], 1))
        return resize(self.classifier(x), images.shape[2:])
