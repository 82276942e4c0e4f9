"""RoIAlign over the levels of a pyramid. Shapes are given as [N, C, H, W], but it follows the layout in use."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TypeVar

import numpy as np
import paddle
from paddle import Tensor

from readers.detection.align import axis_weights
from readers.detection.anchors import STRIDES
from zoo.cv.detection.boxes import upload
from zoo.kernels import layout, ops, regions, tracing
from zoo.kernels.autograd import Gradients, Result, empty, kernel
from zoo.kernels.switch import is_for_gpu, is_for_onnx, takes

_Array = TypeVar("_Array", np.ndarray, Tensor)
_CANONICAL_SIZE = 224
_CANONICAL_LEVEL = 2  # a box of this size is read at stride 16
NUM_REGION_LEVELS = 4
_UNALIGNED_SAMPLES = 2
_FARTHEST = 1 << 20  # cells. A box that reaches beyond has come from a model that diverged
# Pools to zeros on every level. An empty box would not: Paddle's kernel then divides by its count of samples.
_OUTSIDE = (-1024.0, -1024.0, -1020.0, -1020.0)


# A box's row in the result, the cells that it reads, and their weights: [bins, height] and [bins, width].
_Reading = tuple[int, tuple[int | slice, ...], np.ndarray, np.ndarray]


def _kronecker(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[bins, H] and [bins, W] -> [bins * bins, H * W]"""
    return (rows[:, None, :, None] * columns[:, None]).reshape(len(rows) ** 2, -1)


@kernel
def _cpu_roi_align(features: np.ndarray, *, readings: Sequence[_Reading], count: int, size: int) -> Result:
    """Without the C++ kernels: one matrix product for each box, where Paddle's CPU kernel interpolates each sample."""
    shape = features.shape
    channels = features.shape[1]
    pooled = empty(count, channels, size, size)
    pooled.fill(0)
    for row, window, y, x in readings:
        np.matmul(features[window].reshape(channels, -1), _kronecker(y, x).T, pooled[row].reshape(channels, -1))

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = empty(*shape)
        dx.fill(0)
        for row, window, y, x in readings:
            dx[window] += (dy[row].reshape(channels, -1) @ _kronecker(y, x)).reshape(-1, y.shape[1], x.shape[1])
        return (dx,)

    return pooled, backward


def _corners(boxes: np.ndarray, aligned: bool) -> tuple[np.ndarray, np.ndarray]:
    starts = boxes[:, :2]
    ends = boxes[:, 2:]
    return (starts, ends) if aligned else (starts + 0.5, np.maximum(ends, starts + 1) + 0.5)


def _readings(
    features: Tensor, boxes: np.ndarray, images: np.ndarray, rows: np.ndarray, size: int, aligned: bool
) -> Iterator[_Reading]:
    """For those `rows` of `boxes`, which are measured in the level's cells."""
    starts, ends = _corners(boxes[rows], aligned)
    samples = None if aligned else _UNALIGNED_SAMPLES
    down = axis_weights(starts[:, 1], ends[:, 1], size, features.shape[2], samples)
    across = axis_weights(starts[:, 0], ends[:, 0], size, features.shape[3], samples)
    for row, (top, y), (left, x) in zip(rows, down, across, strict=True):
        yield row, np.s_[images[row], :, top : top + y.shape[1], left : left + x.shape[1]], y, x


def _pool_at_once(
    pyramid: Sequence[Tensor], boxes: np.ndarray, levels: np.ndarray, counts: np.ndarray, size: int, aligned: bool
) -> Tensor:
    images = np.repeat(np.arange(len(counts)), counts)
    levels = levels.astype(np.int64)
    cells = boxes / np.array(STRIDES)[levels.clip(0, len(STRIDES) - 1), None]
    is_box = (cells[:, 2:] > cells[:, :2]).all(axis=1) & (cells[:, 2:] > -1).all(axis=1)
    is_read = is_box & (np.abs(cells) < _FARTHEST).all(axis=1) & (levels >= 0) & (levels < len(pyramid))
    table = np.column_stack([np.where(is_read, levels, -1), images, *_corners(cells, aligned)])
    options = {"regions": np.ascontiguousarray(table, np.float64), "samples": 0 if aligned else _UNALIGNED_SAMPLES}
    if layout.is_channels_last():
        return regions.roi_align(*pyramid, size=size, **options)
    pixels = [ops.transpose(level, [0, 2, 3, 1]) for level in pyramid]
    return ops.transpose(regions.roi_align(*pixels, size=size, **options), [0, 3, 1, 2])


def roi_align(features: Tensor, boxes: Tensor, counts: Tensor, size: int, stride: int, aligned: bool = True) -> Tensor:
    """[N, C, H, W], boxes [R, 4] and how many each image has -> [R, C, size, size]. No box may be empty.

    If `aligned`, it takes as many samples as a bin has cells. Otherwise it is torchvision's detectors': half a cell
    off, with 2x2 samples a bin, and no box smaller than a cell.
    """
    features = ops.to_channels_first(features)  # Paddle's has no other layout
    if paddle.in_dynamic_mode() and features.place.is_cpu_place():
        images = np.repeat(np.arange(len(counts)), counts.numpy())
        cells = boxes.numpy() / stride
        rows = np.flatnonzero((cells[:, 2:] > -1).all(axis=1))
        readings = list(_readings(features, cells, images, rows, size, aligned))
        pooled = _cpu_roi_align(features.astype("float32"), readings=readings, count=len(cells), size=size)
    else:
        samples = -1 if aligned else _UNALIGNED_SAMPLES
        if is_for_onnx() and not aligned:  # paddle2onnx converts only the aligned form rightly
            boxes = paddle.concat([boxes[:, :2], paddle.maximum(boxes[:, 2:], boxes[:, :2] + stride)], 1) + stride / 2
        pooled = paddle.vision.ops.roi_align(
            features, boxes, counts, size, 1 / stride, samples, aligned or is_for_onnx()
        )
    return ops.from_channels_first(pooled)


def pool_at(
    pyramid: Sequence[Tensor], boxes: Tensor, levels: Tensor, counts: Tensor, size: int, aligned: bool = True
) -> Tensor:
    """Each box from its level, [R], with shapes that do not depend on where the boxes fall, as an export needs.

    For every other level a box lies outside the map, as an empty box does for all.
    """
    if takes(*pyramid):
        return _pool_at_once(pyramid, boxes.numpy(), levels.numpy(), counts.numpy(), size, aligned)
    mark = tracing.start()
    pooled = None
    outside = paddle.assign(np.array([_OUTSIDE], np.float32)).expand([boxes.shape[0], 4])
    is_box = paddle.logical_and(boxes[:, 2] > boxes[:, 0], boxes[:, 3] > boxes[:, 1])
    for level, (features, stride) in enumerate(zip(pyramid, STRIDES, strict=False)):
        own = paddle.where(paddle.stack([paddle.logical_and(is_box, levels == level)] * 4, axis=1), boxes, outside)
        if pooled is None:
            pooled = roi_align(features, own, counts, size, stride, aligned)
        else:
            pooled = pooled + roi_align(features, own, counts, size, stride, aligned)
    assert pooled is not None
    return tracing.as_kernel(mark, pooled)


def _pool_by_level(
    pyramid: Sequence[Tensor], boxes: np.ndarray, levels: np.ndarray, counts: np.ndarray, size: int, aligned: bool
) -> Tensor:
    """For a GPU, where each level pools only its own boxes, and one more that lies outside the map.

    That one gives empty boxes their zeros, and a level without boxes its gradient.
    """
    images = np.repeat(np.arange(len(counts)), counts)
    is_box = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    rows = [np.flatnonzero(is_box & (levels == level)) for level in range(len(pyramid))]
    per_image = np.array([np.bincount(np.append(0, images[own]), minlength=len(counts)) for own in rows])
    ends = np.cumsum([len(own) + 1 for own in rows]).tolist()
    places = np.zeros(len(boxes), np.int64)
    for own, end in zip(rows, ends, strict=True):
        places[own] = np.arange(end - len(own), end)
    sorted_boxes = np.tile(_OUTSIDE, (ends[-1], 1))
    sorted_boxes[places[is_box]] = boxes[is_box]
    on_device = upload(sorted_boxes)
    counts_on_device = upload(per_image, "int32")
    pooled = paddle.concat(
        [
            roi_align(features, on_device[start:end], counts_on_device[level], size, STRIDES[level], aligned)
            for level, (features, start, end) in enumerate(zip(pyramid, [0, *ends], ends, strict=False))
        ]
    )
    return paddle.gather(pooled, upload(places, "int64"))


def pool_known(
    pyramid: Sequence[Tensor],
    boxes: Sequence[np.ndarray],
    size: int,
    levels: np.ndarray | None = None,
    aligned: bool = True,
) -> Tensor:
    """`pool`, or with `levels` `pool_at`, for each image's boxes on the host. With none at all, a row of zeros."""
    joined = np.concatenate(boxes).astype(np.float32)
    counts = np.array([len(own) for own in boxes], np.int32)
    if not counts.any():
        joined = np.zeros((1, 4), np.float32)
        counts[0] = 1
    if levels is None:
        pyramid = pyramid[:NUM_REGION_LEVELS]
        levels = _levels(joined, np)
    if is_for_gpu():
        return _pool_by_level(pyramid, joined, levels, counts, size, aligned)
    if takes(*pyramid):
        return _pool_at_once(pyramid, joined, levels, counts, size, aligned)
    return pool_at(pyramid, upload(joined), upload(levels), upload(counts, "int32"), size, aligned)


def _levels(boxes: _Array, library: ModuleType) -> _Array:
    """The level that suits each box's size. `library` is NumPy or Paddle."""
    area = ((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])).clip(min=1.0)
    levels = library.floor(library.log2(library.sqrt(area) / _CANONICAL_SIZE) + (_CANONICAL_LEVEL + 1e-6))
    return levels.clip(0, NUM_REGION_LEVELS - 1)


def pool(pyramid: Sequence[Tensor], boxes: Tensor, counts: Tensor, size: int, aligned: bool = True) -> Tensor:
    """Each box from the level that suits its size. A GPU waits for the boxes, and so pools each only once."""
    if is_for_gpu() and paddle.in_dynamic_mode():
        return pool_known(pyramid, np.split(boxes.numpy(), counts.numpy().cumsum()[:-1]), size, aligned=aligned)
    if is_for_gpu():  # a memory trace, in which the boxes' positions do not matter
        return pool_known(pyramid, [np.tile([0, 0, 1, 1], (boxes.shape[0], 1))], size, aligned=aligned)
    return pool_at(pyramid[:NUM_REGION_LEVELS], boxes, _levels(boxes, paddle), counts, size, aligned)
