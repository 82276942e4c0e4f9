"""The region proposal network (Ren et al., 2015): from a pyramid to the boxes that the heads look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from readers.dataset import Batch
from readers.detection.anchors import STRIDES, UNUSED, Anchors
from zoo.cv.detection.boxes import (
    PLAIN_CODING,
    anchor_grid,
    clip_to_image,
    decode,
    nan_unless_finite,
    nms,
    smooth_l1,
    top_scores,
    upload,
)
from zoo.cv.detection.config import RpnConfig
from zoo.cv.detection.pooling import pool_known
from zoo.cv.layers import conv
from zoo.kernels import fusion, layout, ops
from zoo.kernels.switch import is_for_onnx
from zoo.module import Module

MIN_PROPOSAL_SIDE = 1.0  # Paddle's kernel allows no less
_LOWEST = float(np.finfo(np.float32).min)
_Boxes = TypeVar("_Boxes", Tensor, np.ndarray)


class RPNHead(Module):
    supports_channels_last = True

    def __init__(self, channels: int, num_ratios: int) -> None:
        super().__init__()
        self.conv = conv(channels, channels, 3, bias=True, std=0.01)
        self.logits = conv(channels, num_ratios, 1, bias=True, std=0.01)
        self.offsets = conv(channels, 4 * num_ratios, 1, bias=True, std=0.01)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[N, C, H, W] -> logits [N, ratios, H, W] and offsets [N, ratios * 4, H, W]"""
        x = fusion.conv_norm(self.conv, None, x, relu=True)
        return self.logits(x).astype("float32"), self.offsets(x).astype("float32")

    def at(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The same for single cells, from their 3x3 neighbourhoods: [S, C, 3, 3] -> [S, ratios], [S, ratios * 4]"""

        def apply(layer: nn.Conv2D, x: Tensor) -> Tensor:
            return ops.dot_with_rows(x, layer.weight.flatten(1)) + layer.bias

        hidden = ops.relu(apply(self.conv, patches.flatten(1)))
        return apply(self.logits, hidden).astype("float32"), apply(self.offsets, hidden).astype("float32")


@dataclass(frozen=True)
class _Level:
    logits: Tensor  # [N, ratios, H, W]
    offsets: Tensor  # [N, ratios * 4, H, W]
    anchors: Tensor  # [H, W, ratios, 4]


@dataclass(frozen=True)
class Proposals(Generic[_Boxes]):
    boxes: list[_Boxes]  # each image's best, [P, 4], clipped to it. Empty boxes among them are padding
    # Zero, or NaN if an output of the head was not finite. Those would vanish in NMS, so add this to a result.
    nan_flag: Tensor


class RPN(RPNHead):
    """The head, with what turns its maps into proposals and into losses."""

    supports_channels_last = True

    def __init__(self, channels: int, anchors: Anchors, config: RpnConfig, smooth_l1_beta: float) -> None:
        super().__init__(channels, len(anchors.ratios))
        self._anchors = anchors
        self._config = config
        self._beta = smooth_l1_beta

    def propose(self, pyramid: Sequence[Tensor], size: Tensor) -> Proposals[Tensor]:
        """For prediction, of one image. `size` is its height and width before padding, [1, 2]."""
        levels, nan_flag = self._levels(pyramid)
        count = self._config.test_proposals
        if is_for_onnx():
            found = [self._convertible_candidates(level, size) for level in levels]
            boxes, scores = (paddle.concat([level[part] for level in found]) for part in (0, 1))
        else:
            boxes, scores, _ = self._candidates(levels, size, self._config.test_per_level, count)
        scores = paddle.where(boxes[:, 2] > boxes[:, 0], scores, paddle.full_like(scores, _LOWEST))
        return Proposals([top_scores(scores, count, _LOWEST, boxes)[1]], nan_flag)

    def propose_to_host(self, pyramid: Sequence[Tensor], sizes: Tensor) -> Proposals[np.ndarray]:
        """For training, which samples RoIs on the host. It syncs once for all images. A memory trace gets no boxes."""
        levels, nan_flag = self._levels(pyramid)
        if not paddle.in_dynamic_mode():
            return Proposals([], nan_flag)
        count = self._config.train_proposals
        *found, per_level = self._candidates(levels, sizes, self._config.train_per_level, count)
        boxes, scores, counts = (tensor.numpy() for tensor in (*found, paddle.concat(per_level)))
        images = np.repeat(np.tile(np.arange(sizes.shape[0]), len(levels)), counts)
        order = np.argsort(-scores, kind="stable")
        order = order[boxes[order, 2] > boxes[order, 0]]
        return Proposals([boxes[order[images[order] == image][:count]] for image in range(sizes.shape[0])], nan_flag)

    def _levels(self, pyramid: Sequence[Tensor]) -> tuple[list[_Level], Tensor]:
        """Without gradients, and with the `nan_flag`."""
        levels = list[_Level]()
        nan_flag = paddle.zeros([])
        for features, stride, shapes in zip(pyramid, STRIDES, self._anchors.shapes, strict=True):
            with paddle.no_grad():
                logits, offsets = self(features)
                logits = ops.to_channels_first(logits)
                offsets = ops.to_channels_first(offsets)
            logits.stop_gradient = offsets.stop_gradient = True
            nan_flag = nan_flag + nan_unless_finite(logits, offsets)
            logits = paddle.where(paddle.isfinite(logits), logits, paddle.zeros_like(logits))  # NaN cannot be sorted
            finer = levels[-1].logits if self._anchors.rounded and stride == STRIDES[-1] else None
            levels.append(_Level(logits, offsets, anchor_grid(logits, stride, shapes, finer)))
        return levels, nan_flag

    def _candidates(
        self, levels: Sequence[_Level], sizes: Tensor, per_level: int, count: int
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """What NMS leaves, by level and then by image: boxes [B, 4], scores [B], and each level's counts [N]."""
        found = [
            paddle.vision.ops.generate_proposals(
                level.logits,
                level.offsets,
                sizes,
                level.anchors,
                paddle.ones_like(level.anchors),
                per_level,
                count,
                self._config.nms_iou,
                MIN_PROPOSAL_SIDE,
                return_rois_num=True,
            )
            for level in levels
        ]
        boxes, scores = (paddle.concat([level[part] for level in found]) for part in (0, 1))
        return boxes, scores[:, 0], [level[2] for level in found]

    def _convertible_candidates(self, level: _Level, size: Tensor) -> tuple[Tensor, Tensor]:
        """The same for one level of one image, without `generate_proposals`. Tiny boxes become padding."""
        logits = level.logits.transpose([0, 2, 3, 1]).flatten()
        offsets = level.offsets.transpose([0, 2, 3, 1]).reshape([-1, 4])
        count = self._config.test_per_level
        scores, offsets, anchors = top_scores(logits, count, _LOWEST, offsets, level.anchors.reshape([-1, 4]))
        boxes = clip_to_image(decode(offsets, anchors, PLAIN_CODING), size)
        is_large = (boxes[:, 2:] - boxes[:, :2]).min(axis=1, keepdim=True) >= MIN_PROPOSAL_SIDE
        boxes = boxes * is_large.astype("float32")
        kept = nms(boxes, self._config.nms_iou)
        return paddle.gather(boxes, kept), paddle.gather(scores, kept)

    def losses(self, pyramid: Sequence[Tensor], targets: Batch, proposals: Proposals[np.ndarray]) -> dict[str, Tensor]:
        """Only the sampled anchors have a gradient, so the head is run again at their cells alone.

        That spares its backward pass over the whole pyramid, and its activations.
        """
        cells = targets["anchor_cells"]
        labels = targets["anchor_labels"].ravel()
        logits, offsets = self.at(_neighbourhoods(pyramid, cells))
        own = upload(np.arange(len(labels)) * logits.shape[1] + cells[..., 3].ravel(), "int64")
        is_positive = upload(labels == 1)
        true_offsets = upload(targets["anchor_offsets"].reshape(-1, 4))
        errors = F.binary_cross_entropy_with_logits(paddle.gather(logits.flatten(), own), is_positive, reduction="none")
        box_errors = smooth_l1(paddle.gather(offsets.reshape([-1, 4]), own), true_offsets, self._beta)
        return {
            "objectness": (errors * upload(labels != UNUSED)).sum() + proposals.nan_flag,
            "rpn_box": (box_errors * is_positive).sum(),
        }


def _neighbourhoods(pyramid: Sequence[Tensor], cells: np.ndarray) -> Tensor:
    """`anchor_cells`, [N, S, 4] -> the 3x3 cells around each, [N * S, C, 3, 3]

    RoIAlign with bins of exactly one cell copies them. What lies outside the map is zeroed, as a convolution pads.
    """
    levels, rows, columns, _ = cells.reshape(-1, 4).T
    boxes = (np.stack([columns, rows] * 2, axis=1) + np.array([-1, -1, 2, 2])) * np.array(STRIDES)[levels, None]
    around = np.stack([rows, columns], axis=1)[:, :, None] + np.arange(-1, 2)
    inside = (around >= 0) & (around < np.array([layout.sides(level) for level in pyramid])[levels, :, None])
    patches = ops.to_channels_first(pool_known(pyramid, np.split(boxes, len(cells)), 3, levels))
    return patches * upload(inside[:, None, 0, :, None] & inside[:, None, 1, None, :])
