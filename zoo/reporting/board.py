"""Per-class scores and predictions in the VisualDL logs."""

import base64
import io
import os
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from zoo.drawing.fonts import legible
from zoo.exhibits import INK, LABEL_SIZE, Picture
from zoo.reporting.cards import tail
from zoo.reporting.classes import weakest_first
from zoo.reporting.evaluation import Evaluation, Shown
from zoo.reporting.markup import shortened, visible
from zoo.runs.history import read_history
from zoo.runs.storage import to_json, write_atomically, writing

_SCORES = "per_class.jsonl"
_MAX_CURVES, _NUM_WEAKEST = 100, 20
_NUM_PICTURES, _MAX_LEGEND = 4, 12
_LINE, _GAP, _MIN_WIDTH = LABEL_SIZE + 6, 6, 280
_ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}


class Board:
    """A resume starts the logs anew, so the per-class scores are kept beside them, and drawn again."""

    def __init__(self, run: os.PathLike[str], writer: Any, higher_is_better: bool, evaluated_step: int | None) -> None:
        self._writer, self._higher_is_better = writer, higher_is_better
        self._run = run
        self._pictured_step = 0
        kept = [r for r in read_history(self._path.parent, _SCORES) if r["step"] <= (evaluated_step or 0)]
        if self._path.exists():
            write_atomically(self._path, b"".join(to_json(record, None) for record in kept))
        for record in kept:
            self._draw_scores(**record)

    @property
    def _path(self) -> Path:
        return Path(self._run, "visualdl", _SCORES)

    def add(self, evaluation: Evaluation) -> None:
        """Pictures are large, so they are logged each time the step has doubled."""
        for score, values in list(evaluation.per_class.items())[:1]:
            record: dict[str, Any] = {"step": evaluation.step, "score": score, "values": values}
            with writing(self._path), self._path.open("ab") as file:
                file.write(to_json(record, None))
            self._draw_scores(**record)
        if evaluation.step >= 2 * self._pictured_step:
            self.show(evaluation)

    def _draw_scores(self, step: int, score: str, values: dict[str, float | None]) -> None:
        scored = {name: value for name, value in values.items() if value is not None}
        group = f"val_{_tag(score)}_by_class"
        if len(values) <= _MAX_CURVES:
            for name, value in scored.items():
                self._writer.add_scalar(f"{group}/{_tag(name)}", value, step)
        elif scored:
            self._writer.add_histogram(f"{group}/all", np.array(list(scored.values())), step, buckets=20)
            weakest = weakest_first(scored, self._higher_is_better)[:_NUM_WEAKEST]
            text = "; ".join(f"{visible(name)}: {scored[name]:.4f}" for name in weakest)
            self._writer.add_text(f"{group}/weakest", text, step)

    def show(self, evaluation: Evaluation) -> None:
        if evaluation.step == self._pictured_step:
            return
        self._pictured_step = evaluation.step
        spread = evaluation.samples[:: max(len(evaluation.samples) // _NUM_PICTURES, 1)]
        for group, chosen in (("worst_mistakes", evaluation.worst), ("predictions", spread)):
            for place, shown in enumerate(chosen[:_NUM_PICTURES], 1):
                if shown.exhibit.pictures:
                    self._writer.add_image(f"{group}/{place}", np.asarray(paint(shown)), evaluation.step)
                else:
                    self._writer.add_text(f"{group}/{place}", " | ".join(_lines(shown)), evaluation.step)


def _tag(name: str) -> str:
    """VisualDL bans the percent sign, and groups by the slash, so they become their full-width forms."""
    return visible(name).replace("%", "％").replace("/", "／")


def _lines(shown: Shown) -> list[str]:
    notes = (f"{name}: {shortened(text, 1000)}" for name, text in shown.exhibit.notes.items())
    return [" ".join(visible(line).split()) for line in (tail(shown.name), *notes)]


def _write(pen: ImageDraw.ImageDraw, x: float, y: float, text: str, anchor: str = "lm") -> float:
    """Returns the text's width."""
    text, font = legible(" ".join(visible(text).split()), LABEL_SIZE)
    pen.rectangle(pen.textbbox((x, y), text, font, anchor), fill=(255, 255, 255, 200))
    pen.text((x, y), text, INK, font, anchor)
    return font.getlength(text)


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
        _write(pen, label.x, label.y, label.text, _ANCHORS[label.anchor])
    return canvas


def paint(shown: Shown) -> Image.Image:
    """What the page shows as a card, in one image."""
    pictures, keys = shown.exhibit.pictures, list(shown.exhibit.legend.items())[:_MAX_LEGEND]
    width = max(sum(picture.width + _GAP for picture in pictures.values()) + _GAP, _MIN_WIDTH)
    lines = [part for line in _lines(shown) for part in textwrap.wrap(line, width // 7)]
    top = _LINE if any(pictures) else _GAP
    y = top + max(picture.height for picture in pictures.values()) + _LINE * 2 // 3
    canvas = Image.new("RGB", (width, y + _LINE * (len(lines) + len(keys))), "white")
    pen, x = ImageDraw.Draw(canvas, "RGBA"), float(_GAP)
    for title, picture in pictures.items():
        _write(pen, x, top / 2, title)
        canvas.paste(_paint_picture(picture), (round(x), top))
        x += picture.width + _GAP
    x = _GAP
    for name, color in keys:
        if x > max(width - 140, _GAP):
            x, y = _GAP, y + _LINE
        pen.rectangle((x, y - 5, x + 10, y + 5), color)
        x += 26 + _write(pen, x + 14, y, shortened(name, 32))
    y += _LINE * bool(keys)
    for number, line in enumerate(lines):
        _write(pen, _GAP, y + number * _LINE, line)
    return canvas.crop((0, 0, width, y + len(lines) * _LINE - _GAP))
