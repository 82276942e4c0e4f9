"""Scores by class and the confusion matrix, readable however many classes there are."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from zoo.exhibits import BLUE
from zoo.reporting.evaluation import Matrix
from zoo.reporting.markup import folded, note, score, shortened, table, tag
from zoo.spreadsheet import to_csv

PerClass = Mapping[str, Mapping[str, float | None]]

_MAX_UNFOLDED, _NUM_WEAKEST, _MAX_ROWS = 30, 15, 2000
_MAX_WHOLE, _NUM_MOST_CONFUSED, _NUM_PAIRS = 26, 20, 10
_MAX_MAP_SIDE = 250
_RED = (208, 59, 59)


def weakest_first(scores: Mapping[str, float | None], higher_is_better: bool) -> list[str]:
    sign = 1 if higher_is_better else -1
    return sorted(scores, key=lambda name: (scores[name] is None, sign * (scores[name] or 0)))


def class_scores(per_class: PerClass, higher_is_better: bool, counts: Mapping[str, Mapping[str, int]]) -> list[Markup]:
    """`counts` are by split and class."""
    if not per_class:
        return []
    title, first = next(iter(per_class.items()))
    names = weakest_first(first, higher_is_better)
    full = max([float(higher_is_better), *(abs(value or 0) for value in first.values())]) or 1.0
    head = ["Name", *per_class, *(f"in {split}" for split in counts)]

    def values(name: str) -> list[float | None]:
        return [column.get(name) for column in (*per_class.values(), *counts.values())]

    def rows(chosen: Sequence[str]) -> Markup:
        lines = []
        for name in chosen:
            bar = tag("span", tag("i", style=f"width:{abs(first[name] or 0) / full:.1%}"), class_="bar")
            lines.append([shortened(name, 200), bar, *map(score, values(name))])
        return table([head[0], title, *head[1:]], lines, num_text_columns=2)

    sheet = base64.b64encode(to_csv([head, *([name, *values(name)] for name in first)])).decode()
    link = tag("a", "Save as CSV", href=f"data:text/csv;base64,{sheet}", download="per_class.csv")
    if len(names) <= _MAX_UNFOLDED:
        return [note("The weakest first. ", link), rows(names)]
    rest = names[_NUM_WEAKEST:_MAX_ROWS]
    return [
        note(f"The weakest {_NUM_WEAKEST} of {len(names):,}. ", link),
        rows(names[:_NUM_WEAKEST]),
        folded(f"The next {len(rest):,}", rows(rest)),
    ]


def confusion(matrix: Matrix | None) -> list[Markup]:
    if matrix is None or not matrix.cells:
        return []
    errors = [cell for cell in matrix.cells if cell[0] != cell[1]]
    how = f"Each row is a true class, and shows in percent what its {matrix.unit} were taken for. {matrix.rule}"
    if len(matrix.classes) <= _MAX_WHOLE:
        return [note(how), tag("div", _grid(matrix, range(len(matrix.classes))), _pairs(matrix, errors), class_="row")]
    chosen = list(dict.fromkeys(label for cell in errors for label in cell[:2]))[:_NUM_MOST_CONFUSED]
    parts = [note(how), tag("div", _map(matrix), _pairs(matrix, errors), class_="row")]
    return parts + [tag("h3", f"The {len(chosen)} classes most often confused"), _grid(matrix, chosen)] * bool(chosen)


def _grid(matrix: Matrix, chosen: Sequence[int]) -> Markup:
    counts = {(true, predicted): count for true, predicted, count in matrix.cells}

    def cell(true: int, predicted: int) -> Markup:
        if not (count := counts.get((true, predicted))):
            return tag("td")
        share, (red, green, blue) = count / matrix.totals[true], BLUE if true == predicted else _RED
        return tag(
            "td",
            f"{100 * share:.0f}" if share >= 0.005 else "·",
            style=f"background:rgba({red},{green},{blue},{share**0.6:.2f})" + ";color:#fff" * (share > 0.55),
            title=f"{shortened(matrix.classes[true], 60)} as {shortened(matrix.classes[predicted], 60)}: {count:,}",
        )

    def name(label: int) -> Markup:
        return tag("th", tag("span", shortened(matrix.classes[label], 24)), title=shortened(matrix.classes[label], 200))

    head = tag("tr", tag("td", "true ↓ taken for →"), map(name, chosen), tag("td", matrix.unit))
    rows = (
        tag("tr", name(a), (cell(a, b) for b in chosen), tag("td", f"{matrix.totals[a]:,}", class_="total"))
        for a in chosen
    )
    return tag("div", tag("table", tag("thead", head), tag("tbody", rows), class_="matrix"), class_="scroll")


def _pairs(matrix: Matrix, errors: Sequence[tuple[int, int, int]]) -> Markup | None:
    rows = [
        [*(shortened(matrix.classes[label], 60) for label in (a, b)), f"{count:,}", f"{count / matrix.totals[a]:.1%}"]
        for a, b, count in errors[:_NUM_PAIRS]
    ]
    return (
        table(["True class", "most often taken for", matrix.unit, "of the class"], rows, num_text_columns=2)
        if rows
        else None
    )


def _map(matrix: Matrix) -> Markup:
    """A dot for each pair. Where several share a dot, it shows the largest share."""
    from PIL import Image

    size, (true, predicted, counts) = len(matrix.classes), np.array(matrix.cells).T
    per_dot = -(-size // _MAX_MAP_SIDE)
    shares = np.zeros((2, *[-(-size // per_dot)] * 2))
    where = ((true != predicted).astype(int), true // per_dot, predicted // per_dot)
    np.maximum.at(shares, where, counts / np.array(matrix.totals)[true])
    color, strength = np.array([BLUE, _RED])[shares.argmax(axis=0)], shares.max(axis=0)[..., None] ** 0.5
    buffer = io.BytesIO()
    Image.fromarray((255 + (color - 255) * strength).astype(np.uint8)).save(buffer, "PNG")
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    pooled = f", {per_dot} to a dot" * (per_dot > 1)
    caption = note(f"All {size - matrix.has_nothing:,} classes in order{pooled}. Blue is right, and red is wrong.")
    return tag("figure", tag("img", src=source, alt="The whole confusion matrix"), caption, class_="map")
