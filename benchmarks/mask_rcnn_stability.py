"""Trains the Mask R-CNN demo on its shapes with awkward images mixed in, and counts the non-finite steps.

Run it as `python -m benchmarks.mask_rcnn_stability [STEPS_PER_SEED [SEEDS]] [key=value ...]`; by default, 500 steps
of each of four seeds. Exits with status 1 if a loss or a gradient was not finite.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from zoo.config import load_config, plain_yaml

_EMPTY_SHARE = 0.3


def _awkward_boxes(height: int, width: int, rng: np.random.Generator) -> list[tuple[float, ...]]:
    x, y = (int(value) for value in rng.integers([width - 3, height - 3]))
    return [
        (x, y, 1, 1),
        (x, y, 3, 2),
        (x + 0.3, y + 0.3, 0.4, 0.4),  # smaller than a pixel
        (width - 1, height - 1, 1, 1),
        (0, 0, width, 1),  # slivers along the edges
        (width - 1, 0, 1, height),
        (-20, y - 10, 22, 20),  # mostly outside
        (x, height - 1, 15, 30),
        (0, 0, width, height),
    ]


def write_awkward_shapes(folder: Path) -> None:
    """Of the training images, 30% lose their objects, and most of the others gain tiny or border ones or a crowd."""
    rng = np.random.default_rng(0)
    path = zoo.sample("mask_rcnn", folder) / "annotations" / "instances_train.json"
    document = json.loads(path.read_text(encoding="utf-8"))
    annotations = []
    for image in document["images"]:
        file = folder / "images" / "train" / image["file_name"]
        height = image["height"]
        width = image["width"]
        pixels = np.array(Image.open(file))
        own = [a for a in document["annotations"] if a["image_id"] == image["id"]]
        draw = rng.random()
        boxes = _awkward_boxes(height, width, rng)
        if draw < _EMPTY_SHARE + 0.1:  # the last tenth has awkward objects only
            pixels[:] = rng.integers(20, 90, 3)
            own = []
        for index in rng.choice(len(boxes), rng.integers(4) * (draw >= _EMPTY_SHARE), replace=False):
            x, y, across, down = boxes[index]
            left = math.floor(x)
            top = math.floor(y)
            right = math.ceil(x + across)
            bottom = math.ceil(y + down)
            is_crowd = (across, down) == (width, height) and rng.random() < 0.5
            if (across, down) != (width, height):
                pixels[max(top, 0) : bottom, max(left, 0) : right] = 255
            polygon = [left, top, right, top, right, bottom, left, bottom]
            shape = {"bbox": boxes[index], "area": across * down, "segmentation": [polygon], "iscrowd": int(is_crowd)}
            own.append({"image_id": image["id"], "category_id": int(rng.integers(1, 4)), **shape})
        Image.fromarray(pixels).save(file)
        annotations += own
    document["annotations"] = [{**annotation, "id": number} for number, annotation in enumerate(annotations)]
    path.write_text(json.dumps(document), encoding="utf-8")


def main() -> int:
    numbers = [int(word) for word in sys.argv[1:] if "=" not in word]
    num_steps, num_seeds = [*numbers, *[500, 4][len(numbers) :]]
    settings = ["train.epochs=null", f"train.max_steps={num_steps}", f"eval.every_steps={num_steps}"]
    settings += ["log.every_steps=1", "log.visualdl=false", *(word for word in sys.argv[1:] if "=" in word)]
    num_bad = 0
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "data")
        recipe = Path(name, "demo.yaml")
        write_awkward_shapes(data)
        recipe.write_text(plain_yaml.dump(load_config("mask_rcnn", settings, demo=True).model_dump(mode="json")))
        zoo.check(recipe, data)
        print("| Seed | Steps | Non-finite | Batches without an object | Largest loss | Mask AP50 |")
        print("|---|---|---|---|---|---|")
        for seed in range(num_seeds):
            run = zoo.train(recipe, data, {"seed": seed}, out=Path(name, f"run{seed}"), quiet=True)
            lines = (run.path / "metrics.jsonl").read_text(encoding="utf-8").splitlines()
            steps = [record for record in map(json.loads, lines) if "split" not in record]
            finite = [step for step in steps if step.get("loss") is not None and math.isfinite(step["loss"])]
            bad = max(num_steps - len(finite), run.summary["skipped_steps"].get("non-finite", 0))
            num_empty = sum(step["loss/mask"] == 0 for step in finite)
            largest = max(step["loss"] for step in finite)
            cells = [seed, len(steps), bad, num_empty, f"{largest:.2f}", f"{run.metrics['mask_ap50']:.3f}"]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            num_bad += bad
    return int(num_bad > 0)


if __name__ == "__main__":
    sys.exit(main())
