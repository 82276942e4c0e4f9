"""A run's history as a Matplotlib figure, for `Run.plot`."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from zoo.reporting.charts import evaluation_records, score_names, training_records
from zoo.runs.history import VAL_LOSS, Record


class Curves(Figure):
    """A figure that a notebook shows by itself, and that pyplot does not keep alive."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plot_history(history: Sequence[Record]) -> Figure:
    figure = Curves(figsize=(11, 3.2), layout="constrained")
    training = training_records(history)
    evaluation = evaluation_records(history)
    panels = [("Training loss", training, ["loss"])]
    if evaluation:
        panels.append(("Validation", evaluation, score_names(evaluation[-1])))
    rates = dict.fromkeys(name for record in training for name in record if name.startswith("lr/"))
    panels.append(("Learning rate", training, list(rates) or ["lr"]))
    for axes, (title, records, names) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        for name in names:
            own = [record for record in records if name in record]
            marker = "o" if len(own) < 30 else None
            axes.plot([r["step"] for r in own], [r[name] for r in own], marker=marker, markersize=3, label=name)
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
        if names and (records is evaluation or len(names) > 1):
            axes.legend()
    if losses := [record for record in evaluation if VAL_LOSS in record]:
        axes = figure.axes[0]
        axes.plot([r["step"] for r in losses], [r[VAL_LOSS] for r in losses], marker="o", markersize=3)
        axes.set_title("Loss")
        axes.legend(["training", "validation"])
    return figure
