"""Detections drawn on their image: large for a file, and beside the truth for the report.

Each mask has a colour of its own. Each box has a shade of its class's colour.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from readers.detection import boxes as geometry
from readers.detection.masks import column_runs
from readers.detection.sampling import Objects
from readers.detection.truth import Detections, Truth
from readers.images.transforms import resize
from zoo.cv.detection.metric import pairs
from zoo.drawing.colors import TINT, class_color, class_shade, ink_on, instance_color
from zoo.drawing.images import fitted_size
from zoo.drawing.text import legible
from zoo.exhibits import GREY, LABEL_SIZE, Case, Color, Exhibit, Label, Picture, Shape, encode_photo

_MIN_SIDE = 480
_MAX_SIDE = 1280
_MAX_NAME = 40
_REPORT_SIDE = 360
_SAMPLE_SIDE = 300
_REPORT_NAME = 24
_MAX_DRAWN = 200
_MAX_NAMED = 8


def _bitmap(runs: np.ndarray, size: tuple[int, int], shown: tuple[int, int]) -> np.ndarray:
    """A mask's column runs at the picture's size, without ever being a bitmap at the file's."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(np.int64) for old, new in zip(size, shown, strict=True)
    )
    columns, repeats = np.unique(columns, return_inverse=True)
    runs = runs[np.isin(runs[:, 0], columns)]
    edges = np.zeros((shown[0] + 1, len(columns)), np.int8)
    for end, change in ((1, 1), (2, -1)):
        np.add.at(edges, (rows.searchsorted(runs[:, end]), columns.searchsorted(runs[:, 0])), change)
    return (edges[:-1].cumsum(axis=0, dtype=np.int8) > 0)[:, repeats]


def _shades(labels: Iterable[int]) -> list[Color]:
    seen: Counter[int] = Counter()
    shades = []
    for label in labels:
        shades.append(class_shade(label, seen[label]))
        seen[label] += 1
    return shades


def _tint(canvas: np.ndarray, inside: np.ndarray, number: int) -> None:
    canvas[inside] = (1 - TINT) * canvas[inside] + TINT * np.array(instance_color(number))
    canvas[inside & (cv2.erode(inside.astype(np.uint8), None) == 0)] = 255


def _scene(
    pixels: np.ndarray, owner: Truth | Detections, chosen: Sequence[int], size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The image at this size with its masks tinted, the last on top; and all the boxes in it."""
    height, width = size
    canvas = resize(pixels, height, width).copy()
    if owner.masks:
        for index in chosen:
            runs = column_runs(owner.masks[index], *owner.size)
            _tint(canvas, _bitmap(runs, owner.size, size), index)
    scale = np.tile([width / owner.size[1], height / owner.size[0]], 2)
    return canvas, geometry.clip(owner.boxes * scale, height, width)


def _name(owner: Truth | Detections, index: int, classes: Sequence[str], length: int) -> str:
    name = classes[owner.labels[index]][:length]
    return f"{name} {owner.scores[index]:.0%}" if isinstance(owner, Detections) else name


def draw_detections(pixels: np.ndarray, found: Detections, classes: Sequence[str], min_score: float) -> Image.Image:
    shown = np.flatnonzero(found.scores >= min_score)[::-1].tolist()  # the best last, and so on top
    canvas, boxes = _scene(pixels, found, shown, fitted_size(found.size, _MIN_SIDE, _MAX_SIDE))
    picture = Image.fromarray(canvas)
    pen = ImageDraw.Draw(picture)
    colors = _shades(found.labels.tolist())
    for index in shown:
        pen.rectangle(boxes[index].tolist(), outline=colors[index], width=2)
    for index in shown:
        text, font = legible(_name(found, index, classes, _MAX_NAME), LABEL_SIZE)
        across = font.getlength(text) + 4
        down = LABEL_SIZE + 3
        left = max(0, min(boxes[index, 0], picture.width - across))
        top = max(0, boxes[index, 1] - down)
        pen.rectangle((left, top, left + across, top + down), fill=colors[index])
        pen.text((left + 2, top + down / 2), text, fill=ink_on(colors[index]), font=font, anchor="lm")
    return picture


def _picture(image: np.ndarray, owner: Truth | Detections, chosen: list[int], classes: Sequence[str]) -> Picture:
    height, width = fitted_size(image.shape, _REPORT_SIDE, _REPORT_SIDE)
    largest_first = sorted(chosen, key=lambda index: -geometry.areas(owner.boxes[index]))
    canvas, boxes = _scene(image, owner, largest_first, (height, width))
    names = [_name(owner, index, classes, _REPORT_NAME) for index in chosen]
    return _boxed(canvas, boxes[chosen], _shades(owner.labels[chosen].tolist()), names)


def _boxed(canvas: np.ndarray, boxes: np.ndarray, colors: Sequence[Color], names: Sequence[str]) -> Picture:
    height, width = canvas.shape[:2]
    shapes = []
    labels = []
    for (left, top, right, bottom), color, name in zip(boxes.tolist(), colors, names, strict=True):
        shapes.append(Shape.box(left, top, right, bottom, color))
        y = top + LABEL_SIZE * 0.7
        if left < width / 2:
            labels.append(Label(x=left + 3, y=y, text=name))
        else:
            labels.append(Label(x=right - 3, y=y, text=name, anchor="end"))
    if len(labels) > _MAX_NAMED:  # they would bury the image, and are left to the legend
        labels = []
    return Picture(width=width, height=height, photo=encode_photo(canvas), shapes=shapes, labels=labels)


def exhibit(case: Case, classes: Sequence[str], min_score: float) -> Exhibit:
    truth = case.sample["truth"]
    found = case.prediction
    height, width = case.sample["size"].astype(int)
    image = case.sample["image"][:height, :width]
    true = np.flatnonzero(~truth.is_crowd)[:_MAX_DRAWN].tolist()
    shown = np.flatnonzero(found.scores >= min_score)[:_MAX_DRAWN].tolist()
    return Exhibit(
        pictures={
            "Truth": _picture(image, truth, true, classes),
            f"Detections with a score of {min_score:.0%} or more": _picture(image, found, shown, classes),
        },
        legend={classes[label]: class_color(label) for label in np.union1d(truth.labels[true], found.labels[shown])},
        notes={"Objects": pairs(truth, found, len(classes), min_score).in_words()},
    )


def exhibit_sample(image: np.ndarray, size: np.ndarray, objects: Objects, classes: Sequence[str]) -> Exhibit:
    """`image` has its padding, and `size` is its height and width without."""
    shown = fitted_size(image.shape, _SAMPLE_SIDE, _SAMPLE_SIDE)
    scale = np.divide(shown, image.shape[:2])
    canvas = resize(image, *shown).copy()
    labels = objects.labels[:_MAX_DRAWN].tolist()
    boxes = objects.boxes[:_MAX_DRAWN]
    crowds = objects.crowds[:_MAX_DRAWN]
    if objects.runs:
        height, width = np.maximum(np.rint(size * scale), 1).astype(int).tolist()
        for index in np.argsort(-geometry.areas(boxes)):
            inside = _bitmap(objects.runs[index], objects.file_size, (height, width))
            _tint(canvas[:height, :width], inside, index)
    greys = [GREY] * len(crowds)
    names = [*(classes[label] for label in labels), *["(ignored)"] * len(crowds)]
    padding = "" if tuple(size) == image.shape[:2] else f", padded to {image.shape[1]}x{image.shape[0]}"
    placed = np.concatenate([boxes, crowds]) * np.tile(scale[::-1], 2)
    return Exhibit(
        pictures={"": _boxed(canvas, placed, [*_shades(labels), *greys], [name[:_REPORT_NAME] for name in names])},
        legend=dict(zip(names, [*map(class_color, labels), *greys], strict=True)),
        notes={"Objects": f"{len(objects.labels):,}", "Size": f"{size[1]:.0f}x{size[0]:.0f}{padding}"},
    )
