"""The sigmoid focal loss (Lin et al., 2017), summed over all anchors and classes.

Nearly all logits are negatives, so the sum is taken as if all were, and then corrected at the few positives. No table
of targets is ever made.
"""

import math

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F

from zoo.cv.detection.boxes import upload, upload_rows
from zoo.kernels import tracing
from zoo.kernels.autograd import Gradients, Result, empty, kernel, returned
from zoo.kernels.switch import takes

_CACHED_VALUES = 1 << 15  # so that the passes over a block stay in the processor's cache
_LARGEST_EXPONENT = 80.0  # above this, softplus is its argument in float32


def _as_negatives(logits: Tensor, gamma: float) -> Tensor:
    """p^gamma * -ln(1 - p), in a form whose gradient is finite for any logit."""
    softplus = F.softplus(logits)
    return ((logits - softplus) * gamma).exp() * softplus


def _negatives_and_slopes(logits: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    odds = np.exp(np.minimum(logits, _LARGEST_EXPONENT))
    rest = 1 / (1 + odds)
    p = odds * rest
    softplus = np.maximum(np.log1p(odds), logits)
    focus = p**gamma
    return focus * softplus, focus * (p + gamma * rest * softplus)


@kernel
def _cpu_focal_loss(
    logits: np.ndarray, *, is_counted: np.ndarray, positives: np.ndarray, alpha: float, gamma: float
) -> Result:
    slopes = empty(*logits.shape)
    weights = is_counted.astype(np.float32) * (1 - alpha)
    step = max(1, _CACHED_VALUES // logits.shape[1])
    total = 0.0
    with np.errstate(all="ignore"):  # the trainer deals with a loss that is not finite
        for start in range(0, len(logits), step):
            rows = slice(start, start + step)
            losses, own_slopes = _negatives_and_slopes(logits[rows], gamma)
            total += float((weights[rows] @ losses).sum())
            np.multiply(own_slopes, weights[rows, None], out=slopes[rows])
        as_negatives, _ = _negatives_and_slopes(logits.ravel()[positives], gamma)
        losses, own_slopes = _negatives_and_slopes(-logits.ravel()[positives], gamma)
        total += float((alpha * losses - (1 - alpha) * as_negatives).sum())
    slopes.ravel()[positives] = -alpha * own_slopes

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        return (np.multiply(slopes, dy, out=empty(*slopes.shape)),)

    return returned(np.array([total])), backward


def focal_loss(logits: Tensor, is_counted: np.ndarray, positives: np.ndarray, alpha: float, gamma: float) -> Tensor:
    """Of logits [anchors, classes]. `is_counted` leaves anchors out, and `positives` index the flattened logits."""
    if takes(logits):
        return _cpu_focal_loss(logits, is_counted=is_counted, positives=positives, alpha=alpha, gamma=gamma).sum()
    if tracing.is_for_kernels():  # a memory trace, which needs only what the kernel keeps
        mark = tracing.start()
        return tracing.as_kernel(mark, logits.sum(), own=math.prod(logits.shape) * tracing.is_grad_enabled())
    own = paddle.gather(logits.flatten(), upload_rows([positives], "int64"))
    corrections = alpha * _as_negatives(-own, gamma) - (1 - alpha) * _as_negatives(own, gamma)
    negatives = (_as_negatives(logits, gamma).sum(axis=1) * upload(is_counted)).sum()
    return (1 - alpha) * negatives + corrections.sum() * min(len(positives), 1)
