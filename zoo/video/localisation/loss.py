"""The multibox loss with hard-negative mining. Both terms are sums; the engine divides by the positives."""

import paddle
from paddle import Tensor
from paddle.nn import functional as F

from readers.temporal.anchors import BACKGROUND
from zoo.kernels import ops


def location_loss(offsets: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
    """Smooth L1 over the positives. [N, A, 2], [N, A, 2] and [N, A] -> []"""
    errors = F.smooth_l1_loss(offsets, targets, reduction="none").sum(axis=2)
    return (errors * (labels > BACKGROUND).astype("float32")).sum()


def class_loss(logits: Tensor, labels: Tensor, negatives_per_positive: int) -> Tensor:
    """Cross-entropy over the positives and each video's hardest background. [N, A, K] and [N, A] -> []

    A video without positives, which the release drops, mines as if it had one.
    """
    picked = paddle.maximum(labels, paddle.zeros_like(labels)).unsqueeze(2)
    losses = -paddle.take_along_axis(ops.log_softmax(logits), picked, axis=2, broadcast=False).squeeze(2)
    positive, background = (labels > BACKGROUND).astype("float32"), (labels == BACKGROUND).astype("float32")
    hardness = losses.detach() * background + (background - 1)  # all else ranks below the easiest background
    ranks = paddle.argsort(paddle.argsort(hardness, axis=1, descending=True), axis=1).astype("float32")
    quota = negatives_per_positive * positive.sum(axis=1, keepdim=True).clip(min=1)
    return (losses * (positive + background * (ranks < quota).astype("float32"))).sum()
