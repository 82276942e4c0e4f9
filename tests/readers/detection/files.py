"""Small COCO data sets to damage, and what reading them gives."""

import json
import warnings
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from readers.detection import DetectionDataConfig, Needs, masks, read_training_data
from tests.support import write_image

HEIGHT, WIDTH = 40, 60


def annotation(number, image_id, category_id, box):
    x, y, across, down = box
    polygon = [x, y, x + across, y, x + across, y + down, x, y + down]
    ids = {"id": number, "image_id": image_id, "category_id": category_id}
    return {**ids, "bbox": list(box), "area": across * down, "segmentation": [polygon], "iscrowd": 0}


def document(count=3):
    """Each image has a cat and a dog."""
    images = [{"id": i, "file_name": f"{i}.png", "height": HEIGHT, "width": WIDTH} for i in range(1, count + 1)]
    boxes = {1: (4, 6, 10, 12), 2: (30, 20, 20, 16)}
    annotations = [annotation(2 * i + c - 2, i, c, boxes[c]) for i in range(1, count + 1) for c in boxes]
    return {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    }


def write_split(path, images, content, count=3, seed=0):
    for number in range(1, count + 1):
        write_image(Path(images, f"{number}.png"), [seed, number], size=(HEIGHT, WIDTH))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content), encoding="utf-8")


def write(train=None, val=None, count=3):
    write_split("data/train/_annotations.coco.json", "data/train", train or document(count), count)
    write_split("data/valid/_annotations.coco.json", "data/valid", val or document(), seed=1)


def read(path="data", needs=None, **settings):
    config = DetectionDataConfig(**{"image_size": HEIGHT, "workers": 0, "cache": False, **settings})
    return read_training_data(Path(path), config, needs or Needs())


def truths(data, split="train"):
    dataset = data.splits[split].dataset
    return [dataset.truths[index] for index in range(len(dataset))]


def bitmap(mask, size=(HEIGHT, WIDTH)):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of pycocotools under NumPy 2
        return coco_mask.decode(masks.to_rle(mask, *size)).astype(bool)


def rle(pixels):
    return {
        "size": list(pixels.shape),
        "counts": coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode(),
    }


def meaning(data, split="train"):
    """Every object's name, box, area, crowd flag and pixels."""
    return [
        [
            (data.description.classes[label], box.tolist(), area, crowd, bitmap(mask, truth.size).tobytes())
            for label, box, area, crowd, mask in zip(
                truth.labels, truth.boxes, truth.areas, truth.is_crowd, truth.masks, strict=True
            )
        ]
        for truth in truths(data, split)
    ]


def found(data, split="train"):
    counts = data.splits[split].findings.to_json()
    return counts["skipped"], counts["repaired"]
