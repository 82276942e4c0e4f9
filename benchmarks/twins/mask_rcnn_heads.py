"""The heads of torchvision's Mask R-CNN, run with only the arithmetic that ours does.

torchvision's own `forward` runs the RPN head's backward pass over the whole pyramid, though only the sampled anchors
have a gradient, and computes every class's mask for each region.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision import ops
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss, project_masks_on_boxes
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead, concat_box_prediction_layers

from readers.dataset import Batch
from readers.detection.anchors import STRIDES, UNUSED
from zoo.cv.detection.config import DetectConfig

Features = dict[str, Tensor]
Size = tuple[int, int]
Targets = list[dict[str, Tensor]]


def sampled_anchors(batch: Batch) -> list[dict[str, np.ndarray]]:
    """The reader's anchors, by level of the pyramid."""
    levels, rows, columns, ratios = np.moveaxis(batch["anchor_cells"].astype(np.int64), -1, 0)
    arrays = {
        "images": np.indices(levels.shape)[0],
        "rows": rows,
        "columns": columns,
        "ratios": ratios,
        "labels": batch["anchor_labels"],
        "offsets": batch["anchor_offsets"],
    }
    return [{name: array[levels == level] for name, array in arrays.items()} for level in range(len(STRIDES))]


@torch.no_grad()
def propose(rpn: RegionProposalNetwork, images: ImageList, features: Features) -> list[Tensor]:
    maps = list(features.values())
    logits, offsets = rpn.head(maps)
    anchors = rpn.anchor_generator(images, maps)
    counts = [level[0].numel() for level in logits]
    logits, offsets = concat_box_prediction_layers(logits, offsets)
    anchors = [own.float() for own in anchors]
    boxes = rpn.box_coder.decode(offsets.float(), anchors).view(len(anchors), -1, 4)
    return rpn.filter_proposals(boxes, logits.float(), images.image_sizes, counts)[0]


def _neighbourhoods(level: Tensor, anchors: dict[str, Tensor]) -> Tensor:
    """The 3x3 cells around each anchor, [S, 3, 3, C], with zeros outside the map."""
    height, width = level.shape[2:]
    around = torch.arange(-1, 2, device=level.device)
    rows = anchors["rows"][:, None, None] + around[:, None]
    columns = anchors["columns"][:, None, None] + around
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    images = anchors["images"][:, None, None]
    return level.permute(0, 2, 3, 1)[images, rows.clamp(0, height - 1), columns.clamp(0, width - 1)] * inside[..., None]


def rpn_loss(head: RPNHead, maps: list[Tensor], anchors: list[dict[str, Tensor]], beta: float) -> Tensor:
    """Summed over the sampled anchors, at whose cells alone the head is run again."""
    patches = torch.cat([_neighbourhoods(*pair) for pair in zip(maps, anchors, strict=True) if len(pair[1]["rows"])])
    ratios, labels, targets = (torch.cat([own[name] for own in anchors]) for name in ("ratios", "labels", "offsets"))
    conv = head.conv[0][0]
    hidden = F.linear(patches.flatten(1), conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias).relu()
    logits, offsets = (F.linear(hidden, one.weight.flatten(1), one.bias) for one in (head.cls_logits, head.bbox_pred))
    own = (torch.arange(len(ratios), device=ratios.device), ratios)
    is_positive = (labels == 1).float()
    errors = F.binary_cross_entropy_with_logits(logits[own].float(), is_positive, reduction="none")
    box_errors = F.smooth_l1_loss(offsets.unflatten(1, (-1, 4))[own].float(), targets, reduction="none", beta=beta)
    return (errors * (labels != UNUSED)).sum() + (box_errors.sum(1) * is_positive).sum()


def _box_outputs(heads: RoIHeads, features: Features, boxes: list[Tensor], sizes: list[Size]) -> tuple[Tensor, Tensor]:
    """Logits with the background first, and offsets without the background's."""
    x = heads.box_head(heads.box_roi_pool(features, boxes, sizes))
    layer = heads.box_predictor.bbox_pred
    return heads.box_predictor.cls_score(x).float(), F.linear(x, layer.weight[4:], layer.bias[4:]).float()


def _mask_logits(heads: RoIHeads, features: Features, boxes: list[Tensor], sizes: list[Size], labels: Tensor) -> Tensor:
    """Of each region's own class, [R, 28, 28]."""
    predictor = heads.mask_predictor
    x = predictor.relu(predictor.conv5_mask(heads.mask_head(heads.mask_roi_pool(features, boxes, sizes))))
    layer = predictor.mask_fcn_logits
    weights = layer.weight.flatten(1)[labels]
    if x.is_contiguous():
        logits = torch.bmm(weights[:, None], x.flatten(2))
    else:  # so that the gradient is channels-last too
        logits = torch.bmm(x.permute(0, 2, 3, 1).flatten(1, 2), weights[:, :, None])
    return logits.view(len(x), *x.shape[2:]).float() + layer.bias[labels, None, None]


def roi_loss(
    heads: RoIHeads, features: Features, proposals: list[Tensor], sizes: list[Size], targets: Targets
) -> Tensor:
    regions, matches, labels, true_offsets = heads.select_training_samples(proposals, targets)
    logits, offsets = _box_outputs(heads, features, regions, sizes)
    total = sum(fastrcnn_loss(logits, F.pad(offsets, (4, 0)), labels, true_offsets))
    return total + mask_loss(heads, features, regions, matches, labels, sizes, targets)


def mask_loss(
    heads: RoIHeads,
    features: Features,
    regions: list[Tensor],
    matches: list[Tensor],
    labels: list[Tensor],
    sizes: list[Size],
    targets: Targets,
) -> Tensor | float:
    if not heads.has_mask():
        return 0.0
    positives = [torch.where(own > 0)[0] for own in labels]
    regions, matches, labels = (
        [own[rows] for own, rows in zip(column, positives, strict=True)] for column in (regions, matches, labels)
    )
    logits = _mask_logits(heads, features, regions, sizes, torch.cat(labels))
    parts = zip(targets, regions, matches, strict=True)
    masks = [project_masks_on_boxes(target["masks"], boxes, found, logits.shape[-1]) for target, boxes, found in parts]
    return F.binary_cross_entropy_with_logits(logits, torch.cat(masks))


def detect(heads: RoIHeads, features: Features, proposals: Tensor, size: Size, config: DetectConfig) -> list[Tensor]:
    """One image's boxes, labels, scores and masks."""
    logits, offsets = _box_outputs(heads, features, [proposals], [size])
    num_classes = logits.shape[1] - 1
    scores, pairs = best_pairs(logits.softmax(1)[:, 1:], config)
    boxes = heads.box_coder.decode_single(offsets.view(-1, 4)[pairs], proposals[pairs // num_classes])
    return after_nms(heads, features, ops.clip_boxes_to_image(boxes, size), pairs % num_classes, scores, size, config)


def best_pairs(scores: Tensor, config: DetectConfig) -> tuple[Tensor, Tensor]:
    """The best of all scores, and their places. As in ours, the first stays however low it is."""
    count = min(max(config.max_candidates, config.max_detections), int((scores > config.min_score).sum()))
    return scores.flatten().topk(max(count, 1))


def after_nms(
    heads: RoIHeads, features: Features, boxes: Tensor, labels: Tensor, scores: Tensor, size: Size, config: DetectConfig
) -> list[Tensor]:
    kept = ops.batched_nms(boxes, scores, labels, config.nms_iou)[: config.max_detections]
    found = [boxes[kept], labels[kept], scores[kept]]
    if heads.has_mask():
        found.append(_mask_logits(heads, features, found[:1], [size], labels[kept] + 1).sigmoid())
    return found
