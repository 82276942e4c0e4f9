"""RoIAlign over the levels of a pyramid, with shapes that do not depend on where the boxes fall."""

from collections.abc import Iterator, Sequence

import numpy as np
import paddle
from paddle import Tensor

from readers.detection.align import axis_weights
from readers.detection.anchors import STRIDES
from zoo.cv.detection.boxes import upload
from zoo.kernels import regions
from zoo.kernels.autograd import Gradients, Result, empty, kernel
from zoo.kernels.switch import takes

_CANONICAL_SIZE = 224
_CANONICAL_LEVEL = 2  # a box of this size is read at stride 16
NUM_REGION_LEVELS = 4
# Pools to zeros on every level. An empty box would not: Paddle's kernel then divides by its count of samples.
_OUTSIDE = (-1024.0, -1024.0, -1020.0, -1020.0)


@kernel
def _cpu_roi_align(features: np.ndarray, *, readings: Sequence[regions.Reading], count: int, size: int) -> Result:
    """One matrix product for each box, where Paddle's CPU kernel interpolates each sample of each channel."""
    shape = features.shape
    channels = features.shape[1]
    pooled = empty(count, channels, size, size)
    pooled.fill(0)
    for row, _, window, y, x in readings:
        np.matmul(features[window].reshape(channels, -1), regions.kronecker(y, x).T, pooled[row].reshape(channels, -1))

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*shape)
        dx.fill(0)
        for row, _, window, y, x in readings:
            dx[window] += (dy[row].reshape(channels, -1) @ regions.kronecker(y, x)).reshape(-1, y.shape[1], x.shape[1])
        return (dx,)

    return pooled, backward


def _readings(
    level: int, features: Tensor, boxes: np.ndarray, images: np.ndarray, rows: np.ndarray, size: int
) -> Iterator[regions.Reading]:
    """For those `rows` of `boxes`, which are measured in the level's cells."""
    down = axis_weights(boxes[rows, 1], boxes[rows, 3], size, features.shape[2])
    across = axis_weights(boxes[rows, 0], boxes[rows, 2], size, features.shape[3])
    for row, (top, y), (left, x) in zip(rows, down, across, strict=True):
        yield row, level, np.s_[images[row], :, top : top + y.shape[1], left : left + x.shape[1]], y, x


def _pool_at_once(
    pyramid: Sequence[Tensor], boxes: np.ndarray, levels: np.ndarray, counts: np.ndarray, size: int
) -> Tensor:
    images = np.repeat(np.arange(len(counts)), counts)
    readings = list[regions.Reading]()
    is_box = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    for level, (features, stride) in enumerate(zip(pyramid, STRIDES, strict=False)):
        rows = np.flatnonzero(is_box & (levels == level) & (boxes[:, 2:] > -stride).all(axis=1))
        readings += _readings(level, features, boxes / stride, images, rows, size)
    return regions.roi_align(*pyramid, readings=readings, count=len(boxes), size=size)


def roi_align(features: Tensor, boxes: Tensor, counts: Tensor, size: int, stride: int) -> Tensor:
    """[N, C, H, W], boxes [R, 4] and how many each image has -> [R, C, size, size]. No box may be empty.

    Aligned, and with as many samples as a bin has cells.
    """
    if paddle.in_dynamic_mode() and features.place.is_cpu_place():
        images = np.repeat(np.arange(len(counts)), counts.numpy())
        cells = boxes.numpy() / stride
        readings = list(_readings(0, features, cells, images, np.flatnonzero((cells[:, 2:] > -1).all(axis=1)), size))
        return _cpu_roi_align(features.astype("float32"), readings=readings, count=len(cells), size=size)
    return paddle.vision.ops.roi_align(features, boxes, counts, size, 1 / stride, sampling_ratio=-1, aligned=True)


def pool_at(pyramid: Sequence[Tensor], boxes: Tensor, levels: Tensor, counts: Tensor, size: int) -> Tensor:
    """Each box from its level, [R]. For every other level it lies outside the map, as an empty box does for all."""
    if takes(*pyramid):
        return _pool_at_once(pyramid, boxes.numpy(), levels.numpy(), counts.numpy(), size)
    pooled = None
    outside = paddle.assign(np.array([_OUTSIDE], np.float32)).expand([boxes.shape[0], 4])
    is_box = paddle.logical_and(boxes[:, 2] > boxes[:, 0], boxes[:, 3] > boxes[:, 1])
    for level, (features, stride) in enumerate(zip(pyramid, STRIDES, strict=False)):
        own = paddle.where(paddle.stack([paddle.logical_and(is_box, levels == level)] * 4, axis=1), boxes, outside)
        if pooled is None:
            pooled = roi_align(features, own, counts, size, stride)
        else:
            pooled = pooled + roi_align(features, own, counts, size, stride)
    assert pooled is not None
    return pooled


def pool(pyramid: Sequence[Tensor], boxes: Tensor, counts: Tensor, size: int) -> Tensor:
    """Each box from the level that suits its size."""
    area = ((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])).clip(min=1.0)
    levels = paddle.floor(paddle.log2(area.sqrt() / _CANONICAL_SIZE) + (_CANONICAL_LEVEL + 1e-6))
    return pool_at(pyramid[:NUM_REGION_LEVELS], boxes, levels.clip(0, NUM_REGION_LEVELS - 1), counts, size)


def box_counts(parts: Sequence[np.ndarray]) -> Tensor:
    """How many boxes each image has. With none at all, the first has one, as the heads then get a row of zeros."""
    counts = np.array([len(part) for part in parts])
    if not counts.any():
        counts[0] = 1
    return upload(counts, "int32")
