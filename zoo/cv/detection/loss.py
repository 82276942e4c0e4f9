"""The five losses. Each is a sum over images of a mean within the image, so a batch may be cut anywhere.

NMS makes the device wait for the host in any case, so the proposals are fetched, and regions and mask targets are
made in NumPy from the compact masks. A trace has no proposals, and goes on with the most regions there can be.
"""

from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F

from readers.detection import boxes as geometry
from readers.detection.anchors import STRIDES, UNUSED
from readers.detection.sampling import Objects, sample_regions
from zoo.cv.detection.config import DetectionExperiment
from zoo.cv.detection.pooling import pool, pool_at
from zoo.cv.detection.proposals import Proposer
from zoo.cv.detection.rcnn import BOX_POOL, BOX_WEIGHTS, MASK_POOL, MASK_SIZE, MaskRCNN
from zoo.kernels import ops
from zoo.task import Inputs

_Sampled = tuple[np.ndarray, np.ndarray]  # an image's regions, positives first, and the positives' objects


def losses(model: MaskRCNN, images: Tensor, inputs: Inputs, config: DetectionExperiment) -> dict[str, Tensor]:
    pyramid, objects, beta = model(images), list(inputs.host["objects"]), config.loss.smooth_l1_beta
    sampled, witness = _regions(model, pyramid, inputs, config)
    terms = _anchor_losses(model, pyramid, inputs, beta) | _box_losses(model, pyramid, objects, sampled, beta)
    terms["objectness"] = terms["objectness"] + witness
    if model.mask_head is not None:
        terms["mask"] = _mask_loss(model, pyramid, objects, sampled)
    return terms


def _upload(array: np.ndarray, dtype: str = "float32") -> Tensor:
    """A trace needs only the shape."""
    return paddle.to_tensor(np.asarray(array, dtype)) if paddle.in_dynamic_mode() else paddle.zeros(array.shape, dtype)


def _rows(parts: Sequence[np.ndarray], dtype: str = "float32") -> Tensor:
    """The images' rows in one tensor. With none at all, a row of zeros keeps every weight's gradient defined."""
    joined = np.concatenate(parts)
    return _upload(joined if len(joined) else np.zeros((1, *joined.shape[1:])), dtype)


def _counts(parts: Sequence[np.ndarray]) -> Tensor:
    counts = np.array([len(part) for part in parts])
    counts[0] += not counts.any()
    return _upload(counts, "int32")


def _box_error(offsets: Tensor, targets: Tensor, beta: float) -> Tensor:
    """[R, 4] twice -> [R]"""
    error = (offsets - targets).abs()
    if beta:
        small = error.clip(max=beta)
        error = error - small + small * small * (0.5 / beta)
    return error.sum(axis=1)


def _regions(
    model: MaskRCNN, pyramid: Sequence[Tensor], inputs: Inputs, config: DetectionExperiment
) -> tuple[list[_Sampled], Tensor]:
    proposer, rpn, roi = Proposer(model.rpn, pyramid, config.anchors), config.rpn, config.roi
    if not paddle.in_dynamic_mode():
        num_positives = max(1, int(roi.per_image * roi.positive_share))
        most = (np.tile([0.0, 0, 1, 1], (roi.per_image, 1)), np.zeros(num_positives, np.int64))
        return [most] * len(inputs.host["objects"]), proposer.witness
    sampled = []
    for image, objects in enumerate(inputs.host["objects"]):
        boxes = proposer.propose(image, inputs["size"], rpn.train_per_level, rpn.train_proposals, rpn.nms_iou).numpy()
        boxes = boxes[(geometry.sides(boxes) > 0).all(axis=1)]
        sampled.append(sample_regions(boxes, objects, roi.per_image, roi.positive_share, roi.positive_iou))
    return sampled, proposer.witness


def _anchor_losses(model: MaskRCNN, pyramid: Sequence[Tensor], inputs: Inputs, beta: float) -> dict[str, Tensor]:
    """Only the sampled anchors have a gradient, so the head is run again at their cells alone.

    That spares its backward pass over the whole pyramid, and its activations. RoIAlign with bins of exactly one
    cell copies the neighbourhoods; what lies beyond the map's edge is then zeroed, as the convolution pads.
    """
    cells, labels = inputs.host["anchor_cells"], inputs.host["anchor_labels"].ravel()
    levels, rows, columns, ratios = cells.reshape(-1, 4).T
    boxes = (np.stack([columns, rows] * 2, axis=1) + np.array([-1, -1, 2, 2])) * np.array(STRIDES)[levels, None]
    around = np.stack([rows, columns], axis=1)[:, :, None] + np.arange(-1, 2)
    inside = (around >= 0) & (around < np.array([level.shape[2:] for level in pyramid])[levels, :, None])
    patches = pool_at(pyramid, _upload(boxes), _upload(levels), _counts(list(cells)), 3)
    logits, offsets = model.rpn.at(patches * _upload(inside[:, None, 0, :, None] & inside[:, None, 1, None, :]))
    own = _upload(np.arange(len(ratios)) * logits.shape[1] + ratios, "int64")
    is_positive, targets = _upload(labels == 1), _upload(inputs.host["anchor_offsets"].reshape(-1, 4))
    errors = F.binary_cross_entropy_with_logits(paddle.gather(logits.flatten(), own), is_positive, reduction="none")
    box_errors = _box_error(paddle.gather(offsets.reshape([-1, 4]), own), targets, beta)
    return {"objectness": (errors * _upload(labels != UNUSED)).sum(), "rpn_box": (box_errors * is_positive).sum()}


def _box_losses(
    model: MaskRCNN, pyramid: Sequence[Tensor], objects: list[Objects], sampled: list[_Sampled], beta: float
) -> dict[str, Tensor]:
    regions = [boxes for boxes, _ in sampled]
    logits, offsets = model.box_head(pool(pyramid, _rows(regions), _counts(regions), BOX_POOL))
    num_classes, first = logits.shape[1] - 1, 0
    labels, weights, places, targets, box_weights = [], [], [], [], []
    for own, (boxes, matches) in zip(objects, sampled, strict=True):
        labels.append(np.pad(own.labels[matches], (0, len(boxes) - len(matches)), constant_values=num_classes))
        weights.append(np.ones(len(boxes)) / max(len(boxes), 1))
        places.append((first + np.arange(len(matches))) * num_classes + own.labels[matches])
        targets.append(geometry.encode(own.boxes[matches], boxes[: len(matches)], BOX_WEIGHTS))
        box_weights.append(weights[-1][: len(matches)])
        first += len(boxes)
    errors = F.nll_loss(ops.log_softmax(logits), _rows(labels, "int64"), reduction="none")
    box_errors = _box_error(paddle.gather(offsets.reshape([-1, 4]), _rows(places, "int64")), _rows(targets), beta)
    return {"class": (errors * _rows(weights)).sum(), "box": (box_errors * _rows(box_weights)).sum()}


def _mask_loss(model: MaskRCNN, pyramid: Sequence[Tensor], objects: list[Objects], sampled: list[_Sampled]) -> Tensor:
    assert model.mask_head is not None
    regions, matches = [boxes[: len(found)] for boxes, found in sampled], [found for _, found in sampled]
    labels = _rows([own.labels[found] for own, found in zip(objects, matches, strict=True)], "int64")
    logits = model.mask_head(pool(pyramid, _rows(regions), _counts(regions), MASK_POOL), labels)
    if paddle.in_dynamic_mode():  # a GPU runs the head meanwhile
        parts = zip(objects, regions, matches, strict=True)
        targets = _rows([own.mask_targets(boxes, found, MASK_SIZE) for own, boxes, found in parts])
    else:
        targets = paddle.zeros(logits.shape)
    errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").flatten(1).mean(axis=1)
    return (errors * _rows([np.ones(len(found)) / max(len(found), 1) for found in matches])).sum()
