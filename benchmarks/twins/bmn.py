"""BMN in PyTorch. It shares no code with the zoo, so that it can serve as an oracle.

The release samples the sequence with a dense matrix, and then convolves the samples. `reordered` convolves first and
samples only the valid cells, as the zoo does, and is what benchmarks time. Targets and proposals are plain loops.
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


def sample_mask(length: int, durations: int, bins: int) -> np.ndarray:
    """[length, bins, durations, length]"""
    mask = np.zeros((length, bins, durations, length), np.float32)
    for duration in range(durations):
        for start in range(length - duration):
            low = start - (duration + 1) / 2
            high = start + duration + (duration + 1) / 2
            for number in range(3 * bins):
                point = low + (high - low) / (3 * bins - 1) * number
                share, whole = math.modf(point)
                for position, weight in ((int(whole), 1 - share), (math.ceil(point), share)):
                    if 0 <= position < length:
                        mask[position, number // 3, duration, start] += weight / 3
    return mask


class TorchBMN(nn.Module):
    """Its layers have the names of PaddleVideo's."""

    def __init__(
        self,
        features: int = 400,
        length: int = 100,
        durations: int = 100,
        bins: int = 32,
        base: int = 128,
        reordered: bool = False,
    ) -> None:
        super().__init__()
        self.b_conv1 = nn.Conv1d(features, 2 * base, 3, padding=1, groups=4)
        self.b_conv2, self.ts_conv1, self.te_conv1 = (
            nn.Conv1d(2 * base, 2 * base, 3, padding=1, groups=4) for _ in range(3)
        )
        self.ts_conv2, self.te_conv2 = (nn.Conv1d(2 * base, 1, 1) for _ in range(2))
        self.p_conv1 = nn.Conv1d(2 * base, base, 3, padding=1)
        self.p_conv3d1 = nn.Conv3d(base, 4 * base, (bins, 1, 1))
        self.p_conv2d1 = nn.Conv2d(4 * base, base, 1)
        self.p_conv2d2, self.p_conv2d3 = (nn.Conv2d(base, base, 3, padding=1) for _ in range(2))
        self.p_conv2d4 = nn.Conv2d(base, 2, 1)
        self.shape = (bins, durations, length)
        self.reordered = reordered
        mask = torch.from_numpy(sample_mask(length, durations, bins))
        if reordered:
            is_valid = (torch.arange(durations)[:, None] + torch.arange(length) < length).flatten()
            rows = torch.where(is_valid, is_valid.cumsum(0) - 1, is_valid.sum())
            self.register_buffer("rows", rows, persistent=False)
            mask = F.pad(mask.reshape(length * bins, -1).T[is_valid], (0, 0, 0, 1))
        self.register_buffer("mask", mask, persistent=False)

    def _cells(self, x: Tensor) -> Tensor:
        if not self.reordered:
            sampled = (x @ self.mask.flatten(1)).unflatten(2, self.shape)
            return F.relu(self.p_conv2d1(F.relu(self.p_conv3d1(sampled)).squeeze(2)))
        mixed = torch.einsum("nct,ocb->tbno", x, self.p_conv3d1.weight[..., 0, 0])
        sampled = (self.mask @ mixed.reshape(self.mask.shape[1], -1)).unflatten(1, mixed.shape[2:])
        reduce = self.p_conv2d1
        cells = F.relu(F.linear(F.relu(sampled + self.p_conv3d1.bias), reduce.weight.flatten(1), reduce.bias))
        return cells.transpose(0, 1).index_select(1, self.rows).unflatten(1, self.shape[1:]).permute(0, 3, 1, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[N, length, features] -> the probabilities of the map, [N, 2, durations, length], of starts and of ends"""
        x = F.relu(self.b_conv2(F.relu(self.b_conv1(features.transpose(1, 2)))))
        starts = self.ts_conv2(F.relu(self.ts_conv1(x))).sigmoid().squeeze(1)
        ends = self.te_conv2(F.relu(self.te_conv1(x))).sigmoid().squeeze(1)
        cells = self._cells(F.relu(self.p_conv1(x)))
        return self.p_conv2d4(F.relu(self.p_conv2d3(F.relu(self.p_conv2d2(cells))))).sigmoid(), starts, ends


def _shared(a: Sequence[float], b: Sequence[float]) -> float:
    return max(0.0, min(a[1], b[1]) - max(a[0], b[0]))


def _iou(a: Sequence[float], b: Sequence[float]) -> float:
    return _shared(a, b) / (a[1] - a[0] + b[1] - b[0] - _shared(a, b))


def targets(spans: Sequence[Sequence[float]], length: int, durations: int) -> tuple[np.ndarray, ...]:
    """The map of tIoUs, with -1 in invalid cells, and whether each position is a start, and an end."""
    ious = np.full((durations, length), -1.0)
    for duration in range(durations):
        for start in range(length - duration):
            ious[duration, start] = max((_iou((start, start + duration + 1), span) for span in spans), default=0)
    near = [
        [
            any(_shared((at, at + 1), (span[side] - 1.5, span[side] + 1.5)) > 0.5 for span in spans)
            for at in range(length)
        ]
        for side in (0, 1)
    ]
    return ious, *np.array(near)


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)


def _balanced(chances: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    return -(_mean((chances + 1e-6).log(), positive) + _mean((1 - chances + 1e-6).log(), negative)) / 2


def loss(outputs: Sequence[Tensor], ious: Tensor, is_start: Tensor, is_end: Tensor) -> Tensor:
    """The release's, with the expected weight of each cell in place of a random draw of cells."""
    cells, starts, ends = outputs
    high = ious > 0.7
    medium = (ious > 0.3) & (ious <= 0.7)
    low = (ious >= 0) & (ious <= 0.3)
    weights = high + sum(band * (high.sum() / band.sum()).clamp(max=1) for band in (medium, low))
    regression = _mean((cells[:, 0] - ious) ** 2, weights) / 2
    classification = _balanced(cells[:, 1], ious > 0.9, (ious >= 0) & (ious <= 0.9))
    return _balanced(starts, is_start, ~is_start) + _balanced(ends, is_end, ~is_end) + 10 * regression + classification


def proposals(cells: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> list[tuple[float, float, float]]:
    """One video's best 100 after soft-NMS: (score, start, end), as shares of its length."""
    length = len(starts)

    def likely(chances: np.ndarray) -> set[int]:
        around = [0, *chances, 0]
        return {at for at, own in enumerate(chances) if own > max(chances) / 2 or around[at] < own > around[at + 2]}

    left = [
        (float(starts[first] * ends[last] * cells[:, last - first, first].prod()), first / length, (last + 1) / length)
        for first in likely(starts) | {0}
        for last in likely(ends) | {length - 1}
        if 0 <= last - first < cells.shape[1]
    ]
    found = []
    while left and len(found) < 100:
        best, *left = sorted(left, reverse=True)
        found.append(best)
        for index, (score, *span) in enumerate(left):
            if (iou := _iou(best[1:], span)) > 0.55 + (0.9 - 0.55) * (best[2] - best[1]):
                left[index] = (score * math.exp(-(iou**2) / 0.4), *span)
    return found


class Proposer(Twin):
    """It takes its targets from our reader."""

    def build(self) -> nn.Module:
        config = self.config
        width = self.task.description.feature_width
        if config.model.classifier or width % 4 or (32 * config.model.width) % 1:
            raise no_twin("model.classifier, or a feature width or 128 * model.width that is no multiple of 4")
        sizes = (width, config.data.length, config.durations, config.model.bins, int(128 * config.model.width))
        return TorchBMN(*sizes, reordered=True)

    def loss(self, model: nn.Module, batch: Batch, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        cells, starts, ends = (output.float() for output in model(self.tensor(batch["features"])))
        ious = self.tensor(batch["tious"])
        boundaries = self.tensor(batch["boundaries"])
        errors = (cells[:, 0] - ious) ** 2 * (self.config.loss.regression_weight / 2)
        terms = {
            "low_tiou": errors * ((ious >= 0) & (ious <= 0.3)),
            "medium_tiou": errors * ((ious > 0.3) & (ious <= 0.7)),
            "high_tiou": errors * (ious > 0.7),
        }
        for name, chances, target, edge in (
            ("start", starts, boundaries[..., 0], 0),
            ("end", ends, boundaries[..., 1], 0),
            ("proposal", cells[:, 1], ious, 0.9),
        ):
            terms[name] = -(chances + 1e-6).log() * (target > edge)
            terms[f"not_{name}"] = -(1 - chances + 1e-6).log() * ((target >= 0) & (target <= edge))
        return sum(term.sum() / (weights[name] or 1) for name, term in terms.items())

    def infer(self, model: nn.Module, batch: Batch) -> list[Tensor]:
        cells, starts, ends = model(self.tensor(batch["features"]))
        return [torch.stack([starts, ends], 2), cells.permute(0, 2, 3, 1)]
