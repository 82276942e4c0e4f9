"""Operations on boxes that detectors share. They run on the device and, in a static graph, have fixed shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import paddle
from paddle import Tensor

from zoo.cv.detection.config import DetectConfig
from zoo.kernels.switch import is_for_onnx
from zoo.runtime import compat
from zoo.runtime.upload import to_tensor

if TYPE_CHECKING:
    from paddle._typing.dtype_like import _DTypeLiteral

PLAIN_CODING = (1.0, 1.0, 1.0, 1.0)  # the weights of offsets from anchors
_MAX_LOG_RATIO = math.log(1000 / 16)
_MIN_SIDE = 0.01
_ROUNDING = 1e-4  # so that a whole quotient stays whole in float32


def upload(array: np.ndarray, dtype: _DTypeLiteral = "float32") -> Tensor:
    """Targets that were made on the host. A memory trace needs only their shape."""
    return to_tensor(np.asarray(array, dtype)) if paddle.in_dynamic_mode() else paddle.zeros(array.shape, dtype)


def upload_rows(parts: Sequence[np.ndarray], dtype: _DTypeLiteral = "float32") -> Tensor:
    """The images' rows in one tensor. With none at all, a row of zeros keeps every weight's gradient defined."""
    joined = np.concatenate(parts)
    return upload(joined if len(joined) else np.zeros((1, *joined.shape[1:])), dtype)


def anchor_grid(
    logits: Tensor, stride: int, shapes: np.ndarray, finer: Tensor | None = None, finer_stride: int | None = None
) -> Tensor:
    """A map [N, C, H, W] and its first cell's anchors [A, 4] -> all anchors, [H, W, A, 4]

    Cells are counted along the map itself, whose size an export does not know. With `finer`, a map at `finer_stride`
    or else half the stride, they are spread over that map's extent in whole pixels, as torchvision's are.
    """
    rows, columns = (paddle.ones_like(line).cumsum(0) - 1 for line in (logits[0, 0, :, 0], logits[0, 0, 0]))
    if finer is not None:
        cell = stride / 2 if finer_stride is None else finer_stride
        rows = _spread(rows, paddle.ones_like(finer[0, 0, :, 0]).sum() * cell, stride)
        columns = _spread(columns, paddle.ones_like(finer[0, 0, 0]).sum() * cell, stride)
    step = paddle.assign(np.array([stride, 0, stride, 0], np.float32))
    across = columns.reshape([1, -1, 1, 1]) * step + paddle.assign(shapes.astype(np.float32))
    return across + rows.reshape([-1, 1, 1, 1]) * (stride - step)


def _spread(cells: Tensor, extent: Tensor, stride: int) -> Tensor:
    """The cells' places along one axis, counted in strides."""
    return cells * paddle.floor(extent / paddle.ones_like(cells).sum() + _ROUNDING) / stride


def clip_to_image(boxes: Tensor, size: Tensor) -> Tensor:
    """[R, 4], and the image's height and width, [1, 2]"""
    return paddle.minimum(boxes.clip(min=0.0), paddle.concat([size[:, 1:], size[:, :1]] * 2, axis=1))


def decode(offsets: Tensor, references: Tensor, weights: Sequence[float]) -> Tensor:
    """[R, 4] twice -> boxes [R, 4]. It undoes `readers.detection.boxes.encode` with weights that treat x as y."""
    sides = references[:, 2:] - references[:, :2]
    centres = references[:, :2] + sides * (0.5 + offsets[:, :2] / weights[0])
    half = sides * 0.5 * (offsets[:, 2:] / weights[2]).clip(max=_MAX_LOG_RATIO).exp()
    return paddle.concat([centres - half, centres + half], axis=1)


def smooth_l1(offsets: Tensor, targets: Tensor, beta: float) -> Tensor:
    """[R, 4] twice -> [R]"""
    error = (offsets - targets).abs()
    if beta:
        small = error.clip(max=beta)
        error = error - small + small * small * (0.5 / beta)
    return error.sum(axis=1)


def nan_unless_finite(logits: Tensor, offsets: Tensor) -> Tensor:
    """NaN if any value is not finite, and else zero. NMS would hide such values, so add this to a result."""
    return 0 * (logits.flatten().mean(axis=0) + offsets.flatten().mean(axis=0))  # paddle2onnx needs the axis named


def top_scores(scores: Tensor, count: int, floor: float, *columns: Tensor) -> list[Tensor]:
    """The `count` highest scores, and the same rows of each column.

    A static graph always gives `count` rows, padded with zeros that score `floor`. Eager mode drops the rows
    that do not exceed `floor`, but keeps at least one.
    """
    if paddle.in_dynamic_mode():
        count = max(1, min(count, int((scores > floor).sum().numpy())))
    else:
        scores = paddle.concat([scores, paddle.full([count], floor, scores.dtype)])
        columns = tuple(paddle.concat([c, paddle.zeros([count, *c.shape[1:]], c.dtype)]) for c in columns)
    scores, rows = paddle.topk(scores, count)
    return [scores, *(paddle.gather(column, rows) for column in columns)]


def nms(boxes: Tensor, iou: float) -> Tensor:
    """[R, 4], the best first -> the rows that no better one overlaps by more than `iou`, in order"""
    if is_for_onnx():
        return compat.convertible_nms(boxes, iou)
    return paddle.vision.ops.nms(boxes, iou)


def batched_nms(
    scores: Tensor, boxes: Tensor, labels: Tensor, num_classes: int, size: Tensor, config: DetectConfig
) -> list[Tensor]:
    """One image's candidates, the best first -> the scores, boxes and labels that NMS within each class leaves

    The boxes are clipped to `size`, the image's height and width, [1, 2].
    """
    boxes = clip_to_image(boxes, size)
    scores = scores * ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _MIN_SIDE).astype("float32")
    # Each class moves to its own tile of a square, so that one NMS serves all and coordinates stay precise.
    tiles = math.isqrt(num_classes) + 1
    shifts = paddle.stack([labels % tiles, labels // tiles] * 2, axis=1).astype("float32") * (size.max() + 1)
    kept = nms(boxes + shifts, config.nms_iou)
    scores, boxes, labels = (paddle.gather(column, kept) for column in (scores, boxes, labels))
    return top_scores(scores, config.max_detections, config.min_score, boxes, labels)
