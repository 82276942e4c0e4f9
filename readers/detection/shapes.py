"""The built-in detection data: overlapping shapes of any colour, among scribbles that are no objects."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from readers.detection import boxes as geometry
from readers.detection import masks

_TURN = 2j * np.pi
_OUTLINES = {  # in the complex plane, within the unit circle
    "disc": 0.85 * np.exp(_TURN * np.arange(24) / 24),
    "triangle": np.exp(_TURN * np.arange(3) / 3),
    "cross": np.array([point * 1j**arm for arm in range(4) for point in (0.95 - 0.3j, 0.95 + 0.3j, 0.3 + 0.3j)]),
}
_SIZE = (64, 96)
_COUNTS = {"train": 160, "val": 24}
_LEAST_VISIBLE = 0.75


def _scene(rng: np.random.Generator) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """A whole shape is annotated as a polygon, and a partly hidden one as run lengths."""
    height, width = _SIZE if rng.random() < 0.7 else _SIZE[::-1]
    canvas = Image.new("RGB", (width, height), tuple(rng.integers(20, 90, 3).tolist()))
    for _ in range(3):
        points = (rng.random((3, 2)) * [width, height]).ravel().tolist()
        ImageDraw.Draw(canvas).line(points, tuple(rng.integers(60, 200, 3).tolist()))
    pixels = np.array(canvas)
    hidden = np.zeros((height, width), bool)
    annotations = []
    for _ in range(rng.integers(2, 7) if rng.random() < 0.95 else 0):  # from front to back
        kind = int(rng.integers(len(_OUTLINES)))
        centre = complex(*rng.uniform(10, [width - 10, height - 10]))
        points = centre + rng.uniform(10, 20) * np.exp(_TURN * rng.random()) * list(_OUTLINES.values())[kind]
        polygon = np.stack([points.real, points.imag], axis=1).clip(0, [width, height]).round(1).ravel()
        (whole,) = masks.to_bitmaps([(polygon,)], height, width)
        visible = whole & ~hidden
        if visible.sum() < _LEAST_VISIBLE * whole.sum():
            continue
        pixels[visible] = rng.permutation(rng.integers([170, 60, 60], 256))
        hidden = hidden | whole
        counts = masks.from_windows([(0, 0, visible)], height, width)
        rle = {"size": [height, width], "counts": counts.decode()}
        annotations.append(
            {
                "category_id": kind + 1,
                "bbox": geometry.to_xywh(masks.extent(counts, height, width)).tolist(),
                "area": int(visible.sum()),
                "segmentation": [polygon.tolist()] if (visible == whole).all() else rle,
                "iscrowd": 0,
            }
        )
    return (pixels + rng.integers(-10, 11, (height, width, 1))).clip(0, 255).astype(np.uint8), annotations


def write_shapes(folder: Path) -> None:
    """Write annotations/instances_<split>.json and images/<split>/*.png."""
    rng = np.random.default_rng(0)
    (folder / "annotations").mkdir()
    categories = [{"id": number, "name": name} for number, name in enumerate(_OUTLINES, 1)]
    for split, count in _COUNTS.items():
        (folder / "images" / split).mkdir(parents=True)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number in range(1, count + 1):
            pixels, objects = _scene(rng)
            name = f"{number:03d}.png"
            Image.fromarray(pixels).save(folder / "images" / split / name, compress_level=1)
            images.append({"id": number, "file_name": name, "height": len(pixels), "width": pixels.shape[1]})
            annotations += [
                {"id": at, "image_id": number, **one} for at, one in enumerate(objects, len(annotations) + 1)
            ]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (folder / "annotations" / f"instances_{split}.json").write_text(json.dumps(document), encoding="utf-8")
