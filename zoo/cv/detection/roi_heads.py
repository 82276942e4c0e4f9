"""The RoI heads of Mask R-CNN: from proposals to detections, or to losses. They are initialised as in detectron2.

Each loss is a sum over images of a mean within the image, so gradient accumulation does not change it. NMS forces a
device sync in any case, so the proposals are copied to the host, where RoIs and mask targets are made in NumPy from the
run-length masks. A memory trace has no proposals, and assumes the largest possible number of RoIs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Normal

from readers.detection import boxes as geometry
from readers.detection.sampling import Objects, sample_regions
from zoo.cv.detection.boxes import batched_nms, decode, nan_unless_finite, smooth_l1, top_scores, upload_rows
from zoo.cv.detection.config import DetectConfig, RoiConfig
from zoo.cv.detection.pooling import pool, pool_known
from zoo.cv.detection.rpn import Proposals
from zoo.cv.layers import conv, xavier
from zoo.kernels import fusion, layout, ops
from zoo.module import Module

BOX_POOL = 7
MASK_POOL = 14
MASK_SIZE = 28
BOX_WEIGHTS = (10.0, 10.0, 5.0, 5.0)

Sampled = tuple[np.ndarray, np.ndarray]  # an image's regions, positives first, and the positives' objects


def _normal(std: float) -> paddle.ParamAttr:
    return paddle.ParamAttr(initializer=Normal(std=std))


class BoxHead(Module):
    supports_channels_last = True

    def __init__(self, channels: int, hidden: int, num_classes: int, class_agnostic: bool = False) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels * BOX_POOL**2, hidden, xavier(channels * BOX_POOL**2))
        self.fc2 = nn.Linear(hidden, hidden, xavier(hidden))
        self.logits = nn.Linear(hidden, num_classes + 1, _normal(0.01))
        self.offsets = nn.Linear(hidden, 4 if class_agnostic else 4 * num_classes, _normal(0.001))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[R, C, 7, 7] -> logits [R, classes + 1], the background last, and offsets [R, classes * 4] or [R, 4]"""
        x = fusion.linear_relu(self.fc2, fusion.linear_relu(self.fc1, ops.to_channels_first(x).flatten(1)))
        return self.logits(x).astype("float32"), self.offsets(x).astype("float32")


class MaskHead(Module):
    supports_channels_last = True

    def __init__(self, in_channels: int, channels: int, num_convs: int, num_classes: int) -> None:
        super().__init__()
        widths = [in_channels] + [channels] * (num_convs - 1)
        self.convs = nn.LayerList(conv(width, channels, 3, bias=True) for width in widths)
        self.upsample = nn.Conv2DTranspose(channels, channels, 2, 2, weight_attr=_normal((2 / (4 * channels)) ** 0.5))
        self.logits = conv(channels, num_classes, 1, bias=True, std=0.001)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        """[R, C, 14, 14] and [R] -> logits [R, 28, 28] of each region's own class. No other class's are computed."""
        for layer in (*self.convs, self.upsample):
            x = fusion.conv_norm(layer, None, x, relu=True)
        weights = paddle.gather(self.logits.weight.flatten(1), labels).unsqueeze(1)
        if layout.is_channels_last():
            logits = paddle.matmul(weights, x.flatten(1, 2), transpose_y=True)
        else:
            logits = paddle.bmm(weights, x.flatten(2))
        logits = logits.astype("float32").flatten(1)
        return (logits + paddle.gather(self.logits.bias, labels).unsqueeze(1)).reshape([-1, MASK_SIZE, MASK_SIZE])


@dataclass(frozen=True)
class RoIHeads:
    """Runs the heads on regions of a pyramid. It is no layer: the heads' tensors have their paths in the detector."""

    box_head: nn.Layer
    mask_head: MaskHead | None
    config: RoiConfig
    smooth_l1_beta: float
    aligned: bool = True  # see `pooling.roi_align`

    def detect(
        self, pyramid: list[Tensor], proposals: Proposals[Tensor], size: Tensor, config: DetectConfig
    ) -> dict[str, Tensor]:
        """One image's detections. It empties `pyramid` as early as it can, since the heads are the peak of memory."""
        found = self._detect_boxes(pyramid, proposals, size, config)
        if self.mask_head is not None:
            crops = pool(pyramid, found["boxes"], _count(found["boxes"]), MASK_POOL, self.aligned)
            pyramid.clear()
            found["masks"] = F.sigmoid(self.mask_head(crops, found["labels"]))
        return found

    def _run_box_head(self, pyramid: list[Tensor], crops: Tensor) -> tuple[Tensor, Tensor]:
        """It empties `pyramid` first, unless the mask head still has to read it."""
        if self.mask_head is None:
            pyramid.clear()
        return self.box_head(crops)

    def _detect_boxes(
        self, pyramid: list[Tensor], proposals: Proposals[Tensor], size: Tensor, config: DetectConfig
    ) -> dict[str, Tensor]:
        (regions,) = proposals.boxes
        logits, offsets = self._run_box_head(pyramid, self._pool(pyramid, regions))
        scores, boxes, labels = select(F.softmax(logits)[:, :-1], offsets, regions, BOX_WEIGHTS, size, config)
        nan_flag = proposals.nan_flag + nan_unless_finite(logits, offsets)
        return {"boxes": boxes, "labels": labels, "scores": scores + nan_flag}

    def _pool(self, pyramid: list[Tensor], regions: Tensor) -> Tensor:
        return pool(pyramid, regions, _count(regions), BOX_POOL, self.aligned)

    def losses(
        self, pyramid: list[Tensor], proposals: Proposals[np.ndarray], objects: list[Objects]
    ) -> dict[str, Tensor]:
        """It empties `pyramid` as `detect` does, since RoIAlign's gradient does not need the maps."""
        sampled = self._sample(proposals, objects)
        terms = self._box_losses(pyramid, objects, sampled)
        if self.mask_head is not None:
            terms["mask"] = _mask_loss(self.mask_head, pyramid, objects, sampled, self.aligned)
        return terms

    def _sample(self, proposals: Proposals[np.ndarray], objects: list[Objects]) -> list[Sampled]:
        roi = self.config
        if not paddle.in_dynamic_mode():
            num_positives = max(1, int(roi.per_image * roi.positive_share))
            most = (np.tile([0.0, 0, 1, 1], (roi.per_image, 1)), np.zeros(num_positives, np.int64))
            return [most] * len(objects)
        sampled = []
        for proposed, own in zip(proposals.boxes, objects, strict=True):
            boxes = proposed[(geometry.sides(proposed) > 0).all(axis=1)]
            sampled.append(sample_regions(boxes, own, roi.per_image, roi.positive_share, roi.positive_iou))
        return sampled

    def _box_losses(self, pyramid: list[Tensor], objects: list[Objects], sampled: list[Sampled]) -> dict[str, Tensor]:
        regions = [boxes for boxes, _ in sampled]
        logits, offsets = self._run_box_head(pyramid, pool_known(pyramid, regions, BOX_POOL, aligned=self.aligned))
        return box_losses(logits, offsets, objects, sampled, BOX_WEIGHTS, self.smooth_l1_beta)


def box_losses(
    logits: Tensor,
    offsets: Tensor,
    objects: list[Objects],
    sampled: list[Sampled],
    coding_weights: Sequence[float],
    smooth_l1_beta: float,
) -> dict[str, Tensor]:
    """`class` and `box`, from a box head's outputs for the sampled regions."""
    num_classes = logits.shape[1] - 1
    boxes_per_region = offsets.shape[1] // 4  # one for each class, or one for all
    first = 0
    labels = []
    weights = []
    places = []
    targets = []
    box_weights = []
    for own, (boxes, matches) in zip(objects, sampled, strict=True):
        labels.append(np.pad(own.labels[matches], (0, len(boxes) - len(matches)), constant_values=num_classes))
        weights.append(np.ones(len(boxes)) / max(len(boxes), 1))
        places.append((first + np.arange(len(matches))) * boxes_per_region + own.labels[matches] % boxes_per_region)
        targets.append(geometry.encode(own.boxes[matches], boxes[: len(matches)], coding_weights))
        box_weights.append(weights[-1][: len(matches)])
        first += len(boxes)
    errors = F.nll_loss(ops.log_softmax(logits), upload_rows(labels, "int64"), reduction="none")
    own_offsets = paddle.gather(offsets.reshape([-1, 4]), upload_rows(places, "int64"))
    box_errors = smooth_l1(own_offsets, upload_rows(targets), smooth_l1_beta)
    return {"class": (errors * upload_rows(weights)).sum(), "box": (box_errors * upload_rows(box_weights)).sum()}


def _mask_loss(
    head: MaskHead, pyramid: list[Tensor], objects: list[Objects], sampled: list[Sampled], aligned: bool
) -> Tensor:
    regions = [boxes[: len(found)] for boxes, found in sampled]
    matches = [found for _, found in sampled]
    labels = upload_rows([own.labels[found] for own, found in zip(objects, matches, strict=True)], "int64")
    crops = pool_known(pyramid, regions, MASK_POOL, aligned=aligned)
    pyramid.clear()
    logits = head(crops, labels)
    del crops
    if paddle.in_dynamic_mode():  # a GPU runs the head meanwhile
        parts = zip(objects, regions, matches, strict=True)
        targets = upload_rows([own.mask_targets(boxes, found, MASK_SIZE) for own, boxes, found in parts])
    else:
        targets = paddle.zeros(logits.shape)
    errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").flatten(1).mean(axis=1)
    return (errors * upload_rows([np.ones(len(found)) / max(len(found), 1) for found in matches])).sum()


def _count(boxes: Tensor) -> Tensor:
    return paddle.full([1], boxes.shape[0], "int32")


def select(
    scores: Tensor,
    offsets: Tensor,
    proposals: Tensor,
    coding_weights: Sequence[float],
    size: Tensor,
    config: DetectConfig,
) -> list[Tensor]:
    """[P, classes], a box head's offsets and [P, 4] -> the scores, boxes and labels that NMS within a class leaves"""
    num_proposals, num_classes = scores.shape
    scores = scores * (proposals[:, 2:3] > proposals[:, :1]).astype("float32")
    pairs = ops.arange(0, num_proposals * num_classes, paddle.int64)
    count = min(max(config.max_candidates, config.max_detections), num_proposals * num_classes)
    scores, pairs = top_scores(scores.flatten(), count, config.min_score, pairs)
    rows = pairs // num_classes
    own_offsets = paddle.gather(offsets.reshape([-1, 4]), rows if offsets.shape[1] == 4 else pairs)
    boxes = decode(own_offsets, paddle.gather(proposals, rows), coding_weights)
    return batched_nms(scores, boxes, pairs % num_classes, num_classes, size, config)
