"""One image's detections, wholly on the device and, in a static graph, with fixed shapes."""

import math

import paddle
from paddle import Tensor
from paddle.nn import functional as F

from zoo.cv.detection.config import DetectConfig, DetectionExperiment
from zoo.cv.detection.pooling import pool
from zoo.cv.detection.proposals import Proposer, best
from zoo.cv.detection.rcnn import BOX_POOL, BOX_WEIGHTS, MASK_POOL, MASK_SIZE, MaskRCNN

_MAX_LOG_RATIO = math.log(1000 / 16)
_MIN_SIDE = 0.01


def decode(offsets: Tensor, references: Tensor) -> Tensor:
    """[R, 4] twice -> boxes [R, 4]. It undoes `readers.detection.boxes.encode` with the box head's weights."""
    sides = references[:, 2:] - references[:, :2]
    centres = references[:, :2] + sides * (0.5 + offsets[:, :2] / BOX_WEIGHTS[0])
    half = sides * 0.5 * (offsets[:, 2:] / BOX_WEIGHTS[2]).clip(max=_MAX_LOG_RATIO).exp()
    return paddle.concat([centres - half, centres + half], axis=1)


def detect(model: MaskRCNN, image: Tensor, size: Tensor, config: DetectionExperiment) -> dict[str, Tensor]:
    """[1, 3, H, W] and its height and width before padding, [1, 2] -> `boxes` [D, 4], `labels`, `scores` and `masks`.

    The best come first, and rows that do not score above `detect.min_score` are filling. Boxes are in the
    network's pixels, and a mask is probabilities [28, 28] over its box.
    """
    pyramid = model(image)
    del image
    found = _boxes(model, pyramid, size, config)
    if model.mask_head is not None:
        crops = pool(pyramid, found["boxes"], _count(found["boxes"]), MASK_POOL)
        del pyramid  # the mask head's maps are often the peak of memory
        found["masks"] = F.sigmoid(model.mask_head(crops, found["labels"]))
    return found


def detect_each(model: MaskRCNN, images: Tensor, sizes: Tensor, config: DetectionExperiment) -> dict[str, Tensor]:
    """`detect` for [N, 3, H, W] and [N, 2], filled up with zeros to [N, detect.max_detections, ...].

    The loop is part of the graph, so its memory is that of one image.
    """
    count = config.detect.max_detections
    blank = {"boxes": ([4], "float32"), "labels": ([], "int64"), "scores": ([], "float32")}
    if model.mask_head is not None:
        blank["masks"] = ([MASK_SIZE, MASK_SIZE], "float32")

    def add_image(index: Tensor, *columns: Tensor) -> list[Tensor]:
        row = index.reshape([1])
        found = detect(model, paddle.gather(images, row), paddle.gather(sizes, row), config)
        rows = [_filled(found[name], count, blank[name][0]) for name in blank]
        return [index + 1, *[paddle.scatter(column, row, new) for column, new in zip(columns, rows, strict=True)]]

    total = paddle.shape(images)[0].astype("int64")
    start = [paddle.zeros([], "int64"), *[paddle.zeros([total, count, *shape], kind) for shape, kind in blank.values()]]
    columns = paddle.static.nn.while_loop(lambda index, *_: index < total, add_image, start)[1:]
    return dict(zip(blank, columns, strict=True))


def _filled(rows: Tensor, count: int, shape: list[int]) -> Tensor:
    return paddle.concat([rows, paddle.zeros([count, *shape], rows.dtype)])[:count].reshape([1, count, *shape])


def _boxes(model: MaskRCNN, pyramid: list[Tensor], size: Tensor, config: DetectionExperiment) -> dict[str, Tensor]:
    proposer, rpn = Proposer(model.rpn, pyramid, config.anchors), config.rpn
    proposals = proposer.propose(0, size, rpn.test_per_level, rpn.test_proposals, rpn.nms_iou)
    crops = pool(pyramid, proposals, _count(proposals), BOX_POOL)
    if model.mask_head is None:
        pyramid.clear()  # nothing reads it again
    logits, offsets = model.box_head(crops)
    del crops
    scores, boxes, labels = _select(F.softmax(logits)[:, :-1], offsets, proposals, size, config.detect)
    witness = proposer.witness + 0 * (logits.mean() + offsets.mean())
    return {"boxes": boxes, "labels": labels, "scores": scores + witness}


def _count(boxes: Tensor) -> Tensor:
    return paddle.full([1], boxes.shape[0], "int32")


def _select(scores: Tensor, offsets: Tensor, proposals: Tensor, size: Tensor, config: DetectConfig) -> list[Tensor]:
    """[P, classes], [P, classes * 4] and [P, 4] -> the scores, boxes and labels that NMS within each class leaves"""
    num_proposals, num_classes = scores.shape
    scores = scores * (proposals[:, 2:3] > proposals[:, :1]).astype("float32")
    pairs = paddle.arange(num_proposals * num_classes, dtype="int64")
    count = min(max(config.max_candidates, config.max_detections), num_proposals * num_classes)
    scores, pairs = best(scores.flatten(), count, config.min_score, pairs)
    boxes = decode(paddle.gather(offsets.reshape([-1, 4]), pairs), paddle.gather(proposals, pairs // num_classes))
    boxes = paddle.minimum(boxes.clip(min=0.0), paddle.concat([size[:, 1:], size[:, :1]] * 2, axis=1))
    scores = scores * ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _MIN_SIDE).astype("float32")
    # Each class moves to its own tile of a square, so that one NMS serves all and coordinates stay precise.
    labels, tiles = pairs % num_classes, math.isqrt(num_classes) + 1
    shifts = paddle.stack([labels % tiles, labels // tiles] * 2, axis=1).astype("float32") * (size.max() + 1)
    kept = paddle.vision.ops.nms(boxes + shifts, config.nms_iou)
    scores, boxes, labels = (paddle.gather(column, kept) for column in (scores, boxes, labels))
    return best(scores, config.max_detections, config.min_score, boxes, labels)
