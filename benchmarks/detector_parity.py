"""Our RetinaNet and Cascade R-CNN against PaddleDetection and torchvision: detections, losses and gradients.

    python -m benchmarks.detector_parity [--python INTERPRETER] [--only TEXT] [--record]

The upstream library saves random weights, which we load like a published checkpoint. The interpreter needs paddledet
on Paddle 2.6, or torchvision. Both implementations sample the first candidates. Exits with status 1 above a tolerance.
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
from benchmarks.detector_makers import MAKERS, NUM_IMAGES, SIZES, Arrays, Size, example
from benchmarks.relatives import detection_difference
from readers.dataset import Batch
from readers.detection import sampling
from readers.weights import read_weights
from zoo.config import load_config
from zoo.cv.detection.task import Detection

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "tests" / "cv" / "detection" / "paddledetection.json.gz"
# A ReLU may fall on the other side of zero in float32, which shows in a gradient.
TOLERANCES = {"detections": 1e-4, "losses": 1e-4, "gradients": 1e-2}


def recipe(name: str, size: Size) -> tuple[str, dict[str, Any]]:
    """Our config and its overrides. All else must come with the weights."""
    overrides: dict[str, Any] = {
        "model.backbone": f"resnet{size.depth}",
        "model.fpn_channels": size.channels,
        "model.num_classes": size.num_classes,
        "detect.max_detections": size.detections,
    }
    if "RetinaNet" in name:
        return "retinanet", overrides
    overrides |= {"model.box_hidden": size.hidden, "model.mask_channels": size.channels, "roi.per_image": size.regions}
    overrides |= dict.fromkeys(("rpn.test_per_level", "rpn.test_proposals"), size.proposals)
    overrides |= dict.fromkeys(("rpn.train_per_level", "rpn.train_proposals"), 2 * size.proposals)
    return "cascade_mask_rcnn" if "Mask" in name else "cascade_rcnn", overrides


def _targets(task: Detection, arrays: Arrays) -> Batch:
    height, width = arrays["images"].shape[2:]
    everything = np.array([(column, 0, height) for column in range(width)], np.int32)
    make_targets = task.architecture.targets(task.config)
    samples = []
    for boxes, labels in zip(arrays["true_boxes"].astype(float), arrays["true_labels"], strict=True):
        objects = sampling.Objects(boxes, labels, boxes[:0], [everything] * len(boxes), (height, width))
        samples.append({"objects": objects, **make_targets(objects, height, width, np.random.default_rng(0))})
    return {key: np.array([sample[key] for sample in samples]) for key in samples[0]}


def ours(name: str, size: Size, weights: Path) -> tuple[Arrays, Arrays]:
    """What upstream's `outputs.npz` holds, and the gradients."""
    import paddle

    config_name, overrides = recipe(name, size)
    model = zoo.create_model(config_name, weights, overrides=overrides, quiet=True)
    convention = "torchvision" if name.startswith("torchvision") else "detectron2"
    config = load_config(config_name, {**overrides, "model.convention": convention})
    task = Detection(config, Detection.reference_description(config))
    arrays = example(size, NUM_IMAGES.get(name, 1))
    images = paddle.to_tensor(arrays["images"])
    with paddle.no_grad():
        outputs = {key: tensor.numpy() for key, tensor in model(images[:1]).items()}
    with mock.patch.object(sampling, "choose", lambda candidates, count, rng: candidates[:count]):
        targets = _targets(task, arrays)
        divisors = task.architecture.loss_weights(targets)
        losses = {f"loss {key}": term / divisors[key] for key, term in model(images, targets=targets).items()}
    sum(losses.values()).backward()
    gradients = {key: one.grad.numpy() for key, one in model.named_parameters() if not one.stop_gradient}
    return outputs | {key: loss.numpy() for key, loss in losses.items()}, gradients


def their_gradients(name: str, size: Size, file: Path) -> Arrays:
    """Under our names and in our layout, which loading them as weights gives."""
    config, overrides = recipe(name, size)
    model = zoo.create_model(config, file, overrides=overrides, quiet=True)
    return {key: one.numpy() for key, one in model.named_parameters() if one.numpy().any()}


def output_differences(found: Arrays, expected: Arrays) -> dict[str, float]:
    losses = {key for side in (found, expected) for key in side if key.startswith("loss ")}
    differences = {"losses": float(np.max([abs(found[key] / expected[key] - 1) for key in losses]))}
    if "boxes" in expected:
        differences["detections"] = detection_difference(found, expected)
    return differences


def differences(name: str, size: Size, folder: Path, expected: Arrays) -> dict[str, float]:
    """The largest, each relative to the size of upstream's value."""
    found, gradients = ours(name, size, next(folder.glob("weights.*")))
    theirs = their_gradients(name, size, next(folder.glob("gradients.*")))
    assert {key for key, gradient in gradients.items() if gradient.any()} == theirs.keys()
    gaps = [np.linalg.norm(gradients[key] - gradient) / np.linalg.norm(gradient) for key, gradient in theirs.items()]
    return output_differences(found, expected) | {"gradients": float(np.max(gaps))}


def recorded() -> dict[str, Any]:
    """For each of PaddleDetection's tiny models: its tensors' `shapes`, its `outputs`, and its gradients' `norms`."""
    return json.loads(gzip.decompress(RECORD.read_bytes())) if RECORD.exists() else {}


def record(name: str, folder: Path, expected: Arrays) -> None:
    gradients = their_gradients(name, SIZES["tiny"], folder / "gradients.pdparams")
    entry = {
        "shapes": {key: array.shape for key, array in read_weights(folder / "weights.pdparams").arrays.items()},
        "outputs": {key: array.tolist() for key, array in expected.items() if key != "masks"},
        "norms": {key: float(np.linalg.norm(gradient)) for key, gradient in gradients.items()},
    }
    RECORD.write_bytes(gzip.compress(json.dumps(recorded() | {name: entry}, sort_keys=True).encode(), mtime=0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--python", default=sys.executable, help="the Python interpreter that has the upstream libraries"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="only the models whose names contain TEXT")
    parser.add_argument("--record", action="store_true", help="run tiny models, and store PaddleDetection's results")
    args = parser.parse_args()
    size = "tiny" if args.record else "full"
    zoo.prepare("cpu")
    print("| Largest relative difference from | Detections | Losses | Gradients |\n|---|--:|--:|--:|")
    passed = []
    for name in (name for name in MAKERS if args.only in name):
        with tempfile.TemporaryDirectory() as folder:
            command = [args.python, "-m", "benchmarks.detector_makers", name, size, folder]
            made = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
            if made.returncode:
                sys.exit(made.stderr)
            expected = dict(np.load(Path(folder, "outputs.npz")))
            found = differences(name, SIZES[size], Path(folder), expected)
            if args.record and name.startswith("PaddleDetection"):
                record(name, Path(folder), expected)
        passed += [difference <= TOLERANCES[key] for key, difference in found.items()]
        cells = " | ".join(f"{found[key]:.1e}" if key in found else "" for key in TOLERANCES)
        print(f"| {name} | {cells} |", flush=True)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
