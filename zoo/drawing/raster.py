"""An exhibit painted into pixels, for a PNG file or for VisualDL. The report sets the same exhibit as SVG."""

import base64
import io
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw

from zoo.drawing.text import shortened, write
from zoo.exhibits import LABEL_SIZE, Exhibit, Picture

_MAX_LEGEND = 12
_LINE = LABEL_SIZE + 6
_GAP = 6
_MIN_WIDTH = 280
_ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}


def _paint_picture(picture: Picture) -> Image.Image:
    size = picture.width, picture.height
    canvas = Image.new("RGB", size, "white")
    if picture.photo:
        canvas.paste(Image.open(io.BytesIO(base64.b64decode(picture.photo)), formats=["JPEG"]).resize(size))
    pen = ImageDraw.Draw(canvas, "RGBA")
    for shape in picture.shapes:
        if shape.fill and len(shape.points) > 2:
            pen.polygon(shape.points, (*shape.color, round(255 * shape.fill)))
        pen.line(shape.points, shape.color, 1 if shape.fill else 2)
    for label in picture.labels:
        write(pen, label.x, label.y, label.text, _ANCHORS[label.anchor])
    return canvas


def paint(exhibit: Exhibit, caption: Sequence[str] = ()) -> Image.Image:
    """Its pictures in a row, above its legend and the lines of `caption`."""
    pictures = exhibit.pictures
    keys = list(exhibit.legend.items())[:_MAX_LEGEND]
    width = max(sum(picture.width + _GAP for picture in pictures.values()) + _GAP, _MIN_WIDTH)
    lines = [part for line in caption for part in textwrap.wrap(line, width // 7)]
    top = _LINE if any(pictures) else _GAP
    y = top + max(picture.height for picture in pictures.values()) + _LINE * 2 // 3
    canvas = Image.new("RGB", (width, y + _LINE * (len(lines) + len(keys))), "white")
    pen = ImageDraw.Draw(canvas, "RGBA")
    x = float(_GAP)
    for title, picture in pictures.items():
        write(pen, x, top / 2, title)
        canvas.paste(_paint_picture(picture), (round(x), top))
        x += picture.width + _GAP
    x = _GAP
    for name, color in keys:
        if x > max(width - 140, _GAP):
            x = _GAP
            y += _LINE
        pen.rectangle((x, y - 5, x + 10, y + 5), color)
        x += 26 + write(pen, x + 14, y, shortened(name, 32))
    if keys:
        y += _LINE
    for number, line in enumerate(lines):
        write(pen, _GAP, y + number * _LINE, line)
    return canvas.crop((0, 0, width, y + len(lines) * _LINE - _GAP))
