"""A picture of results: ratios to the baseline where there is one, and rates elsewhere."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.benchmarking.intervals import Interval
from zoo.benchmarking.results import Measurement, ScalingRow, SuiteResult
from zoo.benchmarking.tables import RIVALS, label, number, statistic
from zoo.drawing.colors import ORANGE, to_hex
from zoo.drawing.text import text_style
from zoo.exhibits import BLUE, INK, Color

_Bar = tuple[str, Interval, Color]
_MAX_BARS = 200


def draw(suite: SuiteResult) -> Figure | None:
    """A panel for each kind of figure, since units do not compare. None if nothing was measured."""
    panels: dict[str, list[_Bar]] = {}
    measured = suite.measured[:_MAX_BARS]
    labels = [label(result) for result in measured]
    for result, name in zip(measured, labels, strict=True):
        for axis, bar in _bars(result, f"{name}, batch {result.batch_size}" if labels.count(name) > 1 else name):
            panels.setdefault(axis, []).append(bar)
    if not panels:
        return None
    for mean in suite.means:
        if mean.cases > 1:
            name = f"geometric mean, {mean.mode}, {mean.precision}" if len(suite.means) > 1 else "geometric mean"
            panels.setdefault(_ratio_axis(mean.versus), []).append((name, mean.geometric_mean, INK))
    heights = [0.34 * len(bars) + 0.8 for bars in panels.values()]
    figure = Figure(figsize=(8, sum(heights) + 0.4), dpi=110, layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (axis, bars) in zip(grid, panels.items(), strict=True):
        _panel(axes, axis, bars)
    hardware = measured[0].environment.hardware
    title, style = text_style(f"{hardware.device}; {hardware.processor}")
    figure.suptitle(f"{title}. {statistic(measured)}", **style)
    return figure


def _ratio_axis(versus: str) -> str:
    return f"Throughput relative to {RIVALS[versus]}"


def _bars(result: Measurement, name: str) -> Iterator[tuple[str, _Bar]]:
    parts: dict[str, Measurement | ScalingRow] = {f"{name}, workers: {row.workers}": row for row in result.by_workers}
    parts |= {f"{result.name}, ranks: {row.ranks}": row for row in result.by_ranks}
    for text, row in (parts or {name: result}).items():
        if row.rival and row.ratio:
            yield _ratio_axis(row.rival.name), (text, row.ratio, BLUE if row.ratio.median >= 1 else ORANGE)
        else:
            yield result.unit, (text, row.ips, BLUE)


def _panel(axes: Axes, axis: str, bars: Sequence[_Bar]) -> None:
    is_ratio = axis in map(_ratio_axis, RIVALS)
    for row, (name, value, color) in enumerate(bars):
        errors = [[value.median - value.low], [value.high - value.median]]
        axes.barh(row, value.median, 0.65, color=to_hex(color), xerr=errors, capsize=3)
        shown = f"{value.median:.2f}x" if is_ratio else number(value.median)
        ground = {"fc": "white", "ec": "none", "pad": 1}
        axes.annotate(shown, (value.high, row), (5, 0), textcoords="offset points", va="center", bbox=ground)
        text, style = text_style(name)
        axes.annotate(text, (0, row), (-6, 0), textcoords="offset points", va="center", ha="right", **style)
    if is_ratio:
        axes.axvline(1, color="black", linewidth=1, linestyle="--")
    text, style = text_style(axis)
    axes.set_xlabel(text, **style)
    longest = max(float(is_ratio), *(value.high for _, value, _ in bars))
    axes.set(yticks=[], xlim=(0, 1.12 * longest), ylim=(len(bars) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
