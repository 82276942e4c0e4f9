"""Scores by class and the confusion matrix, readable however many classes there are."""

import base64
import io
import math
from collections.abc import Mapping

import numpy as np
from markupsafe import Markup
from PIL import Image

from zoo.drawing.colors import RED
from zoo.drawing.text import shortened
from zoo.exhibits import BLUE
from zoo.reporting.evaluation import Matrix
from zoo.reporting.markup import render
from zoo.spreadsheet import to_csv

PerClass = Mapping[str, Mapping[str, float | None]]

_MAX_WHOLE = 26  # more classes get a map of dots, and a grid of those most confused
_NUM_MOST_CONFUSED = 20
_NUM_PAIRS = 10
_MAX_MAP_SIDE = 250


def weakest_first(scores: Mapping[str, float | None], higher_is_better: bool) -> list[str]:
    sign = 1 if higher_is_better else -1
    return sorted(scores, key=lambda name: (scores[name] is None, sign * (scores[name] or 0)))


def class_scores(per_class: PerClass, higher_is_better: bool, counts: Mapping[str, Mapping[str, int]]) -> Markup:
    """`counts` are by split and class. They are left out if the scores are not by class, as those of edits are not."""
    if not per_class:
        return Markup()
    first = next(iter(per_class.values()))
    full = max([float(higher_is_better), *(abs(value or 0) for value in first.values())]) or 1.0
    sizes = {f"in {split}": column for split, column in counts.items() if column.keys() & first.keys()}
    columns = {**per_class, **sizes}
    rows = ([name, *(column.get(name) for column in columns.values())] for name in first)
    return render(
        "classes.html",
        names=weakest_first(first, higher_is_better),
        columns=columns,
        bars={name: abs(value or 0) / full for name, value in first.items()},
        sheet=base64.b64encode(to_csv([["Name", *columns], *rows])).decode(),
    )


def confusion(matrix: Matrix | None) -> Markup:
    if matrix is None or not matrix.cells:
        return Markup()
    size = len(matrix.classes)
    errors = [cell for cell in matrix.cells if cell[0] != cell[1]]
    most_confused = list(dict.fromkeys(label for cell in errors for label in cell[:2]))[:_NUM_MOST_CONFUSED]
    pairs = [
        [*(shortened(matrix.classes[label], 60) for label in (a, b)), f"{count:,}", f"{count / matrix.totals[a]:.1%}"]
        for a, b, count in errors[:_NUM_PAIRS]
    ]
    per_dot = math.ceil(size / _MAX_MAP_SIDE)
    return render(
        "confusion.html",
        matrix=matrix,
        counts={(true, predicted): count for true, predicted, count in matrix.cells},
        chosen=range(size) if size <= _MAX_WHOLE else most_confused,
        dots=None if size <= _MAX_WHOLE else _dots(matrix, per_dot),
        per_dot=per_dot,
        pairs=pairs,
        right=BLUE,
        wrong=RED,
    )


def _dots(matrix: Matrix, per_dot: int) -> str:
    """A PNG in base 64, with a dot for each pair. Where several share a dot, it shows the largest share."""
    true, predicted, counts = np.array(matrix.cells).T
    side = math.ceil(len(matrix.classes) / per_dot)
    shares = np.zeros((2, side, side))
    where = ((true != predicted).astype(int), true // per_dot, predicted // per_dot)
    np.maximum.at(shares, where, counts / np.array(matrix.totals)[true])
    color = np.array([BLUE, RED])[shares.argmax(axis=0)]
    strength = shares.max(axis=0)[..., None] ** 0.5
    buffer = io.BytesIO()
    Image.fromarray((255 + (color - 255) * strength).astype(np.uint8)).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
