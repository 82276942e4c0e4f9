"""CPU time of COCO's scores at the size of val2017: 5,000 images, 80 classes, and 100 detections an image.

python -m benchmarks.coco_sized [--images N] [--pycocotools]

The objects are generated ellipses. `--pycocotools` scores the same files with it too, which takes minutes.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from zoo.config import load_config
from zoo.cv.detection.task import Detection

HEIGHT = 480
WIDTH = 640
NUM_CLASSES = 80
NUM_DETECTIONS = 100
OBJECTS_AN_IMAGE = 7.4
STATS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
_CIRCLE = np.exp(2j * np.pi * np.arange(16) / 16)


def _boxes(count: int, rng: np.random.Generator) -> np.ndarray:
    """Left, top, width and height, with as many small as large ones."""
    sides = np.exp(rng.uniform(np.log(10), np.log(300), (count, 1))) * rng.uniform(0.7, 1.3, (count, 2))
    return np.concatenate([rng.random((count, 2)) * ([WIDTH, HEIGHT] - sides), sides], axis=1)


def _shapes(boxes: np.ndarray) -> Iterator[tuple[list[float], list[float], dict[str, Any]]]:
    """Each box, and the ellipse in it as a polygon and as run lengths."""
    points = np.stack([_CIRCLE.real, _CIRCLE.imag], axis=1) / 2 + 0.5
    polygons = (boxes[:, None, :2] + points * boxes[:, None, 2:]).reshape(len(boxes), -1).round(2).tolist()
    return zip(boxes.round(2).tolist(), polygons, coco_mask.frPyObjects(polygons, HEIGHT, WIDTH), strict=True)


def write_data(folder: Path, num_images: int) -> None:
    """annotations.json, its blank images, and results.json, of which a third lie near objects."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, NUM_CLASSES + 1)
    shares /= shares.sum()
    blank = io.BytesIO()
    Image.new("RGB", (WIDTH, HEIGHT)).save(blank, "JPEG")
    images = []
    annotations = []
    results = []
    for image in range(1, num_images + 1):
        (folder / f"{image}.jpg").write_bytes(blank.getvalue())
        images.append({"id": image, "file_name": f"{image}.jpg", "height": HEIGHT, "width": WIDTH})
        boxes = _boxes(rng.geometric(1 / OBJECTS_AN_IMAGE), rng)
        labels = rng.choice(NUM_CLASSES, len(boxes), p=shares) + 1
        for (box, polygon, rle), label in zip(_shapes(boxes), labels.tolist(), strict=True):
            ids = {"id": len(annotations) + 1, "image_id": image, "category_id": label}
            shape = {"bbox": box, "segmentation": [polygon], "area": int(coco_mask.area(rle))}
            annotations.append({**ids, **shape, "iscrowd": int(rng.random() < 0.01)})
        near = rng.integers(len(boxes), size=NUM_DETECTIONS // 3)
        errors = rng.normal(0, 0.08, (len(near), 4)).clip(-0.5, 0.5) * np.tile(boxes[near, 2:], 2)
        found = np.concatenate([boxes[near] + errors, _boxes(NUM_DETECTIONS - len(near), rng)])
        guesses = np.concatenate([labels[near], rng.choice(NUM_CLASSES, len(found) - len(near), p=shares) + 1])
        scores = rng.random(len(found)) ** 4 * np.where(np.arange(len(found)) < len(near), 1, 0.5)
        for (box, _, rle), label, score in zip(_shapes(found), guesses.tolist(), scores.round(3).tolist(), strict=True):
            mask = {"size": rle["size"], "counts": rle["counts"].decode()}
            results.append({"image_id": image, "category_id": label, "bbox": box, "score": score, "segmentation": mask})
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, NUM_CLASSES + 1)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(document), encoding="utf-8")
    (folder / "results.json").write_text(json.dumps(results), encoding="utf-8")
    print(f"{len(images):,} images, {len(annotations):,} objects, {len(results):,} detections")


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{what}: {time.process_time() - start:.1f} CPU seconds", flush=True)


def official_scores(folder: Path) -> dict[str, float]:
    """Without its box, a result's area is that of its mask, as in our `mask_ap_small`."""
    scores = {}
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / "annotations.json")
        for kind, their_kind, left_out in (("box", "bbox", "segmentation"), ("mask", "segm", "bbox")):
            own = [{key: value for key, value in result.items() if key != left_out} for result in results]
            evaluation = COCOeval(truth, truth.loadRes(own), their_kind)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            scores |= {f"{kind}_{name}": value for name, value in zip(STATS, evaluation.stats, strict=False)}
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--pycocotools", action="store_true")
    args = parser.parse_args()
    config = load_config("mask_rcnn", ["data.workers=0", "data.cache=false"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder, args.images)
        with timed("Reading and checking the images, the annotations and the results"):
            scored = Detection.score_file(config, folder / "results.json", folder / "annotations.json", "test")
        with timed("Box and mask AP"):
            scores = scored.metric.scores()
        print(f"box_ap {scores['box_ap']:.12f}, mask_ap {scores['mask_ap']:.12f}")
        if args.pycocotools:
            with timed("pycocotools"):
                official = official_scores(folder)
            print(f"Largest difference: {max(abs(official[name] - value) for name, value in scores.items()):.1e}")


if __name__ == "__main__":
    main()
