"""A comparison as text, and as one page, which runs no script and loads nothing."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from tabulate import tabulate

from readers.errors import some
from zoo.drawing.text import one_line, shortened
from zoo.exhibits import Color
from zoo.reporting.charts import COLORS, Curve, finite, overlay
from zoo.reporting.comparison import Comparison, Group, Spread, Table
from zoo.reporting.markup import render, score
from zoo.runs.storage import make_folder, write_atomically
from zoo.runtime.console import duration
from zoo.version import __version__

_ABSENT = "-"
_NUM_PRINTED_SCORES = 3
_NUM_CHARTED_SCORES = 7
_MAX_VALUE = 40
_MAX_LABEL_KEYS = 3
_MAX_KEY_COLUMNS = 4  # more would push the scores out of sight, and so get a table of their own


def as_text(value: Any) -> str:
    """A setting's value as `-o` takes it."""
    if isinstance(value, float) and float(f"{value:g}") == value:
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _setting(group: Group, key: str) -> str:
    """The end of a long one, which is what tells paths apart."""
    text = as_text(group.settings[key]) if key in group.settings else _ABSENT
    return text if len(text) <= _MAX_VALUE else f"...{text[3 - _MAX_VALUE :]}"


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return _ABSENT
    return score(spread.mean) if spread.std is None else f"{score(spread.mean)} ± {score(spread.std)}"


def _runs(group: Group, table: Table) -> str:
    """In a sweep, a run's name only repeats its settings."""
    first = group.runs[0]
    if len(group.runs) > 1:
        count = f"{len(group.runs)} seeds"
        return count if table.is_one_sweep else f"{count}: {some((run.name for run in group.runs), 3)}"
    name = f"seed {first.config.seed}" if table.is_one_sweep else first.name
    return name if first.is_finished else f"{name} ({group.status} at step {first.summary.steps:,})"


def _described(table: Table) -> tuple[list[str], list[list[str]]]:
    """The head and the rows of the columns that stand before the scores."""
    if len(table.keys) > _MAX_KEY_COLUMNS:
        return ["row", "runs"], [[str(at), _runs(group, table)] for at, group in enumerate(table.groups, 1)]
    rows = [[_runs(group, table), *(_setting(group, key) for key in table.keys)] for group in table.groups]
    return ["runs", *table.keys], rows


def _many_settings(table: Table) -> list[list[str]]:
    """The head, and a row for each setting. Empty if the settings stand beside the scores."""
    if len(table.keys) <= _MAX_KEY_COLUMNS:
        return []
    head = ["setting", *(f"row {at}" for at in range(1, len(table.groups) + 1))]
    return [head, *([key, *(_setting(group, key) for group in table.groups)] for key in table.keys)]


def _aligned(rows: Sequence[Sequence[str]], num_text_columns: int) -> str:
    sides = ["left" if at < num_text_columns else "right" for at in range(len(rows[0]))]
    return tabulate([list(map(one_line, row)) for row in rows], tablefmt="plain", colalign=sides, disable_numparse=True)


def table_text(table: Table) -> str:
    """For a terminal, with the first few scores."""
    columns = table.columns(_NUM_PRINTED_SCORES)
    head, rows = _described(table)
    for row, group in zip(rows, table.groups, strict=True):
        row += [_spread(group.values.get(column)) for column in columns]
    text = _aligned([[*head, *columns], *rows], len(head))
    if settings := _many_settings(table):
        return f"{_aligned(settings, len(settings[0]))}\n\n{text}"
    return text


def _label(group: Group) -> str:
    if group.status != "finished" or not 0 < len(group.settings) <= _MAX_LABEL_KEYS:
        return group.runs[0].name + (f" and {len(group.runs) - 1} more" if group.runs[1:] else "")
    words = [key.rpartition(".")[2] for key in group.settings]
    names = words if len(set(words)) == len(words) else list(group.settings)
    return ", ".join(f"{name}={_setting(group, key)}" for name, key in zip(names, group.settings, strict=True))


def _curve(group: Group, color: Color, name: str, is_training: bool) -> Curve | None:
    """At the steps of the longest run, the mean and the range of the runs that got so far."""
    lines = [line for run in group.runs if len(line := finite(run.points(name, is_training)))]
    if len(lines) <= 1:
        return Curve(_label(group), color, lines[0], is_dashed=group.status != "finished") if lines else None
    steps = max(lines, key=lambda line: line[-1, 0])[:, 0]
    values = np.stack([np.interp(steps, line[:, 0], line[:, 1], left=np.nan, right=np.nan) for line in lines])
    bounds = np.column_stack([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])
    return Curve(_label(group), color, np.column_stack([steps, np.nanmean(values, axis=0)]), bounds)


def _colors(table: Table) -> dict[int, Color]:
    """By the place of each group that is drawn. A diverged run would flatten all other curves."""
    best_first = [group for column in table.columns()[:1] for group in table.ranked(column)]
    ranks = {id(group): rank for rank, group in enumerate(best_first)}
    places = [at for at, group in enumerate(table.groups) if group.status != "diverged"]
    chosen = sorted(places or range(len(table.groups)), key=lambda at: ranks.get(id(table.groups[at]), len(ranks)))
    return dict(zip(sorted(chosen[: len(COLORS)]), COLORS, strict=False))


def _curves(table: Table) -> Markup:
    colors = _colors(table)
    wanted = [(f"Validation {name}", name, False) for name in table.scores[:_NUM_CHARTED_SCORES]]
    wanted.insert(2, ("Training loss", "loss", True))
    wanted.append(("Learning rate", "lr", True))
    charts = []
    for title, name, is_training in wanted:
        curves = [_curve(table.groups[at], color, name, is_training) for at, color in colors.items()]
        charts.append(overlay(title, [curve for curve in curves if curve is not None], from_zero=name == "lr"))
    keys = [(_label(table.groups[at]), color) for at, color in colors.items()]
    return render("overlaid.html", charts=charts, keys=keys, groups=table.groups)


def _scores(table: Table) -> Markup:
    columns = table.columns()
    colors = _colors(table)
    head, texts = _described(table)
    rows = [(colors.get(at), texts[at], group.values) for at, group in enumerate(table.groups)]
    best = {}
    if len(table.by_validation_data) <= 1:
        best = {name: ranked[0].values[name].mean for name in columns if len(ranked := table.ranked(name)) > 1}
    return render("groups.html", head=head, columns=columns, rows=rows, best=best, settings=_many_settings(table))


def _each_run(table: Table) -> Markup:
    columns = table.columns(_NUM_PRINTED_SCORES)
    rows = []
    for run in table.runs:
        summary = run.summary
        status = f"{summary.status}: {shortened(summary.cause, 300)}" if summary.cause else summary.status
        values = [score(run.values[column]) if column in run.values else _ABSENT for column in columns]
        rows.append(
            [run.name, status, run.config.seed, f"{summary.steps:,}", duration(summary.training_seconds), *values]
        )
    return render("each_run.html", head=["Run", "Status", "Seed", "Steps", "Time", *columns], rows=rows)


def write_comparison(comparison: Comparison, path: Path) -> None:
    sections: dict[str, Markup] = {}
    for table in comparison.tables:
        task = f" of {table.task}" if len(comparison.tables) > 1 else ""
        sections |= {f"Scores{task}": _scores(table), f"Curves{task}": _curves(table), f"Runs{task}": _each_run(table)}
    homes = {run.path.parent for run in comparison.runs}
    about = [table.task for table in comparison.tables]
    if len(homes) == 1:
        about.append(f"in {homes.pop().name}")
    page = render("comparison.html", comparison=comparison, about=about, sections=sections, version=__version__)
    make_folder(path.parent)
    write_atomically(path, f"{page}\n".encode())
