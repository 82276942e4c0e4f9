"""Cross-entropy, online hard example mining (OHEM) and the Dice loss. It imports without Paddle.

Mining and Dice look at one image at a time. Over a batch, they would depend on gradient accumulation and on the
number of processes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from readers.segmentation import IGNORED
from zoo.architecture import LossSum
from zoo.cv.segmentation.config import PixelLossConfig

if TYPE_CHECKING:
    from paddle import Tensor

CROSS_ENTROPY = "cross_entropy"
DICE = "dice_loss"  # `dice` is the score
_SMOOTH = 1.0  # pixels. It makes a class that is neither there nor predicted a perfect match
_TINY = float(np.finfo(np.float32).tiny)


def _picked(log_probabilities: Tensor, labels: Tensor, weights: np.ndarray | None) -> Tensor:
    from paddle.nn.functional import nll_loss

    from zoo.kernels import layout

    factors = None if weights is None else _tensor(weights)
    if not layout.is_channels_last():
        return nll_loss(log_probabilities, labels, factors, IGNORED, reduction="none")
    rows = log_probabilities.flatten(0, 2)
    return nll_loss(rows, labels.flatten(), factors, IGNORED, reduction="none").reshape(labels.shape)


def _tensor(values: np.ndarray) -> Tensor:
    import paddle

    return paddle.assign(values.astype(np.float32))


@dataclass(frozen=True)
class PixelLoss:
    config: PixelLossConfig
    num_classes: int
    class_weights: np.ndarray | None

    @property
    def weight_of_class(self) -> np.ndarray:
        """With a 0 at the end, which `IGNORED` indexes."""
        return np.append(np.ones(self.num_classes) if self.class_weights is None else self.class_weights, 0.0)

    @property
    def share_of_class(self) -> np.ndarray:
        """In the Dice loss."""
        return np.asarray(self.weight_of_class[:-1] / self.weight_of_class.sum())

    def weights(self, masks: np.ndarray) -> dict[str, float]:
        """What each term is divided by: images, or the pixels that are not ignored, each with its class's weight."""
        weights: dict[str, float] = {}
        if self.config.ohem_threshold is not None:
            weights[CROSS_ENTROPY] = len(masks)
        elif self.config.cross_entropy and self.class_weights is None:
            weights[CROSS_ENTROPY] = sum(int(np.count_nonzero(mask != IGNORED)) for mask in masks)
        elif self.config.cross_entropy:
            weights[CROSS_ENTROPY] = sum(float(self.weight_of_class[mask].sum()) for mask in masks)
        if self.config.dice:
            weights[DICE] = len(masks)
        return weights

    def terms(self, logits: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """[N, classes, H, W] and [N, H, W] -> sums over the images"""
        from zoo.kernels import ops

        config = self.config
        log_probabilities = ops.log_softmax_of_maps(logits)
        labels = mask.astype("int64")
        terms = {}
        if config.ohem_threshold is not None:
            losses = _picked(log_probabilities, labels, None).flatten(1)
            terms[CROSS_ENTROPY] = config.cross_entropy * self._mined(losses, labels.flatten(1), config.ohem_threshold)
        elif config.cross_entropy:
            terms[CROSS_ENTROPY] = config.cross_entropy * _picked(log_probabilities, labels, self.class_weights).sum()
        if config.dice:
            terms[DICE] = config.dice * self._dice(ops.to_channels_first(log_probabilities).exp(), labels)
        return terms

    def _mined(self, losses: Tensor, labels: Tensor, threshold: float) -> Tensor:
        """[N, pixels] each -> the sum of each image's mean over its hard pixels"""
        import paddle

        least = self.config.ohem_min_kept
        kept = (labels != IGNORED).astype("float32")
        if least < losses.shape[1]:
            values = losses.detach()
            limit = paddle.kthvalue(values, losses.shape[1] - least + 1, axis=1)[0].reshape([-1, 1])
            is_hard = values > limit.clip(max=-math.log(threshold))
            has_few = kept.sum(axis=1, keepdim=True) <= least
            kept = kept * paddle.logical_or(is_hard, has_few).astype("float32")
        if self.class_weights is not None:
            kept = kept * paddle.gather(_tensor(self.class_weights), labels.clip(min=0).flatten()).reshape(kept.shape)
        shares = kept / kept.sum(axis=1, keepdim=True).clip(min=_TINY)
        return (losses * shares).sum()

    def _dice(self, probabilities: Tensor, labels: Tensor) -> Tensor:
        """[N, classes, H, W] and [N, H, W] -> the sum of each image's mean over the classes"""
        import paddle

        from zoo.kernels import ops

        labels = labels.unsqueeze(1)
        truth = (labels == ops.arange(0, self.num_classes, paddle.int64).reshape([1, -1, 1, 1])).astype("float32")
        predicted = (probabilities * (labels != IGNORED).astype("float32")).sum(axis=[2, 3])
        both = (probabilities * truth).sum(axis=[2, 3])
        scores = (2 * both + _SMOOTH) / (predicted + truth.sum(axis=[2, 3]) + _SMOOTH)
        return ((1 - scores) * _tensor(self.share_of_class)).sum()


class ImageLoss:
    """The same terms for one whole image in an evaluation, from probabilities that come a strip at a time."""

    def __init__(self, loss: PixelLoss, mask: np.ndarray) -> None:
        self._loss = loss
        self._mask = mask
        self._total = 0.0
        self._losses = None if loss.config.ohem_threshold is None else np.zeros(mask.shape, np.float32)
        self._both = np.zeros(loss.num_classes)
        self._sizes = np.zeros(loss.num_classes)  # predicted and true pixels together

    def add(self, where: tuple[slice, slice], probabilities: np.ndarray) -> None:
        """`probabilities` are [classes, rows, columns], of that part of the image."""
        labels = self._mask[where]
        right = np.take_along_axis(probabilities, labels[None], 0)[0]
        losses = -np.log(np.maximum(right, _TINY))
        if self._losses is None:
            self._total += float((losses * self._loss.weight_of_class[labels]).sum())
        else:
            self._losses[where] = losses
        if self._loss.config.dice:
            valid = labels != IGNORED
            self._both += np.bincount(labels[valid], right[valid], len(self._both))
            self._sizes += np.bincount(labels[valid], minlength=len(self._both))
            self._sizes += probabilities.sum(axis=(1, 2), dtype=np.float64, where=valid)

    def sums(self) -> dict[str, LossSum]:
        config = self._loss.config
        scores = (2 * self._both + _SMOOTH) / (self._sizes + _SMOOTH)
        totals = {
            CROSS_ENTROPY: config.cross_entropy * self._cross_entropy(),
            DICE: config.dice * float((1 - scores) @ self._loss.share_of_class),
        }
        return {name: LossSum(totals[name], weight) for name, weight in self._loss.weights(self._mask[None]).items()}

    def _cross_entropy(self) -> float:
        config = self._loss.config
        if self._losses is None or config.ohem_threshold is None:
            return self._total
        valid = self._mask != IGNORED
        losses = self._losses[valid]
        weights = self._loss.weight_of_class.astype(np.float32)[self._mask[valid]]
        if len(losses) > config.ohem_min_kept:
            limit = np.partition(losses, -config.ohem_min_kept)[-config.ohem_min_kept]
            weights *= losses > min(limit, -math.log(config.ohem_threshold))
        return float((losses * weights).sum(dtype=np.float64) / max(weights.sum(dtype=np.float64), _TINY))
