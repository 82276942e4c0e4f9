"""A picture of a run's history."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from zoo.runs.history import Record


class Curves(Figure):
    """A figure that a notebook shows by itself, and that pyplot does not keep alive."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plot_history(history: Sequence[Record]) -> Figure:
    figure = Curves(figsize=(11, 3.2), layout="constrained")
    training = [record for record in history if "split" not in record]
    evaluation = [record for record in history if "split" in record]
    scores = [name for name in (evaluation[-1] if evaluation else ()) if name not in ("step", "epoch", "split")]
    panels = (
        ("Training loss", training, ["loss"]),
        ("Validation", evaluation, scores),
        ("Learning rate", training, ["lr"]),
    )
    for axes, (title, records, names) in zip(figure.subplots(1, 3), panels, strict=True):
        for name in names:
            marker = "o" if len(records) < 30 else None
            axes.plot([r["step"] for r in records], [r[name] for r in records], marker=marker, markersize=3, label=name)
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
        if names is scores and scores:
            axes.legend()
    return figure
