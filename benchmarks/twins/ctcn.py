"""C-TCN in PyTorch, laid out as the release is: a (1, concepts) convolution on each level, and loops for the rest.

It shares no code with the zoo, so that it can serve as an oracle.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (kernel, 1), (stride, 1), (kernel // 2, 0), bias=bias)


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, project: bool) -> None:
        super().__init__()
        self.a, self.b, self.c = (
            conv_bn(inputs, width, 1),
            conv_bn(width, width, 3, stride),
            conv_bn(width, 4 * width, 1),
        )
        self.skip = conv_bn(inputs, 4 * width, 1, stride) if project else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.c(F.relu(self.b(F.relu(self.a(x))))) + self.skip(x))


class Twin(nn.Module):
    """`unit` is the first convolution's channels, 32 in the release. `classes` counts the background."""

    def __init__(
        self,
        features: int = 402,
        classes: int = 201,
        unit: int = 32,
        depth: Sequence[int] = (3, 4, 6, 3),
        concepts: int | None = None,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.classes, self.dropout, top = classes, dropout, 16 * unit
        self.project = nn.Linear(features, concepts) if concepts else nn.Identity()
        self.stem = nn.Sequential(conv_bn(1, unit, 7, 2), nn.ReLU(), conv_bn(unit, 2 * unit, 7, 2), nn.ReLU())
        self.stages, inputs = nn.ModuleList(), 2 * unit
        for stage, count in enumerate(depth):
            width = 2 * unit * 2**stage
            blocks = [Bottleneck(inputs, width, 1 if stage == 0 else 2, True)]
            self.stages.append(
                nn.Sequential(*blocks, *(Bottleneck(4 * width, width, 1, False) for _ in range(count - 1)))
            )
            inputs = 4 * width
        self.lateral = nn.ModuleList(conv(8 * unit * 2**stage, top, 1) for stage in range(4))
        self.smooth = nn.ModuleList(conv(top, top, 3) for _ in range(3))
        self.p6, self.p7, self.p8, self.p9 = (conv(channels, top, 3, 2) for channels in (inputs, top, top, top))
        across = (1, concepts or features)
        self.locate = nn.Sequential(conv(top, top // 2, 3), nn.Conv2d(top // 2, 14, across))
        self.classify = nn.Sequential(conv(top, top, 3), nn.Conv2d(top, 7 * classes, across))

    def drop(self, x: Tensor) -> Tensor:
        return x * (torch.rand_like(x) >= self.dropout) if self.training else x * (1 - self.dropout)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """[N, 512, features] -> [N, 1785, 2] and [N, 1785, classes]"""

        def up(x: Tensor) -> Tensor:
            return F.interpolate(x, (2 * x.shape[2], x.shape[3]), mode="bilinear", align_corners=True)

        def run(head: nn.Module, level: Tensor, size: int) -> Tensor:
            return head(self.drop(level)).permute(0, 2, 3, 1).reshape(len(level), -1, size)

        c2 = self.stages[0](self.stem(self.project(features)[:, None]))
        c3 = self.stages[1](c2)
        c4 = self.stages[2](c3)
        c5 = self.stages[3](c4)
        p5 = self.lateral[3](c5)
        m4 = up(p5) + self.lateral[2](c4)
        m3 = up(m4) + self.lateral[1](c3)
        m2 = up(m3) + self.lateral[0](c2)
        p6 = self.p6(c5)
        p7 = self.p7(F.relu(p6))
        p8 = self.p8(F.relu(p7))
        levels = [self.smooth[0](m2), self.smooth[1](m3), self.smooth[2](m4), p5, p6, p7, p8, self.p9(F.relu(p8))]
        offsets = torch.cat([10 * torch.sigmoid(run(self.locate, level, 2)) - 5 for level in levels], 1)
        return offsets, torch.cat([run(self.classify, level, self.classes) for level in levels], 1)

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
    total, num_positives, spans = offsets.new_zeros(()), 0, anchors()
    for video, truths in enumerate(videos):
        matched, labels = match(truths), torch.zeros(len(spans), dtype=torch.long)
        for anchor, truth in matched.items():
            (a0, a1), (g0, g1, labels[anchor]) = spans[anchor], truths[truth]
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
        centre, length = (a0 + a1) / 2 + 0.1 * shift * (a1 - a0), (a1 - a0) * (1 + 0.2 * stretch)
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
            kept = [(s, other) for s, other in lowered if s >= 0.004 or iou(box, other) == 0]
    return found
