"""DeepLabv3+ in PyTorch, on timm's backbones. Its tensors are named as ours, so weights copy by name."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import timm
import torch
from timm.models.xception_aligned import XceptionAligned
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch
from readers.segmentation import IGNORED
from zoo.cv.segmentation.config import DeepLabConfig

from . import backbones
from .twin import Twin, no_twin


def _xception(config: DeepLabConfig) -> nn.Module:
    if config.xception_width != 1:
        raise no_twin("a model.xception_width other than 1")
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
    model = backbones.resnet(config.backbone)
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


def _backbone(config: DeepLabConfig) -> nn.Module:
    if config.backbone == "mobilenet_v1":
        return backbones.MobileNetV1(0, config.backbone_width, config.relu6, output_stride=config.output_stride)
    if config.backbone_width != 1:
        raise no_twin(f"model.backbone={config.backbone} with a model.backbone_width other than 1")
    if config.backbone == "xception65":
        return _xception(config)
    if not backbones.is_resnet(config.backbone):
        raise no_twin(f"model.backbone={config.backbone}")
    return _resnet(config)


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


class _GroupNorm(nn.GroupNorm):
    """In place of a BatchNorm, with the activation that timm may have put inside it."""

    def __init__(self, replaced: nn.BatchNorm2d, max_groups: int) -> None:
        channels = replaced.num_features
        super().__init__(max(n for n in range(1, max_groups + 1) if channels % n == 0), channels, replaced.eps)
        self.act = getattr(replaced, "act", nn.Identity())

    def forward(self, x: Tensor) -> Tensor:
        return self.act(super().forward(x))


def _set_norm(part: nn.Module, kind: str, max_groups: int = 32) -> None:
    for name, child in part.named_children():
        if not isinstance(child, nn.BatchNorm2d):
            _set_norm(child, kind, max_groups)
        elif kind == "group":
            setattr(part, name, _GroupNorm(child, max_groups))
        elif kind == "frozen":
            child.eval()


class DeepLab(nn.Module):
    """A frozen norm is a BatchNorm in evaluation mode, which `train()` would undo."""

    def __init__(self, config: DeepLabConfig, num_classes: int) -> None:
        super().__init__()
        self.config = config
        is_xception = config.backbone == "xception65"
        width = config.head_channels
        paddleseg = config.head != "reference"
        self.backbone = _backbone(config)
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
        tap_channels = 256 if is_xception else backbones.stage_channels(self.backbone)[0]
        self.decoder = nn.ModuleDict({"tap": _pointwise(tap_channels, 48, paddleseg), "fuse": fuse})
        self.classifier = nn.Conv2d(width, num_classes, 1)
        self._tapped: list[Tensor] = []
        self._head_norm = config.head_norm or config.norm
        for part in (self.aspp.pooled, self.aspp.project):
            _set_norm(part, self._head_norm, max(1, min(32, width // 8)))
        for part, kind in ((self.backbone, config.norm), (self.aspp, self._head_norm), (self.decoder, self._head_norm)):
            _set_norm(part, kind)

    def _keep(self, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        self._tapped.append(output.clone())  # timm's next ReLU works in place

    def forward(self, images: Tensor) -> Tensor:
        """[N, 3, H, W] -> logits [N, classes, H, W]"""
        resize = partial(F.interpolate, mode="bilinear", align_corners=self.config.align_corners)
        x = self.backbone.forward_features(images)
        tapped = self._tapped.pop()
        parts = [branch(x) for branch in self.aspp.branches]
        if self._head_norm == "batch":  # one image has no statistics across images
            for part in (self.aspp.pooled, self.aspp.project):
                part.train(self.training and len(x) > 1)
        pooled = self.aspp.pooled(F.adaptive_avg_pool2d(x, 1)).expand_as(parts[0])
        pooled = torch.empty_like(parts[0]).copy_(pooled)  # in the others' layout, or `cat` would drop it
        parts.insert(0 if self.config.head == "reference" else len(parts), pooled)
        x = F.dropout(self.aspp.project(torch.cat(parts, 1)), self.config.dropout, self.training)
        x = self.decoder.fuse(torch.cat([resize(x, tapped.shape[2:]), self.decoder.tap(tapped)], 1))
        return resize(self.classifier(x), images.shape[2:])


class Segmenter(Twin):
    has_images = True

    def build(self) -> nn.Module:
        loss = self.config.loss
        if loss.dice or loss.ohem_threshold is not None or loss.cross_entropy != 1:
            raise no_twin("a loss other than plain cross-entropy")
        return DeepLab(self.config.model, len(self.task.description.classes))

    @cached_property
    def _class_weights(self) -> Tensor | None:
        return None if self.task.class_weights is None else self.tensor(self.task.class_weights).float()

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        logits = model(self.images(batch["image"]))
        mask = self.tensor(batch["mask"]).long()
        total = F.cross_entropy(logits, mask, self._class_weights, ignore_index=IGNORED, reduction="sum")
        return total / weights["cross_entropy"]

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        return [model(self.images(batch["image"])).softmax(1)]
