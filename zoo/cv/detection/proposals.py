"""From the proposal network's maps to the boxes that the heads look at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor

from readers.detection.anchors import STRIDES, Anchors
from zoo.cv.detection.rcnn import ProposalHead

MIN_PROPOSAL_SIDE = 1.0  # Paddle's kernel allows no less


def best(scores: Tensor, count: int, floor: float, *columns: Tensor) -> list[Tensor]:
    """The `count` highest scores, and the same rows of each column.

    A static graph always gives `count` rows, filled up with zeros that score `floor`. Eager mode spares the rows
    that do not exceed `floor`, save one.
    """
    if paddle.in_dynamic_mode():
        count = max(1, min(count, int((scores > floor).sum().item())))
    else:
        scores = paddle.concat([scores, paddle.full([count], floor, scores.dtype)])
        columns = tuple(paddle.concat([c, paddle.zeros([count, *c.shape[1:]], c.dtype)]) for c in columns)
    scores, rows = paddle.topk(scores, count)
    return [scores, *(paddle.gather(column, rows) for column in columns)]


@dataclass(frozen=True)
class _Level:
    logits: Tensor  # [N, ratios, H, W]
    offsets: Tensor  # [N, ratios * 4, H, W]
    anchors: Tensor  # [H, W, ratios, 4]


class Proposer:
    """Runs the proposal network over a pyramid, without gradients.

    `witness` is zero, or NaN if one of its outputs was not finite. Those would vanish in NMS, so add it to a result.
    """

    def __init__(self, head: ProposalHead, pyramid: Sequence[Tensor], anchors: Anchors) -> None:
        self._levels = []
        self.witness = paddle.zeros([])
        for features, stride, shapes in zip(pyramid, STRIDES, anchors.shapes, strict=True):
            with paddle.no_grad():
                logits, offsets = head(features)
            logits.stop_gradient = offsets.stop_gradient = True
            self.witness = self.witness + 0 * (logits.mean() + offsets.mean())
            logits = paddle.where(paddle.isfinite(logits), logits, paddle.zeros_like(logits))  # NaN cannot be sorted
            self._levels.append(_Level(logits, offsets, _grid(logits, stride, shapes)))

    def propose(self, image: int, sizes: Tensor, per_level: int, count: int, nms_iou: float) -> Tensor:
        """One image's best boxes, [P, 4], clipped to its row of `sizes`. Empty boxes among them are filling."""
        found = [
            paddle.vision.ops.generate_proposals(
                level.logits[image : image + 1],
                level.offsets[image : image + 1],
                sizes[image : image + 1],
                level.anchors,
                paddle.ones_like(level.anchors),
                per_level,
                count,
                nms_iou,
                MIN_PROPOSAL_SIDE,
                return_rois_num=True,
            )
            for level in self._levels
        ]
        boxes, scores = (paddle.concat([level[part] for level in found]) for part in (0, 1))
        lowest = float(np.finfo(np.float32).min)
        scores = paddle.where(boxes[:, 2] > boxes[:, 0], scores[:, 0], paddle.full_like(scores[:, 0], lowest))
        return best(scores, count, lowest, boxes)[1]


def _grid(logits: Tensor, stride: int, shapes: np.ndarray) -> Tensor:
    """Counted along the map itself, whose size an export does not know."""
    rows, columns = (paddle.ones_like(line).cumsum(0) - 1 for line in (logits[0, 0, :, 0], logits[0, 0, 0]))
    step = paddle.assign(np.array([stride, 0, stride, 0], np.float32))
    across = columns.reshape([1, -1, 1, 1]) * step + paddle.assign(shapes.astype(np.float32))
    return across + rows.reshape([-1, 1, 1, 1]) * (stride - step)
