"""A picture of results: ratios to the rival where there is one, and rates elsewhere."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from zoo.benchmarking.intervals import Interval
from zoo.benchmarking.record import Result
from zoo.benchmarking.tables import RIVALS, label, number, results_of, statistic
from zoo.drawing.text import text_style

_Bar = tuple[str, Interval, str]  # name, value and colour
_AHEAD, _BEHIND, _MEAN = "#3274a1", "#e1812c", "#555555"
_MAX_BARS = 200


def draw(document: Result) -> Figure | None:
    """A panel for each kind of figure, since units do not compare. None if nothing was measured."""
    panels: dict[str, list[_Bar]] = {}
    measured = [result for result in results_of(document) if result["status"] == "ok"][:_MAX_BARS]
    labels = [label(result) for result in measured]
    for result, name in zip(measured, labels, strict=True):
        for axis, bar in _bars(result, f"{name}, batch {result['batch_size']}" if labels.count(name) > 1 else name):
            panels.setdefault(axis, []).append(bar)
    if not panels:
        return None
    means = document.get("summary", {}).get("ratios", ())
    for mean in (mean for mean in means if mean["cases"] > 1):
        name = "geometric mean" + f", {mean['mode']}, {mean['precision']}" * (len(means) > 1)
        panels.setdefault(_ratio_axis(mean["versus"]), []).append((name, mean["geometric_mean"], _MEAN))
    heights = [0.34 * len(bars) + 0.8 for bars in panels.values()]
    figure = Figure(figsize=(8, sum(heights) + 0.4), dpi=110, layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (axis, bars) in zip(grid, panels.items(), strict=True):
        _panel(axes, axis, bars)
    hardware = measured[0]["environment"]["hardware"]
    title, style = text_style(f"{hardware['device']}; {hardware['processor']}")
    figure.suptitle(f"{title}. {statistic(measured)}", **style)
    return figure


def _ratio_axis(versus: str) -> str:
    return f"Throughput as a multiple of {RIVALS[versus]}'s"


def _bars(result: Result, name: str) -> Iterator[tuple[str, _Bar]]:
    parts = [(f"{name}, workers: {row['workers']}", row) for row in result.get("by_workers", ())]
    parts += [(f"{result['name']}, ranks: {row['ranks']}", row) for row in result.get("by_ranks", ())]
    for text, row in parts or [(name, result)]:
        if "ratio" in row:
            colour = _AHEAD if row["ratio"]["median"] >= 1 else _BEHIND
            yield _ratio_axis(row["rival"]["name"]), (text, row["ratio"], colour)
        else:
            yield result["unit"], (text, row["ips"], _AHEAD)


def _panel(axes: Any, axis: str, bars: Sequence[_Bar]) -> None:
    is_ratio = axis in map(_ratio_axis, RIVALS)
    for row, (name, value, colour) in enumerate(bars):
        middle = value["median"]
        errors = [[middle - value["low"]], [value["high"] - middle]]
        axes.barh(row, middle, 0.65, color=colour, xerr=errors, capsize=3)
        shown = f"{middle:.2f}x" if is_ratio else number(middle)
        beside = {"textcoords": "offset points", "va": "center"}
        axes.annotate(shown, (value["high"], row), (5, 0), bbox={"fc": "white", "ec": "none", "pad": 1}, **beside)
        text, style = text_style(name)
        axes.annotate(text, (0, row), (-6, 0), ha="right", **beside, **style)
    if is_ratio:
        axes.axvline(1, color="black", linewidth=1, linestyle="--")
    text, style = text_style(axis)
    axes.set_xlabel(text, **style)
    longest = max(float(is_ratio), *(value["high"] for _, value, _ in bars))
    axes.set(yticks=[], xlim=(0, 1.12 * longest), ylim=(len(bars) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
