"""torchvision's Mask R-CNN, put together with the sizes and thresholds of one of our configs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
from torchvision.models.detection import MaskRCNN, roi_heads
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign, poolers, roi_align

from readers.dataset import Batch
from readers.detection.sampling import Objects
from zoo.cv.detection.config import MaskRCNNExperiment

from . import mask_rcnn_heads as heads
from .backbones import detector_body
from .twin import Twin

_OUR_NAMES = {
    r"backbone\.body": "backbone",
    r"backbone\.fpn\.inner_blocks\.(\d)\.0": r"fpn.laterals.\1",
    r"backbone\.fpn\.layer_blocks\.(\d)\.0": r"fpn.outputs.\1",
    r"rpn\.head\.conv\.0\.0": "rpn.conv",
    r"rpn\.head\.cls_logits": "rpn.logits",
    r"rpn\.head\.bbox_pred": "rpn.offsets",
    r"roi_heads\.box_head\.(\d)\.fc6": r"box_head.\1.fc1",
    r"roi_heads\.box_head\.(\d)\.fc7": r"box_head.\1.fc2",
    r"roi_heads\.box_head\.(\d)\.cls_score": r"box_head.\1.logits",
    r"roi_heads\.box_head\.(\d)\.bbox_pred": r"box_head.\1.offsets",
    r"roi_heads\.box_head\.fc6": "box_head.fc1",
    r"roi_heads\.box_head\.fc7": "box_head.fc2",
    r"roi_heads\.box_predictor\.cls_score": "box_head.logits",
    r"roi_heads\.box_predictor\.bbox_pred": "box_head.offsets",
    r"roi_heads\.mask_head\.(\d+)\.0": r"mask_head.convs.\1",
    r"roi_heads\.mask_predictor\.conv5_mask": "mask_head.upsample",
    r"roi_heads\.mask_predictor\.mask_fcn_logits": "mask_head.logits",
}


class _UnroundedAnchors(AnchorGenerator):
    def generate_anchors(self, scales: tuple[float], aspect_ratios: tuple[float], *_: object) -> torch.Tensor:
        (size,) = scales
        roots = torch.tensor(aspect_ratios, dtype=torch.float64).sqrt()
        return torch.stack([-1 / roots, -roots, 1 / roots, roots], dim=1) * size / 2


def mask_rcnn(config: MaskRCNNExperiment, num_classes: int) -> MaskRCNN:
    """Its classes count from 1, after the background. Run it in `aligned()`."""
    model = config.model
    rpn = config.rpn
    roi = config.roi
    detect = config.detect
    width = config.model.fpn_channels
    levels = ["0", "1", "2", "3"]
    twin = MaskRCNN(
        BackboneWithFPN(*detector_body(model), width),
        min_size=config.data.image_size,
        max_size=config.data.long_side,
        image_mean=list(config.data.mean),
        image_std=list(config.data.std),
        rpn_anchor_generator=_UnroundedAnchors([(size,) for size in model.anchor_sizes], [model.anchor_ratios] * 5),
        rpn_pre_nms_top_n_train=rpn.train_per_level,
        rpn_pre_nms_top_n_test=rpn.test_per_level,
        rpn_post_nms_top_n_train=rpn.train_proposals,
        rpn_post_nms_top_n_test=rpn.test_proposals,
        rpn_nms_thresh=rpn.nms_iou,
        rpn_fg_iou_thresh=rpn.positive_iou,
        rpn_bg_iou_thresh=rpn.negative_iou,
        rpn_batch_size_per_image=rpn.anchors_per_image,
        rpn_positive_fraction=rpn.positive_share,
        box_roi_pool=MultiScaleRoIAlign(levels, 7, sampling_ratio=0),
        box_head=TwoMLPHead(width * 7 * 7, model.box_hidden),
        box_predictor=FastRCNNPredictor(model.box_hidden, num_classes + 1),
        box_score_thresh=detect.min_score,
        box_nms_thresh=detect.nms_iou,
        box_detections_per_img=detect.max_detections,
        box_fg_iou_thresh=roi.positive_iou,
        box_bg_iou_thresh=roi.positive_iou,
        box_batch_size_per_image=roi.per_image,
        box_positive_fraction=roi.positive_share,
        mask_roi_pool=MultiScaleRoIAlign(levels, 14, sampling_ratio=0),
        mask_head=MaskRCNNHeads(width, [model.mask_channels] * model.mask_convs, 1),
        mask_predictor=MaskRCNNPredictor(model.mask_channels, model.mask_channels, num_classes + 1),
    )
    twin.rpn.min_size = 1.0
    if not model.masks:
        twin.roi_heads.mask_roi_pool = twin.roi_heads.mask_head = twin.roi_heads.mask_predictor = None
    return twin


@contextmanager
def aligned() -> Iterator[None]:
    """torchvision's detectors have no setting for RoIAlign's half-pixel shift."""
    shifted = partial(roi_align, aligned=True)
    with mock.patch.object(poolers, "roi_align", shifted), mock.patch.object(roi_heads, "roi_align", shifted):
        yield


def in_our_terms(tensors: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """Weights or their gradients under our names: the background's logit goes last, and its other rows go."""
    arrays = {}
    for name, tensor in tensors.items():
        for theirs, ours in _OUR_NAMES.items():
            name = re.sub(f"^{theirs}", ours, name)
        array = tensor.detach().numpy()
        layer = name.rpartition(".")[0]
        if layer.startswith("box_head.") and layer.endswith(".logits"):
            array = np.roll(array, -1, axis=0)
        arrays[name] = array[{"box_head.offsets": 4, "mask_head.logits": 1}.get(layer, 0) :]
    return arrays


def _target(objects: Objects) -> dict[str, np.ndarray]:
    """Each object once, with its mask as a bitmap. Its repeats only add regions, as they do on our side."""
    first = np.sort(np.unique(objects.boxes, axis=0, return_index=True)[1])
    masks = np.zeros((len(first), *objects.file_size), np.uint8)
    for mask, index in zip(masks, first, strict=True):
        for column, top, bottom in objects.runs[index]:
            mask[top:bottom, column] = 1
    boxes = objects.boxes.astype(np.float32)
    return {
        "boxes": boxes[first],
        "labels": objects.labels[first] + 1,
        "masks": masks,
        "repeats": np.delete(boxes, first, 0),
    }


class Detector(Twin):
    """It takes the scaled, padded images and the matched anchors from our reader."""

    has_images = True

    def build(self) -> torch.nn.Module:
        config = self.config.model
        model = mask_rcnn(self.config, len(self.task.description.classes))
        predictors = {"box_predictor.cls_score": 0.01, "box_predictor.bbox_pred": 0.001}
        for name, std in (predictors | ({"mask_predictor.mask_fcn_logits": 0.001} if config.masks else {})).items():
            torch.nn.init.normal_(model.roi_heads.get_submodule(name).weight, std=std)
        return model

    def context(self) -> AbstractContextManager[None]:
        return aligned()

    def compiled_methods(self, model: MaskRCNN) -> list[tuple[object, str]]:
        """NMS and sampling depend on values, so only the layers between them are compiled."""
        layers = (model.backbone, model.rpn.head, model.roi_heads.box_head, model.roi_heads.mask_head)
        return [(layer, "forward") for layer in layers if layer is not None]

    def prepare(self, batch: Batch) -> dict[str, Any]:
        sizes = [(int(height), int(width)) for height, width in batch["size"]]
        prepared = {"image": batch["image"], "sizes": sizes, "targets": list(map(_target, batch.get("objects", ())))}
        if "anchor_cells" in batch:
            prepared["anchors"] = heads.sampled_anchors(batch)
        return prepared

    def loss(self, model: MaskRCNN, batch: Any, weights: Mapping[str, float], carry: dict[str, Any]) -> torch.Tensor:
        images = ImageList(self.images(batch["image"]), batch["sizes"])
        targets = [{name: self.tensor(array) for name, array in target.items()} for target in batch["targets"]]
        anchors = [{name: self.tensor(array) for name, array in level.items()} for level in batch["anchors"]]
        features = model.backbone(images.tensors)
        proposals = heads.propose(model.rpn, images, features)
        proposals = [torch.cat([boxes, target["repeats"]]) for boxes, target in zip(proposals, targets, strict=True)]
        rpn_loss = heads.rpn_loss(model.rpn.head, list(features.values()), anchors, self.config.loss.smooth_l1_beta)
        roi_loss = self.roi_loss(model.roi_heads, features, proposals, images.image_sizes, targets)
        return (rpn_loss + roi_loss * len(targets) * self.config.rpn.anchors_per_image) / weights["objectness"]

    def roi_loss(self, *arguments: Any) -> torch.Tensor:
        """A mean over the images."""
        return heads.roi_loss(*arguments)

    def infer(self, model: MaskRCNN, batch: Any) -> list[torch.Tensor]:
        images = ImageList(self.images(batch["image"]), batch["sizes"])
        features = model.backbone(images.tensors)
        (proposals,) = heads.propose(model.rpn, images, features)
        return self.detect(model.roi_heads, features, proposals, images.image_sizes[0])

    def detect(self, *arguments: Any) -> list[torch.Tensor]:
        return heads.detect(*arguments, self.config.detect)
