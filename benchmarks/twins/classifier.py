"""VGG from torchvision, the ResNet family from timm, MobileNet, and torchvision's ImageFolder."""

import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timm.models import resnet
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, io
from torchvision.models import vgg
from torchvision.transforms import v2

from readers.classification import ClassificationDataConfig
from readers.dataset import Batch
from zoo.cv.classification.config import AnyClassifier, BackboneClassifierConfig, VGGConfig
from zoo.errors import ConfigError

from . import backbones
from .twin import Twin, no_twin

_VGG_PLANS = {11: "A", 13: "B", 16: "D", 19: "E"}


def _vgg(config: VGGConfig, num_classes: int) -> nn.Module:
    plan = [part if part == "M" else max(1, round(part * config.width)) for part in vgg.cfgs[_VGG_PLANS[config.depth]]]
    with torch.device("meta"):  # its head has one size, which may be replaced
        model = vgg.VGG(nn.Identity(), num_classes, init_weights=False, dropout=config.dropout)
    model.features = vgg.make_layers(plan, config.batch_norm)
    model.avgpool = nn.AdaptiveAvgPool2d(config.pool_size)
    widths = (plan[-2] * config.pool_size**2, config.hidden, config.hidden, num_classes)
    for index in range(3):
        model.classifier[3 * index] = layer = nn.Linear(*widths[index : index + 2])
        nn.init.normal_(layer.weight, std=0.01 * (4096 / config.hidden) ** 0.5)
        nn.init.zeros_(layer.bias)
    for layer in model.features:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
            layer.bias = nn.Parameter(torch.zeros_like(layer.bias)) if config.conv_bias else None
    return model


def _backbone(config: BackboneClassifierConfig, num_classes: int) -> nn.Module:
    if config.norm != "batch":
        raise no_twin("a classifier without model.norm=batch")
    if config.backbone == "mobilenet_v1":
        model = backbones.MobileNetV1(num_classes, config.backbone_width, config.relu6, dropout=config.dropout)
    elif backbones.is_resnet(config.backbone) and config.backbone_width == 1:
        model = backbones.resnet(config.backbone, num_classes, dropout=config.dropout)
    else:
        raise no_twin("a model.backbone that is neither mobilenet_v1 nor a ResNet or ResNeXt of full width")
    backbones.freeze_stages(model, config.frozen_stages)
    return model


def classifier(config: AnyClassifier, num_classes: int) -> nn.Module:
    if isinstance(config, VGGConfig):
        return _vgg(config, num_classes)
    if isinstance(config, BackboneClassifierConfig):
        return _backbone(config, num_classes)
    options: dict[str, Any] = {"drop_rate": config.dropout, "zero_init_last": config.zero_init_residual}
    if config.name == "se_resnext":
        options |= {"cardinality": 32, "base_width": config.group_width, "block_args": {"attn_layer": "se"}}
        if config.depth == 152:
            options |= {"cardinality": 64, "stem_type": "deep", "stem_width": 64}
    if getattr(config, "vd", False):
        options |= {"stem_type": "deep", "stem_width": 32, "avg_down": True}
    block = resnet.BasicBlock if config.depth < 50 else resnet.Bottleneck
    return resnet.ResNet(block, backbones.BLOCKS_PER_STAGE[config.depth], num_classes, **options)


def augmentation(data: ClassificationDataConfig) -> v2.Compose:
    """It gives uint8, as ours does: both frameworks normalise on the device."""
    augment = data.augment
    height, width = data.size
    if augment.mixes or augment.pad or augment.vertical_flip or augment.randaugment or augment.erase:
        raise no_twin("a reader with data.augment.mixup, cutmix, pad, vertical_flip, randaugment or erase")
    if augment.crop_area is None:
        raise no_twin("a reader without data.augment.crop_area")
    aspect = tuple(bound * width / height for bound in augment.crop_aspect)
    steps: list[Any] = [v2.RandomResizedCrop(data.size, augment.crop_area, aspect)]
    if augment.flip:
        steps.append(v2.RandomHorizontalFlip())
    if augment.rotation:
        steps.append(v2.RandomRotation(augment.rotation, v2.InterpolationMode.BILINEAR))
    if augment.color_jitter or augment.hue:
        steps.append(v2.ColorJitter(*[augment.color_jitter or None] * 3, augment.hue or None))
    return v2.Compose([*steps, v2.PILToTensor()])


class Classifier(Twin):
    has_images = True
    readers = ("pillow", "decode_image") if hasattr(io, "decode_image") else ("pillow",)  # it is being phased out

    def build(self) -> nn.Module:
        if self.task.description.multi_label or self.config.loss.class_weights:
            raise no_twin("multi-label data or loss.class_weights")
        return classifier(self.config.model, len(self.task.description.classes))

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        logits = model(self.images(batch["image"]))
        entropy = partial(F.cross_entropy, logits, reduction="none", label_smoothing=self.config.loss.label_smoothing)
        losses = entropy(self.tensor(batch["label"]))
        if "share" in batch:
            losses = torch.lerp(entropy(self.tensor(batch["other_label"])), losses, self.tensor(batch["share"]))
        return losses.sum() / weights["cross_entropy"]

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        return [model(self.images(batch["image"])).softmax(1)]

    def loader(self, num_workers: int, variant: str) -> Iterator[Batch]:
        data = self.config.data
        root = Path(data.path, "train") if Path(data.path, "train").is_dir() else Path(data.path)
        warnings.filterwarnings("ignore", "The image decoding and encoding capabilities")
        decode = datasets.folder.pil_loader if variant == "pillow" else partial(io.decode_image, mode="RGB")
        try:
            images = datasets.ImageFolder(str(root), augmentation(data), loader=decode)
        except FileNotFoundError as error:
            raise ConfigError(f"{root}: torchvision's ImageFolder needs a folder for each class ({error})") from None
        loader = DataLoader(
            images,
            min(self.config.train.batch_size, len(images)),
            sampler=RandomSampler(images, num_samples=1 << 60),  # as in ours, no pause between epochs
            num_workers=num_workers,
            prefetch_factor=data.prefetch if num_workers else None,
            pin_memory=self.device.type == "cuda",
        )
        return ({"image": pixels.permute(0, 2, 3, 1), "label": labels} for pixels, labels in loader)
