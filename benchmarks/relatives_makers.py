"""For `relatives.py`: each upstream library saves random weights, with an input and its outputs.

It imports nothing of ours, so that it runs in an environment that has those libraries.
"""

import argparse
import importlib
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

Arrays = dict[str, np.ndarray]
_LAST_NORM = re.compile(r"conv2\.(bn|_batch_norm)\.|branch2[bc]\.|bn[23]\.|layer\.2\.|_conv3\._bn2")
_WIDE_LOGITS = re.compile(r"bbox_score|cls_score")
_OFFSETS = re.compile(r"rois_delta|bbox_pred|bbox_delta")


def random_values(
    name: str, shape: tuple[int, ...], inputs_first: bool, rng: np.random.Generator, is_plain: bool = False
) -> np.ndarray:
    """Random weights, scaled so that activations do not vanish in a deep network and boxes stay in the image.

    A network that `is_plain` has no shortcuts to carry the signal, so each layer must.
    """
    if name.endswith(("_variance", "running_var")):
        return rng.uniform(0.6, 1.4, shape)
    if len(shape) == 1:
        scale = 1.35 if is_plain else 0.3 if _LAST_NORM.search(name) else 1.0
        return scale * rng.uniform(0.6, 1.2, shape) if name.endswith("weight") else rng.normal(0, 0.1, shape)
    fan_in = shape[0] if inputs_first and len(shape) == 2 else np.prod(shape[1:])
    gain = 0.02 if _OFFSETS.search(name) else 0.5 if _WIDE_LOGITS.search(name) else 1.2
    return rng.standard_normal(shape, np.float32) * gain * float(fan_in) ** -0.5


def _saved_by_paddle(model: Any, stem: Path, rng: np.random.Generator, is_plain: bool = False) -> Any:
    import paddle

    for name, tensor in model.state_dict().items():
        tensor.set_value(random_values(name, tuple(tensor.shape), True, rng, is_plain).astype(np.float32))
    paddle.save(model.state_dict(), f"{stem}.pdparams")
    model.eval()
    return model


def saved_by_torch(model: Any, stem: Path | None, rng: np.random.Generator, is_plain: bool = False) -> Any:
    import torch

    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.from_numpy(random_values(name, tuple(tensor.shape), False, rng, is_plain)))
    if stem is not None:
        torch.save(model.state_dict(), f"{stem}.pth")
    return model.eval()


def _images(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def _paddle_classifier(module: str, name: str, stem: Path, rng: np.random.Generator, **options: Any) -> Arrays:
    import paddle

    model = getattr(importlib.import_module(module), name)(**options)
    _saved_by_paddle(model, stem, rng, "mobilenet" in name.lower())
    images = _images(rng, 2, 3, 224, 224) if "vgg" in name.lower() else _images(rng, 2, 3, 97, 128)
    return {"images": images, "logits": model(paddle.to_tensor(images)).numpy()}


def _paddleseg(depth: int, stride: int, stem: Path, rng: np.random.Generator) -> Arrays:
    import paddle
    from paddleseg.models import DeepLabV3P
    from paddleseg.models.backbones.resnet_vd import ResNet_vd

    backbone = ResNet_vd(depth, stride, (1, 2, 4) if depth >= 50 else (1, 1, 1))
    rates = [1, *(rate * 16 // stride for rate in (6, 12, 18))]
    model = _saved_by_paddle(DeepLabV3P(19, backbone, (0, 3), rates), stem, rng)
    images = _images(rng, 1, 3, 321, 384)
    return {"images": images, "logits": model(paddle.to_tensor(images))[0].numpy()}


def _paddleseg_backbone(name: str, stem: Path, rng: np.random.Generator) -> Arrays:
    import paddle
    from paddleseg.models import backbones

    model = _saved_by_paddle(getattr(backbones, name)(output_stride=16), stem, rng)
    images = _images(rng, 1, 3, 97, 129)
    return {"images": images, "features": model(paddle.to_tensor(images))[-1].numpy()}


def _paddledet_mobilenet(stem: Path, rng: np.random.Generator) -> Arrays:
    """As a part of a detector, whose tensors' names start with `backbone.`"""
    import paddle
    from ppdet.modeling import MobileNet

    model = _saved_by_paddle(paddle.nn.Sequential(("backbone", MobileNet())), stem, rng, is_plain=True)
    images = _images(rng, 1, 3, 96, 128)
    return {"images": images, "features": model({"image": paddle.to_tensor(images)})[-1].numpy()}


def concat_with_scalars() -> AbstractContextManager[Any]:
    """PaddleDetection concatenates sizes, which have been 0-D tensors since Paddle 2.5."""
    import paddle

    concat = paddle.concat
    return mock.patch.object(paddle, "concat", lambda x, axis=0: concat([t if t.ndim else t[None] for t in x], axis))


def _paddledet(depth: int, variant: str, masks: bool, stem: Path, rng: np.random.Generator, **groups: int) -> Arrays:
    """With the settings of its configs/mask_rcnn/_base_/mask_rcnn_r50_fpn.yml, which its package lacks."""
    import paddle
    from ppdet import modeling
    from ppdet.modeling.heads.roi_extractor import RoIAlign
    from ppdet.modeling.layers import MultiClassNMS, RCNNBox

    def extractor(size: int) -> RoIAlign:
        return RoIAlign(size, [1 / 4, 1 / 8, 1 / 16, 1 / 32, 1 / 64], sampling_ratio=0, aligned=True)

    backbone = modeling.ResNet(depth, variant=variant, **groups)
    anchors = {"anchor_sizes": [[32], [64], [128], [256], [512]], "strides": [4, 8, 16, 32, 64]}
    proposals = {"min_size": 0.0, "nms_thresh": 0.7, "pre_nms_top_n": 1000, "post_nms_top_n": 1000}
    parts = {
        "backbone": backbone,
        "neck": modeling.FPN([shape.channels for shape in backbone.out_shape], 256),
        "rpn_head": modeling.RPNHead(anchors, test_proposal=proposals, in_channel=256),
        "bbox_head": modeling.BBoxHead(modeling.TwoFCHead(256, 1024, 7), 1024, extractor(7), None),
        "bbox_post_process": modeling.BBoxPostProcess(80, RCNNBox(), MultiClassNMS(0.05, -1, 100, 0.5)),
    }
    found = {}
    if masks:
        head = modeling.MaskHead(modeling.MaskFeat(), extractor(14), None)
        head.register_forward_post_hook(lambda layer, given, output: found.update(masks=output.numpy()))
        model = modeling.MaskRCNN(**parts, mask_head=head, mask_post_process=modeling.MaskPostProcess())
    else:
        model = modeling.FasterRCNN(**parts)
    images = _images(rng, 1, 3, 416, 544)
    inputs = {"image": images, "im_shape": np.float32([[416, 544]]), "scale_factor": np.float32([[1, 1]])}
    with concat_with_scalars():
        outputs = _saved_by_paddle(model, stem, rng)({key: paddle.to_tensor(x) for key, x in inputs.items()})
    rows = outputs["bbox"].numpy()
    return {"images": images, "labels": rows[:, 0], "scores": rows[:, 1], "boxes": rows[:, 2:], **found}


def _torch_classifier(library: str, name: str, stem: Path, rng: np.random.Generator) -> Arrays:
    import timm
    import torch
    import torchvision

    model = (timm.create_model if library == "timm" else torchvision.models.get_model)(name)
    saved_by_torch(model, stem, rng, "mobilenet" in name)
    images = _images(rng, 2, 3, 224, 224) if "vgg" in name else _images(rng, 2, 3, 97, 128)
    with torch.no_grad():
        return {"images": images, "logits": model(torch.from_numpy(images)).numpy()}


def _transformers(stem: Path, rng: np.random.Generator, **options: Any) -> Arrays:
    import torch
    from transformers import ResNetConfig, ResNetForImageClassification

    model = saved_by_torch(ResNetForImageClassification(ResNetConfig(num_labels=1000, **options)), None, rng)
    model.save_pretrained(stem, max_shard_size="30MB")
    images = _images(rng, 2, 3, 97, 128)
    with torch.no_grad():
        return {"images": images, "logits": model(torch.from_numpy(images)).logits.numpy()}


def _torchvision_detector(name: str, stem: Path, rng: np.random.Generator) -> Arrays:
    import torchvision

    model = saved_by_torch(torchvision.models.get_model(name, weights_backbone=None), stem, rng)
    images = _images(rng, 1, 3, 416, 544)  # odd at stride 32, where its anchors' last stride is not 64
    return {"images": images, **detections_of(model, images)}


def detections_of(model: Any, images: np.ndarray) -> Arrays:
    """The output of one of torchvision's detectors, without its resizing and its pasting of the masks."""
    import torch
    from torchvision.models.detection.image_list import ImageList

    with torch.no_grad():
        batch = ImageList(torch.from_numpy(images), [images.shape[2:]])
        features = model.backbone(batch.tensors)
        (found,), _ = model.roi_heads(features, model.rpn(batch, features)[0], batch.image_sizes)
    arrays = {key: value.numpy() for key, value in found.items()}
    masks = {"masks": arrays["masks"][:, 0]} if "masks" in arrays else {}
    return {**arrays, **masks, "labels": arrays["labels"] - 1}


_CLAS = "paddleclas.ppcls.arch.backbone"
_CLAS_NAMES = (
    *("VGG11", "VGG16", "ResNet18", "ResNet34_vd", "ResNet50", "ResNet50_vd", "ResNet101"),
    *("MobileNetV1", "MobileNetV1_x0_75", "ResNeXt50_64x4d", "ResNeXt50_vd_32x4d", "ResNeXt101_32x8d_wsl"),
)
_TIMM_MOBILENETS = ("mobilenetv1_100", "mobilenetv1_100h", "mobilenetv1_125")
_VISION = "paddle.vision.models"
MAKERS: dict[str, Callable[[Path, np.random.Generator], Arrays]] = {
    **{f"PaddleClas {name}": partial(_paddle_classifier, _CLAS, name) for name in _CLAS_NAMES},
    "PaddleClas SE_ResNeXt50_32x4d": partial(_paddle_classifier, _CLAS, "SE_ResNeXt50_32x4d"),
    "PaddleClas SE_ResNeXt101_32x4d": partial(_paddle_classifier, _CLAS, "SE_ResNeXt101_32x4d"),
    "PaddleSeg DeepLabV3P ResNet50_vd": partial(_paddleseg, 50, 8),
    "PaddleSeg DeepLabV3P ResNet18_vd": partial(_paddleseg, 18, 16),
    "PaddleSeg ResNet101_vd": partial(_paddleseg_backbone, "ResNet101_vd"),
    "PaddleSeg Xception65_deeplab": partial(_paddleseg_backbone, "Xception65_deeplab"),
    "PaddleDetection MaskRCNN R50": partial(_paddledet, 50, "b", True),
    "PaddleDetection MaskRCNN R101-vd": partial(_paddledet, 101, "d", True),
    "PaddleDetection MaskRCNN X101-vd": partial(_paddledet, 101, "d", True, groups=64, base_width=4),
    "PaddleDetection FasterRCNN X50": partial(_paddledet, 50, "b", False, groups=32, base_width=4),
    "PaddleDetection MobileNet": _paddledet_mobilenet,
    "PaddleDetection FasterRCNN R34": partial(_paddledet, 34, "b", False),
    **{
        f"paddle.vision {name}": partial(_paddle_classifier, _VISION, name)
        for name in ("resnet18", "resnet50", "vgg16", "mobilenet_v1", "resnext50_32x4d")
    },
    "paddle.vision vgg11 with batch_norm": partial(_paddle_classifier, _VISION, "vgg11", batch_norm=True),
    **{
        f"torchvision {name}": partial(_torch_classifier, "torchvision", name)
        for name in ("resnet50", "vgg16_bn", "resnext50_32x4d")
    },
    "torchvision maskrcnn_resnet50_fpn": partial(_torchvision_detector, "maskrcnn_resnet50_fpn"),
    "torchvision fasterrcnn_resnet50_fpn": partial(_torchvision_detector, "fasterrcnn_resnet50_fpn"),
    **{
        f"timm {name}": partial(_torch_classifier, "timm", name)
        for name in ("resnet18", "resnet50d", "seresnext50_32x4d", "vgg11", "resnext50d_32x4d", *_TIMM_MOBILENETS)
    },
    "transformers ResNet-50": _transformers,
    "transformers ResNet-18": partial(
        _transformers, layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512]
    ),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MAKERS)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    np.savez(args.folder / "outputs.npz", **MAKERS[args.name](args.folder / "weights", np.random.default_rng(0)))
