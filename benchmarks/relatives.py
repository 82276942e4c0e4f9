"""Checkpoint compatibility: each upstream library saves random weights, and we load them and compare the outputs.

    python -m benchmarks.relatives [--python INTERPRETER] [--only TEXT] [--keep-names]

The interpreter needs paddleclas, paddleseg and paddledet on Paddle 2.6, or torchvision, timm and transformers. A
difference is relative to the largest output. Exits with status 1 above 1e-4.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import zoo
from readers.weights import WeightFile
from zoo.config import load_config, override, set_keys
from zoo.families import task_type
from zoo.pretrained.metadata import Metadata
from zoo.pretrained.settings import settings_from
from zoo.pretrained.source import find_source
from zoo.runtime.console import Console

TOLERANCE = 1e-4
NAMES = Path(__file__).parents[1] / "tests" / "pretrained" / "relatives.json.gz"
CTCN = "the original C-TCN"  # its code needs Paddle 1.8, and is in no package
_DEEPLAB = "deeplabv3p_resnet50"
_OS_16 = ("model.output_stride=16", "model.multi_grid=[1,1,1]")
_ANY = ("resnet50", "model.name=backbone")
# Our config and its overrides. All else must come with the weights.
OURS = {
    "PaddleClas VGG11": ("vgg11",),
    "PaddleClas VGG16": ("vgg16",),
    "PaddleClas ResNet18": ("resnet18",),
    "PaddleClas ResNet34_vd": ("resnet18", "model.depth=34"),
    "PaddleClas ResNet50": ("resnet50",),
    "PaddleClas ResNet50_vd": ("resnet50_vd",),
    "PaddleClas ResNet101": ("resnet101",),
    "PaddleClas SE_ResNeXt50_32x4d": ("se_resnext50",),
    "PaddleClas SE_ResNeXt101_32x4d": ("se_resnext101",),
    "PaddleClas MobileNetV1": ("mobilenet_v1",),
    "PaddleClas MobileNetV1_x0_75": ("mobilenet_v1", "model.backbone_width=0.75"),
    "PaddleClas ResNeXt50_64x4d": (*_ANY, "model.backbone=resnext50_64x4d"),
    "PaddleClas ResNeXt50_vd_32x4d": (*_ANY, "model.backbone=resnext50_vd_32x4d"),
    "PaddleClas ResNeXt101_32x8d_wsl": (*_ANY, "model.backbone=resnext101_32x8d"),
    "PaddleSeg DeepLabV3P ResNet50_vd": (_DEEPLAB,),
    "PaddleSeg DeepLabV3P ResNet18_vd": (_DEEPLAB, "model.backbone=resnet18_vd", *_OS_16),
    "PaddleSeg ResNet101_vd": ("deeplabv3p_resnet101", *_OS_16),
    "PaddleSeg Xception65_deeplab": ("deeplabv3p", "model.norm=batch"),
    "PaddleDetection MaskRCNN R50": ("mask_rcnn",),
    "PaddleDetection MaskRCNN R101-vd": ("mask_rcnn", "model.backbone=resnet101_vd"),
    "PaddleDetection MaskRCNN X101-vd": ("mask_rcnn_x101",),
    "PaddleDetection FasterRCNN X50": ("faster_rcnn", "model.backbone=resnext50_32x4d"),
    "PaddleDetection MobileNet": ("faster_rcnn", "model.backbone=mobilenet_v1"),
    "PaddleDetection FasterRCNN R34": ("faster_rcnn", "model.backbone=resnet34"),
    "paddle.vision resnet18": ("resnet18",),
    "paddle.vision resnet50": ("resnet50",),
    "paddle.vision vgg16": ("vgg16",),
    "paddle.vision vgg11 with batch_norm": ("vgg11_bn",),
    "paddle.vision mobilenet_v1": ("mobilenet_v1",),
    "paddle.vision resnext50_32x4d": (*_ANY, "model.backbone=resnext50_32x4d"),
    "torchvision resnext50_32x4d": (*_ANY, "model.backbone=resnext50_32x4d"),
    "torchvision resnet50": ("resnet50",),
    "torchvision vgg16_bn": ("vgg16_bn",),
    "torchvision maskrcnn_resnet50_fpn": ("mask_rcnn",),
    "torchvision fasterrcnn_resnet50_fpn": ("faster_rcnn",),
    "timm resnet18": ("resnet18",),
    "timm resnet50d": ("resnet50_vd",),
    "timm seresnext50_32x4d": ("se_resnext50",),
    "timm vgg11": ("vgg11",),
    "timm resnext50d_32x4d": (*_ANY, "model.backbone=resnext50_vd_32x4d"),
    "timm mobilenetv1_100": ("mobilenet_v1",),
    "timm mobilenetv1_100h": ("mobilenet_v1", "model.backbone=mobilenet_v1h"),
    "timm mobilenetv1_125": ("mobilenet_v1", "model.backbone_width=1.25"),
    "transformers ResNet-50": ("resnet50",),
    "transformers ResNet-18": ("resnet18",),
}


def _relative(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def detection_difference(ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> float:
    """Each of their detections is paired with our nearest of its class, since near ties may be ranked either way."""
    apart = np.abs(theirs["boxes"][:, None] - ours["boxes"]).max(axis=2) + 1e6 * (
        theirs["labels"][:, None] != ours["labels"]
    )
    rows = apart.argmin(axis=1)
    if len(set(rows)) != len(rows) or len(rows) != len(ours["boxes"]):
        return np.inf
    return max(_relative(ours[name][rows], theirs[name]) for name in ("boxes", "scores", "masks") if name in theirs)


def difference(name: str, weights: Path, theirs: dict[str, np.ndarray]) -> float:
    import paddle

    config, *overrides = OURS[name]
    model = zoo.create_model(config, weights, overrides=overrides, quiet=True)
    images = paddle.to_tensor(theirs["images"])
    with paddle.no_grad():
        if "features" in theirs:
            return _relative(model.backbone.stages(images)[-1].numpy(), theirs["features"])
        if "logits" in theirs:
            return _relative(model(images).numpy(), theirs["logits"])
        return detection_difference({key: tensor.numpy() for key, tensor in model(images).items()}, theirs)


def recorded() -> dict[str, dict[str, list[Any]]]:
    """For each file, each tensor's shape and our name for it."""
    return json.loads(gzip.decompress(NAMES.read_bytes()))


def our_names(name: str, shapes: dict[str, tuple[int, ...]]) -> dict[str, str | None]:
    """Where each tensor of a file goes, or None if it is not used. It checks that the model's tensors all fit."""
    import paddle

    from zoo.pretrained.loading import translate
    from zoo.runs.weights import mismatches, named_tensors

    recipe, *overrides = ("ctcn",) if name == CTCN else OURS[name]
    arrays = {key: np.broadcast_to(np.float32(1), shape) for key, shape in shapes.items()}
    source = mock.Mock(read=lambda: WeightFile(arrays), metadata=Metadata())
    config = load_config(recipe, overrides)
    config = override(config, settings_from(source, config, set_keys(recipe, overrides), lambda _: None, False))
    if name.startswith("torchvision") and config.task == "detection":
        config = override(config, {"model.num_classes": 90})
    kind = task_type(config.task)
    task = kind(config, kind.reference_description(config))
    with paddle.LazyGuard():
        model = task.architecture.build_model()
    translated = translate(task, model, source)
    plan = translated.plan
    wanted = {key: tensor for key, tensor in named_tensors(model).items() if not key.startswith(plan.new)}
    assert mismatches(wanted, translated.arrays) is None, mismatches(wanted, translated.arrays)
    return {key: None if key.startswith(plan.unused) else plan.rename.get(key, key) for key in shapes}


def keep_names(name: str, shapes: dict[str, tuple[int, ...]]) -> None:
    ours = our_names(name, shapes)
    kept = recorded() | {name: {key: [shape, ours[key]] for key, shape in shapes.items()}}
    NAMES.write_bytes(gzip.compress(json.dumps(kept, sort_keys=True).encode(), mtime=0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--python", default=sys.executable, help="the Python interpreter that has the upstream libraries"
    )
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="only the models whose names contain a TEXT"
    )
    parser.add_argument("--keep-names", action="store_true", help="store the tensors' names and shapes for the tests")
    args = parser.parse_args()
    zoo.prepare("cpu")
    print("| Checkpoint | Config | Largest difference |\n|---|---|--:|")
    differences = []
    for name in (name for name in OURS if any(text in name for text in args.only)):
        with tempfile.TemporaryDirectory() as folder:
            command = [args.python, str(Path(__file__).with_name("relatives_makers.py")), name, folder]
            made = subprocess.run(command, capture_output=True, text=True, check=False)
            if made.returncode:
                sys.exit(made.stderr)
            (weights,) = Path(folder).glob("weights*")
            differences.append(difference(name, weights, dict(np.load(Path(folder, "outputs.npz")))))
            if args.keep_names and differences[-1] <= TOLERANCE:
                arrays = find_source(str(weights), Console(quiet=True)).read().arrays
                keep_names(name, {key: array.shape for key, array in arrays.items()})
        print(f"| {name} | `{' '.join(OURS[name])}` | {differences[-1]:.1e} |", flush=True)
    return int(not np.max(differences) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
