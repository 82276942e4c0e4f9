"""Per-class scores and predictions in the VisualDL logs."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from zoo.drawing.raster import paint
from zoo.drawing.text import one_line, shortened, visible
from zoo.reporting.classes import weakest_first
from zoo.reporting.evaluation import Evaluation, Shown
from zoo.runs.history import read_history
from zoo.runs.storage import to_json, write_atomically, writing

_SCORES = "per_class.jsonl"
_MAX_CURVES = 100
_NUM_WEAKEST = 20
_NUM_PICTURES = 4


class Board:
    """Resuming rewrites the VisualDL logs, so the per-class scores are also kept in a file and logged again."""

    def __init__(self, run: os.PathLike[str], writer: Any, higher_is_better: bool, evaluated_step: int | None) -> None:
        self._writer = writer
        self._higher_is_better = higher_is_better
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

    def add(self, evaluation: Evaluation, with_pictures: bool = False) -> None:
        """Pictures are large, so unless they are asked for, they are logged each time the step has doubled."""
        for score, values in list(evaluation.per_class.items())[:1]:
            record: dict[str, Any] = {"step": evaluation.step, "score": score, "values": values}
            with writing(self._path), self._path.open("ab") as file:
                file.write(to_json(record, None))
            self._draw_scores(**record)
        if with_pictures or evaluation.step >= 2 * self._pictured_step:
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
                    image = np.asarray(paint(shown.exhibit, _lines(shown)))
                    self._writer.add_image(f"{group}/{place}", image, evaluation.step)
                else:
                    self._writer.add_text(f"{group}/{place}", " | ".join(_lines(shown)), evaluation.step)


def _tag(name: str) -> str:
    """VisualDL bans the percent sign, and groups by the slash, so they become their full-width forms."""
    return visible(name).replace("%", "％").replace("/", "／")


def _lines(shown: Shown) -> list[str]:
    notes = (f"{name}: {shortened(text, 1000)}" for name, text in shown.exhibit.notes.items())
    return [one_line(line) for line in (shown.short_name, *notes)]
