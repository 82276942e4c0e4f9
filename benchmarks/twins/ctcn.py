"""C-TCN in PyTorch. It shares no code with the zoo, so that it can serve as an oracle.

The release ends in a (1, concepts) convolution on each level, which makes that layer's huge gradient once for each.
`joined` computes the same with one matrix product, and is what benchmarks time. Matching and NMS are plain loops.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from readers.dataset import Batch

from .twin import Twin, no_twin


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (kernel, 1), (stride, 1), (kernel // 2, 0), bias=bias)


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm2d(outputs))


class TorchBottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, project: bool) -> None:
        super().__init__()
        self.a = conv_bn(inputs, width, 1)
        self.b = conv_bn(width, width, 3, stride)
        self.c = conv_bn(width, 4 * width, 1)
        self.skip = conv_bn(inputs, 4 * width, 1, stride) if project else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.c(self.b(self.a(x).relu_()).relu_()).add_(self.skip(x)).relu_()


class TorchCTCN(nn.Module):
    """`unit` is the first convolution's channels, 32 in the release. `classes` counts the background."""

    def __init__(
        self,
        features: int = 402,
        classes: int = 201,
        unit: int = 32,
        depth: Sequence[int] = (3, 4, 6, 3),
        concepts: int | None = None,
        dropout: float = 0.5,
        length: int = 512,
        joined: bool = False,
    ) -> None:
        super().__init__()
        self.joined = joined
        self.classes = classes
        self.dropout = dropout
        top = 16 * unit
        self.project = nn.Linear(features, concepts) if concepts else nn.Identity()
        self.stem = nn.Sequential(conv_bn(1, unit, 7, 2), nn.ReLU(True), conv_bn(unit, 2 * unit, 7, 2), nn.ReLU(True))
        self.stages = nn.ModuleList()
        inputs = 2 * unit
        for stage, count in enumerate(depth):
            width = 2 * unit * 2**stage
            blocks = [TorchBottleneck(inputs, width, 1 if stage == 0 else 2, True)]
            self.stages.append(
                nn.Sequential(*blocks, *(TorchBottleneck(4 * width, width, 1, False) for _ in range(count - 1)))
            )
            inputs = 4 * width
        self.lateral = nn.ModuleList(conv(8 * unit * 2**stage, top, 1) for stage in range(4))
        self.smooth = nn.ModuleList(conv(top, top, 3) for _ in range(3))
        self.extra = nn.ModuleList(
            conv(top if level else inputs, top, 3, 2) for level in range(length.bit_length() - 6)
        )
        across = concepts or features
        self.locate = nn.Sequential(conv(top, top // 2, 3), nn.Linear(top // 2 * across, 14))
        self.classify = nn.Sequential(conv(top, top, 3), nn.Linear(top * across, 7 * classes))

    def drop(self, x: Tensor) -> Tensor:
        return x * torch.empty_like(x).bernoulli_(1 - self.dropout) if self.training else x * (1 - self.dropout)

    def head(self, layers: nn.Sequential, levels: Sequence[Tensor], size: int) -> Tensor:
        maps = [layers[0](self.drop(level)) for level in levels]
        mix = layers[1]
        if self.joined:
            cells = mix(torch.cat([x.transpose(1, 2).flatten(2) for x in maps], 1))
        else:
            kernel = mix.weight.view(len(mix.weight), -1, 1, maps[0].shape[3])
            cells = torch.cat([F.conv2d(x, kernel, mix.bias).permute(0, 2, 3, 1) for x in maps], 1)
        return cells.reshape(len(cells), -1, size).to(mix.weight.dtype)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """[N, 512, features] -> [N, 1785, 2] and [N, 1785, classes]"""

        def up(x: Tensor) -> Tensor:
            return F.interpolate(x, (2 * x.shape[2], x.shape[3]), mode="bilinear", align_corners=True)

        c2 = self.stages[0](self.stem(self.project(features)[:, None]))
        c3 = self.stages[1](c2)
        c4 = self.stages[2](c3)
        c5 = self.stages[3](c4)
        p5 = self.lateral[3](c5)
        m4 = up(p5) + self.lateral[2](c4)
        m3 = up(m4) + self.lateral[1](c3)
        m2 = up(m3) + self.lateral[0](c2)
        levels = [self.smooth[0](m2), self.smooth[1](m3), self.smooth[2](m4), p5]
        for index, layer in enumerate(self.extra):
            levels.append(layer(F.relu(levels[-1]) if index else c5))
        return 10 * torch.sigmoid(self.head(self.locate, levels, 2)) - 5, self.head(self.classify, levels, self.classes)

    def from_zoo(self, arrays: Sequence[np.ndarray]) -> Mapping[str, Tensor]:
        """The zoo model's trainable tensors (or their gradients), in its order, in this model's names and shapes."""
        converted = {}
        for (name, own), array in zip(self.named_parameters(), arrays, strict=True):
            converted[name] = torch.tensor(array.T if array.ndim == 2 else array).reshape(own.shape)
        return converted


def anchors() -> list[tuple[float, float]]:
    found = []
    for stride in (4, 8, 16, 32, 64, 128, 256, 512):
        ratios = (1.0, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65) if stride == 512 else (1.0, 0.9, 1.1, 0.8, 1.2, 0.7, 1.3)
        for cell in range(512 // stride):
            found += [((cell + 0.5) * stride - stride * r / 2, (cell + 0.5) * stride + stride * r / 2) for r in ratios]
    return found


def iou(a: Sequence[float], b: Sequence[float]) -> float:
    shared = max(0.0, min(a[1], b[1]) - max(a[0], b[0]))
    return shared / (max(a[1], b[1]) - min(a[0], b[0])) if shared else 0.0


def match(truths: Sequence[Sequence[float]]) -> dict[int, int]:
    """Anchor -> truth."""
    fit = [[iou(anchor, truth) for truth in truths] for anchor in anchors()]
    matched: dict[int, int] = {}
    for loss, truth, anchor in sorted((-value, t, a) for a, row in enumerate(fit) for t, value in enumerate(row)):
        if -loss >= 1e-6 and anchor not in matched and truth not in matched.values():
            matched[anchor] = truth
    return {a: row.index(max(row)) for a, row in enumerate(fit) if max(row) >= 0.5} | matched


def loss(offsets: Tensor, logits: Tensor, videos: Sequence[Sequence[tuple[float, float, int]]]) -> Tensor:
    """Each video is a list of (start, end, label from 1) on the grid 0..512."""
    total = offsets.new_zeros(())
    num_positives = 0
    spans = anchors()
    for video, truths in enumerate(videos):
        matched = match(truths)
        labels = torch.zeros(len(spans), dtype=torch.long)
        for anchor, truth in matched.items():
            a0, a1 = spans[anchor]
            g0, g1, labels[anchor] = truths[truth]
            target = [((g0 + g1) / 2 - (a0 + a1) / 2) / (a1 - a0) / 0.1, ((g1 - g0) / (a1 - a0) - 1) / 0.2]
            total = total + 2 * F.smooth_l1_loss(offsets[video, anchor], offsets.new_tensor(target), reduction="sum")
        entropy = F.cross_entropy(logits[video], labels, reduction="none")
        total = total + entropy[labels > 0].sum() + entropy[labels == 0].topk(3 * len(matched)).values.sum()
        num_positives += len(matched)
    return total / num_positives


def detections(offsets: np.ndarray, probabilities: np.ndarray) -> list[tuple[int, float, float, float]]:
    """(label from 1, score, start, end) on the grid 0..512."""
    boxes = []
    for (a0, a1), (shift, stretch) in zip(anchors(), offsets.tolist(), strict=True):
        centre = (a0 + a1) / 2 + 0.1 * shift * (a1 - a0)
        length = (a1 - a0) * (1 + 0.2 * stretch)
        boxes.append((centre - length / 2, centre + length / 2))
    found = []
    for label in range(1, probabilities.shape[1]):
        kept: list[tuple[float, tuple[float, float]]] = []
        for score, box in sorted(zip(probabilities[:, label].tolist(), boxes, strict=True), reverse=True):
            if score > 0.001 and all(iou(box, other) <= 0.8 for _, other in kept):
                kept.append((score, box))
        while kept:
            (score, box), *rest = sorted(kept, reverse=True)
            found.append((label, score, *box))
            lowered = [(s * math.exp(-(iou(box, other) ** 2) / 0.9), other) for s, other in rest]
            kept = [(s, other) for s, other in lowered if s >= 0.004]
    return found


class Localiser(Twin):
    """It takes its matched anchors from our reader."""

    has_images = True

    def build(self) -> nn.Module:
        config = self.config.model
        data = self.task.description
        if (32 * config.width) % 1:
            raise no_twin("a model.width that is no multiple of 1/32")
        sizes = (data.feature_width, len(data.classes) + 1, int(32 * config.width), config.depth, config.concepts)
        return TorchCTCN(*sizes, config.dropout, self.config.data.length, joined=True)

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        offsets, logits = model(self.tensor(batch["features"]))
        labels = self.tensor(batch["labels"]).long()
        config = self.config.loss
        positive = labels > 0
        background = labels == 0
        errors = F.smooth_l1_loss(offsets, self.tensor(batch["offsets"]), reduction="none").sum(2)
        entropy = F.cross_entropy(logits.flatten(0, 1), labels.clamp(min=0).flatten(), reduction="none").view_as(labels)
        ranks = entropy.detach().masked_fill(~background, -1).argsort(1, descending=True).argsort(1)
        mined = background & (ranks < config.negatives_per_positive * positive.sum(1, keepdim=True).clamp(min=1))
        total = config.location_weight * (errors * positive).sum() + (entropy * (positive | mined)).sum()
        return total / (weights["class"] or 1)

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        offsets, logits = model(self.tensor(batch["features"]))
        return [offsets, logits.softmax(2)]
