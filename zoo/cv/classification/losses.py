"""Cross-entropy for one label and for several, with label smoothing and class weights, as PyTorch defines them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from readers.classification import Classes
from zoo.cv.architecture import check_class_weights
from zoo.cv.classification.config import LossConfig
from zoo.errors import ConfigError

if TYPE_CHECKING:
    from paddle import Tensor


def class_weights(config: LossConfig, description: Classes) -> np.ndarray | None:
    weights = config.class_weights
    if weights is None:
        return None
    if weights == "auto":
        return _balancing_weights(description).astype(np.float32)
    check_class_weights(weights, description.class_counts or [1] * len(description.classes))
    return np.array(weights, np.float32)


def _balancing_weights(description: Classes) -> np.ndarray:
    if not description.class_counts:
        raise ConfigError(
            "loss.class_weights: `auto` needs the class counts of the training data, which this model does not have; "
            "give a list, or null."
        )
    counts = np.array(description.class_counts)
    if description.multi_label:
        return np.maximum(description.num_images - counts, 1) / np.maximum(counts, 1)
    return (counts > 0) * counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0, weights: np.ndarray | None = None) -> Tensor:
    """[N, classes] and [N] -> each sample's loss, [N]"""
    import paddle

    from zoo.kernels import ops

    log_probabilities = ops.log_softmax(logits)
    if weights is not None:
        log_probabilities = log_probabilities * paddle.assign(weights)
    picked = paddle.take_along_axis(log_probabilities, labels.unsqueeze(1), axis=1, broadcast=False).squeeze(1)
    return -(1 - smoothing) * picked - smoothing * log_probabilities.mean(axis=1) if smoothing else -picked


def binary_cross_entropy(
    logits: Tensor, labels: Tensor, smoothing: float = 0.0, weights: np.ndarray | None = None
) -> Tensor:
    """[N, classes] twice -> each sample's mean over the classes, [N]. `weights` are those of the positives."""
    import paddle
    from paddle.nn.functional import log_sigmoid

    targets = labels * (1 - smoothing) + smoothing / 2 if smoothing else labels
    positives = targets if weights is None else targets * paddle.assign(weights)
    return -(positives * log_sigmoid(logits) + (1 - targets) * log_sigmoid(-logits)).mean(axis=1)
