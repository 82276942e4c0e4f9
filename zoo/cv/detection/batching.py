"""A detector of one image as a graph that takes any number."""

from typing import Literal

import paddle
from paddle import Tensor, nn

from zoo.cv.detection.config import DetectConfig
from zoo.cv.detection.roi_heads import MASK_SIZE
from zoo.kernels.switch import is_for_onnx

# The shape and the type of each output, for one detection.
_ROWS: dict[str, tuple[list[int], Literal["float32", "int64"]]] = {
    "boxes": ([4], "float32"),
    "labels": ([], "int64"),
    "scores": ([], "float32"),
    "masks": ([MASK_SIZE, MASK_SIZE], "float32"),
}


def detect_each(
    model: nn.Layer, images: Tensor, sizes: Tensor, selection: DetectConfig, has_masks: bool
) -> dict[str, Tensor]:
    """The detections of [N, 3, H, W] and [N, 2], padded with zeros to [N, max_detections, ...].

    The loop is part of the graph, so its memory is that of one image.
    """
    count = selection.max_detections
    blank = {name: row for name, row in _ROWS.items() if name != "masks" or has_masks}

    def detect(image: Tensor, size: Tensor) -> list[Tensor]:
        found = model(image, size, selection)
        return [_padded(found[name], count, blank[name][0]) for name in blank]

    if is_for_onnx():  # which gets its loop after the conversion
        return dict(zip(blank, detect(images, sizes), strict=True))

    def add_image(index: Tensor, *columns: Tensor) -> list[Tensor]:
        row = index.reshape([1])
        rows = detect(paddle.gather(images, row), paddle.gather(sizes, row))
        return [index + 1, *[paddle.scatter(column, row, new) for column, new in zip(columns, rows, strict=True)]]

    total = paddle.shape(images)[0].astype("int64")
    start = [paddle.zeros([], "int64"), *[paddle.zeros([total, count, *shape], kind) for shape, kind in blank.values()]]
    columns = paddle.static.nn.while_loop(lambda index, *_: index < total, add_image, start)[1:]
    return dict(zip(blank, columns, strict=True))


def _padded(rows: Tensor, count: int, shape: list[int]) -> Tensor:
    return paddle.concat([rows, paddle.zeros([count, *shape], rows.dtype)])[:count].reshape([1, count, *shape])
