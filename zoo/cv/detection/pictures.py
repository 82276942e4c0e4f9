"""Detections drawn on their image: tinted and outlined masks, boxes and names."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from readers.detection.masks import Mask, column_runs
from readers.detection.truth import Detections, Truth
from readers.images.transforms import resize
from zoo.drawing.fonts import legible
from zoo.exhibits import Color

_MIN_SIDE, _MAX_SIDE = 480, 1280  # of the picture's longer side
_FONT_SIZE, _MAX_NAME, _TINT = 12, 40, 0.45
_GOLDEN = 0.618034  # steps of this size round the colour wheel stay far apart


def class_color(label: int) -> Color:
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(label * _GOLDEN % 1, 0.65, 1.0))
    return red, green, blue


def _bitmap(mask: Mask, size: tuple[int, int], shown: tuple[int, int]) -> np.ndarray:
    """At the picture's size, without ever being one at the file's."""
    runs = column_runs(mask, *size)
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(np.int64) for old, new in zip(size, shown, strict=True)
    )
    columns, repeats = np.unique(columns, return_inverse=True)
    runs = runs[np.isin(runs[:, 0], columns)]
    edges = np.zeros((shown[0] + 1, len(columns)), np.int8)
    for end, change in ((1, 1), (2, -1)):
        np.add.at(edges, (rows.searchsorted(runs[:, end]), columns.searchsorted(runs[:, 0])), change)
    return (edges[:-1].cumsum(axis=0, dtype=np.int8) > 0)[:, repeats]


def tint_masks(pixels: np.ndarray, owner: Truth | Detections, chosen: Sequence[int]) -> np.ndarray:
    """A copy of the image, which may be of any size, with the last mask on top."""
    canvas = pixels.copy()
    for index in chosen if owner.masks else ():
        inside = _bitmap(owner.masks[index], owner.size, (canvas.shape[0], canvas.shape[1]))
        canvas[inside] = (1 - _TINT) * canvas[inside] + _TINT * np.array(class_color(owner.labels[index]))
        canvas[inside & (cv2.erode(inside.astype(np.uint8), None) == 0)] = 255
    return canvas


def draw_detections(pixels: np.ndarray, found: Detections, classes: Sequence[str], min_score: float) -> Image.Image:
    scale = float(np.clip(max(found.size), _MIN_SIDE, _MAX_SIDE)) / max(found.size)
    height, width = (max(1, round(side * scale)) for side in found.size)
    shown = np.flatnonzero(found.scores >= min_score)[::-1].tolist()  # the best last, and so on top
    picture = Image.fromarray(tint_masks(resize(pixels, height, width), found, shown))
    pen = ImageDraw.Draw(picture)
    for index in shown:
        pen.rectangle((found.boxes[index] * scale).tolist(), outline=class_color(found.labels[index]), width=2)
    for index in shown:
        name = " ".join(classes[found.labels[index]].split())[:_MAX_NAME]
        text, font = legible(f"{name} {found.scores[index]:.0%}", _FONT_SIZE)
        across, down = font.getlength(text) + 4, _FONT_SIZE + 3
        left, top = (found.boxes[index, :2] * scale).tolist()
        left, top = max(0, min(left, width - across)), max(0, top - down)
        pen.rectangle((left, top, left + across, top + down), fill=class_color(found.labels[index]))
        pen.text((left + 2, top + down / 2), text, fill="black", font=font, anchor="lm")
    return picture
