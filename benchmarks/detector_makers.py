"""For `detector_parity.py`: one training step and one inference in PaddleDetection's or torchvision's own code.

It imports nothing of `zoo`, so that it runs in an environment that has those libraries.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.relatives_makers import concat_with_scalars, random_values

Arrays = dict[str, np.ndarray]
# So that each stage of a cascade moves its boxes, and that scores neither tie nor reach 1.
_GAINS = {"bbox_delta": 10.0, "retina_reg": 0.1, "bbox_reg": 0.1, "retina_cls": 0.3, "cls_logits": 0.3}
_CASCADE_LOSSES = {
    "objectness": "loss_rpn_cls",
    "rpn_box": "loss_rpn_reg",
    **{f"class_{stage + 1}": f"loss_bbox_cls_stage{stage}" for stage in range(3)},
    **{f"box_{stage + 1}": f"loss_bbox_reg_stage{stage}" for stage in range(3)},
    "mask": "loss_mask",
}
_RETINANET_LOSSES = {"class": "loss_cls", "box": "loss_reg"}


@dataclass(frozen=True)
class Size:
    depth: int = 50
    channels: int = 256
    hidden: int = 1024
    num_classes: int = 80
    image: tuple[int, int] = (416, 544)  # odd at stride 32, where torchvision's last strides are not 64 and 128
    proposals: int = 1000  # twice as many in training
    regions: int = 512
    detections: int = 100


SIZES = {"full": Size(), "tiny": Size(18, 16, 32, 5, (96, 160), 30, 32, 10)}


def example(size: Size, num_images: int) -> Arrays:
    """Normalised `images`, each with the `true_boxes` and `true_labels` of six objects."""
    rng = np.random.default_rng(1)
    extent = np.array(size.image[::-1])
    sides = np.geomspace(30, 0.8 * extent, 6) * rng.uniform(0.8, 1.2, (num_images, 6, 2))
    corners = rng.random(sides.shape) * (extent - sides)
    return {
        "images": rng.standard_normal((num_images, 3, *size.image), np.float32),
        "true_boxes": np.concatenate([corners, corners + sides], axis=2).astype(np.float32),
        "true_labels": rng.integers(size.num_classes, size=(num_images, 6)),
    }


def random_weights(shapes: Mapping[str, Any], inputs_first: bool) -> Arrays:
    rng = np.random.default_rng(0)
    weights = {}
    for name, shape in sorted(shapes.items()):
        gain = next((gain for part, gain in _GAINS.items() if part in name and len(shape) > 1), 1.0)
        weights[name] = (gain * random_values(name, tuple(shape), inputs_first, rng)).astype(np.float32)
    return weights


def _cascade(size: Size, masks: bool) -> Any:
    """With the settings of its cascade_mask_rcnn_r50_fpn.yml, but taking the first candidates and no random ones."""
    from ppdet import modeling
    from ppdet.modeling.heads.roi_extractor import RoIAlign
    from ppdet.modeling.layers import MultiClassNMS, RCNNBox
    from ppdet.modeling.proposal_generator.target_layer import BBoxAssigner, MaskAssigner

    def extractor(side: int) -> RoIAlign:
        return RoIAlign(side, [1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64], sampling_ratio=0, aligned=True)

    def proposals(count: int) -> dict[str, Any]:
        return {"min_size": 0.0, "nms_thresh": 0.7, "pre_nms_top_n": count, "post_nms_top_n": count}

    classes = size.num_classes
    backbone = modeling.ResNet(size.depth)
    anchors = {"anchor_sizes": [[32], [64], [128], [256], [512]], "strides": [4, 8, 16, 32, 64]}
    training = {**proposals(2 * size.proposals), "topk_after_collect": True}
    rpn = modeling.RPNHead(anchors, {"use_random": False}, training, proposals(size.proposals), size.channels)
    assigner = BBoxAssigner(size.regions, use_random=False, num_classes=classes)
    stages = modeling.CascadeTwoFCHead(size.channels, size.hidden)
    heads = modeling.CascadeHead(stages, size.hidden, extractor(7), assigner, classes)
    nms = MultiClassNMS(0.05, -1, size.detections, 0.5)
    selection = modeling.BBoxPostProcess(classes, RCNNBox([30.0, 30.0, 15.0, 15.0], num_classes=classes), nms)
    neck = modeling.FPN([shape.channels for shape in backbone.out_shape], size.channels)
    if not masks:
        return modeling.CascadeRCNN(backbone, rpn, heads, selection, neck)
    layers = modeling.MaskFeat(size.channels, size.channels, 4)
    mask_head = modeling.MaskHead(layers, extractor(14), MaskAssigner(classes, 28), classes)
    return modeling.CascadeRCNN(backbone, rpn, heads, selection, neck, mask_head, modeling.MaskPostProcess())


def _retinanet(size: Size) -> Any:
    """With the settings of its retinanet_r50_fpn.yml."""
    from ppdet import modeling
    from ppdet.modeling.heads.retina_head import RetinaFeat
    from ppdet.modeling.proposal_generator.anchor_generator import RetinaAnchorGenerator

    backbone = modeling.ResNet(size.depth, return_idx=[1, 2, 3])
    widths = [shape.channels for shape in backbone.out_shape]
    neck = modeling.FPN(widths, size.channels, [1 / 8, 1 / 16, 1 / 32], True, 2, use_c5=False)
    towers = RetinaFeat(size.channels, size.channels, 4, norm_type=None)
    losses = (modeling.FocalLoss(), modeling.SmoothL1Loss(beta=0.0))
    head = modeling.RetinaHead(
        size.num_classes, towers, RetinaAnchorGenerator(), modeling.MaxIoUAssigner(0.5, 0.4), *losses
    )
    return modeling.RetinaNet(backbone, neck, head)


def _paddledet_inputs(arrays: Arrays) -> dict[str, Any]:
    """Each mask fills the image, since their targets are rasterised polygons and ours are shares of a bin."""
    import paddle

    count, _, height, width = arrays["images"].shape
    everything = np.float32([[-width, -height], [2 * width, -height], [2 * width, 2 * height], [-width, 2 * height]])
    per_object = {
        "gt_bbox": arrays["true_boxes"],
        "gt_class": arrays["true_labels"][..., None].astype(np.int32),
        "is_crowd": np.zeros((*arrays["true_labels"].shape, 1), np.int32),
        "gt_poly": np.tile(everything.ravel(), (*arrays["true_labels"].shape, 1, 1)),
    }
    return {
        "image": paddle.to_tensor(arrays["images"]),
        "im_shape": paddle.to_tensor([[height, width]] * count, "float32"),
        "scale_factor": paddle.ones([count, 2]),
        **{key: [paddle.to_tensor(np.array(one)) for one in values] for key, values in per_object.items()},
    }


@contextmanager
def _paddledet_patched() -> Iterator[None]:
    """Lets its R-CNN run on Paddle 2.6, and rounds its IoUs down.

    Anchors that hold an object whole all tie as its best. We take them all, and it takes those that float32 favours.
    """
    from ppdet.modeling.proposal_generator import target

    overlaps = target.bbox_overlaps
    with (
        concat_with_scalars(),
        mock.patch.object(target, "bbox_overlaps", lambda *boxes: (overlaps(*boxes) * 1e5).floor() / 1e5),
    ):
        yield


def _paddledet(build: Callable[[Size], Any], num_images: int, size: Size, folder: Path) -> Arrays:
    import paddle

    model = build(size)
    weights = random_weights({name: tensor.shape for name, tensor in model.state_dict().items()}, True)
    model.set_state_dict(weights)
    paddle.save(model.state_dict(), str(folder / "weights.pdparams"))
    inputs = _paddledet_inputs(example(size, num_images))
    is_cascade = hasattr(model, "rpn_head")
    found = {}
    with _paddledet_patched() if is_cascade else nullcontext():
        losses = model(inputs)
        losses["loss"].backward()
        if is_cascade:  # its RetinaNet neither clips its boxes nor picks its candidates as ours and torchvision's do
            model.eval()
            if model.with_mask:
                model.mask_head.register_forward_post_hook(lambda *call: found.update(masks=call[2].numpy()))
            rows = model(inputs)["bbox"].numpy()
            found |= {"labels": rows[:, 0], "scores": rows[:, 1], "boxes": rows[:, 2:]}
    gradients = {name: one.grad.numpy() for name, one in model.named_parameters() if one.grad is not None}
    paddle.save({name: 0 * array for name, array in weights.items()} | gradients, str(folder / "gradients.pdparams"))
    names = _CASCADE_LOSSES if is_cascade else _RETINANET_LOSSES
    return found | {f"loss {ours}": losses[theirs].numpy().sum() for ours, theirs in names.items() if theirs in losses}


def torchvision_retinanet(is_v2: bool, size: Size) -> Any:
    """As its two functions build them, at any size. The second gets frozen norms and the first one's box loss."""
    import torch
    from torchvision.models.detection import backbone_utils, retinanet
    from torchvision.ops.feature_pyramid_network import LastLevelP6P7

    body = backbone_utils.resnet_fpn_backbone(backbone_name=f"resnet{size.depth}", weights=None).body
    widths = [(64 if size.depth < 50 else 256) << stage for stage in (1, 2, 3)]
    extra = LastLevelP6P7(widths[-1] if is_v2 else size.channels, size.channels)
    stages = {"layer2": "0", "layer3": "1", "layer4": "2"}
    backbone = backbone_utils.BackboneWithFPN(body, stages, widths, size.channels, extra)
    norm = partial(torch.nn.GroupNorm, size.channels // 8) if is_v2 else None
    head = retinanet.RetinaNetHead(size.channels, 9, size.num_classes, norm)
    unchanged = {"min_size": min(size.image), "image_mean": [0.0] * 3, "image_std": [1.0] * 3}
    return retinanet.RetinaNet(backbone, size.num_classes, head=head, detections_per_img=size.detections, **unchanged)


def _torchvision(is_v2: bool, size: Size, folder: Path) -> Arrays:
    """In float64, and of one image, since it divides each image's losses by that image's positives."""
    import torch

    model = torchvision_retinanet(is_v2, size)
    weights = random_weights({name: tensor.shape for name, tensor in model.state_dict().items()}, False)
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    torch.save(model.state_dict(), folder / "weights.pth")
    image, boxes, labels = (torch.from_numpy(array[0]) for array in example(size, 1).values())
    losses = model.double()([image.double()], [{"boxes": boxes.double(), "labels": labels}])
    sum(losses.values()).backward()
    gradients = {name: one.grad.float() for name, one in model.named_parameters() if one.grad is not None}
    zeros = {name: torch.zeros(array.shape) for name, array in weights.items()}
    torch.save(zeros | gradients, folder / "gradients.pth")
    with torch.no_grad():
        (found,) = model.eval()([image.double()])
    terms = {"loss class": losses["classification"], "loss box": losses["bbox_regression"]}
    return {name: tensor.detach().numpy() for name, tensor in (found | terms).items()}


NUM_IMAGES = {"PaddleDetection RetinaNet": 2}  # the others take one
MAKERS: dict[str, Callable[[Size, Path], Arrays]] = {
    "PaddleDetection Cascade R-CNN": partial(_paddledet, partial(_cascade, masks=False), 1),
    "PaddleDetection Cascade Mask R-CNN": partial(_paddledet, partial(_cascade, masks=True), 1),
    "PaddleDetection RetinaNet": partial(_paddledet, _retinanet, NUM_IMAGES["PaddleDetection RetinaNet"]),
    "torchvision RetinaNet": partial(_torchvision, False),
    "torchvision RetinaNet v2": partial(_torchvision, True),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MAKERS)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    np.savez(args.folder / "outputs.npz", **MAKERS[args.name](SIZES[args.size], args.folder))
