"""The network of RetinaNet (Lin et al., 2017): an FPN, with a classification head and a box regression head."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Constant, Normal

from readers.dataset import Batch
from readers.detection.anchors import Assignment, anchor_numbers
from zoo.cv.detection.boxes import (
    PLAIN_CODING,
    anchor_grid,
    batched_nms,
    decode,
    nan_unless_finite,
    smooth_l1,
    top_scores,
    upload_rows,
)
from zoo.cv.detection.config import RETINANET_STRIDES, DenseDetectConfig, RetinaNetConfig, RetinaNetExperiment
from zoo.cv.detection.focal import focal_loss
from zoo.cv.detection.fpn import FPN, detector_backbone, require_one_image
from zoo.cv.layers import Norm, conv, xavier
from zoo.kernels import fusion, layout, ops
from zoo.module import Module

_NUM_FPN_LEVELS = 3  # the two coarser ones have no stage of the backbone
_FIRST_SCORE = 0.01  # of every anchor and class, or the background would swamp the first steps
_STD = 0.01
_CHANNELS_PER_GROUP = 8


class DenseHead(Module):
    supports_channels_last = True

    def __init__(self, config: RetinaNetConfig, num_outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        channels = config.fpn_channels
        has_norm = config.head_norm == "group"
        norm = Norm("group", max_groups=max(1, channels // _CHANNELS_PER_GROUP))
        self.convs = nn.LayerList(
            conv(channels, channels, 3, bias=not has_norm, std=_STD) for _ in range(config.head_convs)
        )
        self.norms = nn.LayerList(norm(channels) for _ in self.convs) if has_norm else None
        starts = [paddle.ParamAttr(initializer=start) for start in (Normal(std=_STD), Constant(bias))]
        self.output = nn.Conv2D(channels, num_outputs, 3, padding=1, weight_attr=starts[0], bias_attr=starts[1])

    def forward(self, x: Tensor) -> Tensor:
        """[N, C, H, W] -> [N, outputs, H, W]"""
        for index, layer in enumerate(self.convs):
            x = fusion.conv_norm(layer, None if self.norms is None else self.norms[index], x, relu=True)
        return self.output(x)


class RetinaNet(Module):
    supports_channels_last = True

    def __init__(self, config: RetinaNetExperiment, num_classes: int) -> None:
        super().__init__()
        model = config.model
        channels = model.fpn_channels
        self.backbone = detector_backbone(model, RETINANET_STRIDES[:_NUM_FPN_LEVELS])
        self.fpn = FPN(self.backbone, RETINANET_STRIDES[:_NUM_FPN_LEVELS], channels)
        self._p6_from_c5 = model.p6_from == "c5"
        width = self.backbone.channels[-1] if self._p6_from_c5 else channels
        self.p6 = nn.Conv2D(width, channels, 3, 2, 1, weight_attr=xavier(9 * width))
        self.p7 = nn.Conv2D(channels, channels, 3, 2, 1, weight_attr=xavier(9 * channels))
        self._anchors = config.anchors
        first_logit = math.log(_FIRST_SCORE / (1 - _FIRST_SCORE))
        self.class_head = DenseHead(model, self._anchors.per_cell * num_classes, first_logit)
        self.box_head = DenseHead(model, self._anchors.per_cell * 4)
        self._num_classes = num_classes
        self._loss = config.loss
        self._selection = config.detect

    def forward(
        self,
        images: Tensor,
        sizes: Tensor | None = None,
        selection: DenseDetectConfig | None = None,
        targets: Batch | None = None,
    ) -> dict[str, Tensor]:
        """As `MaskRCNN.forward`: the losses of a batch with `targets`, and else the detections of one image."""
        pyramid = self.pyramid(self.backbone.stages(images))
        if targets is not None:
            return self._losses(pyramid, list(targets["assignment"]))
        require_one_image(images)
        if sizes is None:
            sizes = paddle.to_tensor([layout.sides(images)], "float32")
        return self._detect(pyramid, sizes, self._selection if selection is None else selection)

    def pyramid(self, stages: list[Tensor]) -> list[Tensor]:
        """The maps at strides 8 to 128."""
        levels = self.fpn(stages)
        p6 = self.p6(stages[-1] if self._p6_from_c5 else levels[-1])
        return [*levels, p6, self.p7(ops.relu(p6))]

    def _losses(self, pyramid: list[Tensor], assignments: Sequence[Assignment]) -> dict[str, Tensor]:
        """Sums over the batch."""
        grids = [(*layout.sides(level), self._anchors.per_cell) for level in pyramid]
        per_image = sum(map(math.prod, grids))
        is_counted = np.ones((len(assignments), per_image), bool)
        rows = []
        for image, own in enumerate(assignments):
            is_counted[image, anchor_numbers(own.ignored, grids)] = False
            rows.append(image * per_image + anchor_numbers(own.positives, grids))
        positives = np.concatenate(rows) * self._num_classes + np.concatenate([own.labels for own in assignments])
        offsets = paddle.gather(_all_levels(self.box_head, pyramid, 4), upload_rows(rows, "int64"))
        box_errors = smooth_l1(offsets, upload_rows([own.offsets for own in assignments]), self._loss.smooth_l1_beta)
        logits = _all_levels(self.class_head, pyramid, self._num_classes)
        return {
            "class": focal_loss(logits, is_counted.ravel(), positives, self._loss.alpha, self._loss.gamma),
            "box": box_errors.sum() * min(len(positives), 1),
        }

    def _detect(self, pyramid: list[Tensor], size: Tensor, selection: DenseDetectConfig) -> dict[str, Tensor]:
        levels = [self._candidates(pyramid, level, selection) for level in range(len(pyramid))]
        scores, boxes, labels, nan_flags = (paddle.concat([level[part] for level in levels]) for part in range(4))
        count = max(selection.max_candidates, selection.max_detections)
        scores, boxes, labels = top_scores(scores, count, selection.min_score, boxes, labels)
        scores, boxes, labels = batched_nms(scores, boxes, labels, self._num_classes, size, selection)
        return {"boxes": boxes, "labels": labels, "scores": scores + nan_flags.sum()}

    def _candidates(self, pyramid: list[Tensor], level: int, selection: DenseDetectConfig) -> list[Tensor]:
        """One level's best scores, their boxes and labels, and its `nan_unless_finite`."""
        logits = _by_anchor(self.class_head(pyramid[level]), self._num_classes)[0].astype("float32")
        offsets = self.box_head(pyramid[level]).astype("float32")
        strides = self._anchors.strides
        finest = _one_plane(pyramid[0]) if self._anchors.rounded else None
        anchors = anchor_grid(_one_plane(offsets), strides[level], self._anchors.shapes[level], finest, strides[0])
        best = _best_pairs(logits, _by_anchor(offsets, 4)[0], anchors.reshape([-1, 4]), selection)
        return [*best, nan_unless_finite(logits, offsets).reshape([1])]


def _one_plane(maps: Tensor) -> Tensor:
    """[N, 1, H, W] in float32, whatever the layout, for counting the cells."""
    return (maps[:, :, :, 0] if layout.is_channels_last() else maps[:, 0]).unsqueeze(1).astype("float32")


def _by_anchor(maps: Tensor, width: int) -> Tensor:
    """[N, anchors of a cell * width, H, W] -> [N, anchors, width]"""
    cells = maps if layout.is_channels_last() else ops.transpose(maps, [0, 2, 3, 1])
    return cells.reshape([0, -1, width])


def _all_levels(head: DenseHead, pyramid: list[Tensor], width: int) -> Tensor:
    """[N * anchors of all levels, width]"""
    return ops.concat([_by_anchor(head(level), width) for level in pyramid], 1).reshape([-1, width]).astype("float32")


def _top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The highest scores and their rows, without a device sync. A static graph pads with row 0 at score 0."""
    if paddle.in_dynamic_mode():
        return paddle.topk(scores, min(count, scores.shape[0]))
    scores, rows = paddle.topk(paddle.concat([scores, paddle.full([count], -1.0, scores.dtype)]), count)
    return scores.clip(min=0.0), rows * (scores >= 0).astype("int64")


def _best_pairs(logits: Tensor, offsets: Tensor, anchors: Tensor, selection: DenseDetectConfig) -> list[Tensor]:
    """One level's [anchors, classes], [anchors, 4] and [anchors, 4] -> the best scores, their boxes and their labels

    The best n pairs belong to the n anchors with the highest best score, so only those anchors' scores are sorted.
    """
    num_classes = logits.shape[1]
    best, rows = _top(F.sigmoid(logits.max(axis=1)), selection.per_level)
    scores = F.sigmoid(paddle.gather(logits, rows)) * (best > 0).astype("float32").unsqueeze(1)
    scores, pairs = _top(scores.flatten(), selection.per_level)
    rows = paddle.gather(rows, pairs // num_classes)
    boxes = decode(paddle.gather(offsets, rows), paddle.gather(anchors, rows), PLAIN_CODING)
    return [scores, boxes, pairs % num_classes]
