"""The validation loss as one of the scores, and checking the name of the score that picks the best checkpoint."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from readers.dataset import Batch
from readers.errors import nearest
from zoo.architecture import LossSum, add_losses
from zoo.errors import ConfigError
from zoo.exhibits import Confusion
from zoo.task import LOSS, AnyTask, Metric


@dataclass
class LossTotals:
    """The terms of the validation loss, added up over batches and ranks."""

    terms: dict[str, LossSum] = field(default_factory=dict)
    failure: str | None = None  # why the model's loss could not be computed

    def add(self, terms: Mapping[str, LossSum]) -> None:
        self.terms = add_losses([self.terms, terms])

    @classmethod
    def joined(cls, parts: Iterable["LossTotals"]) -> "LossTotals":
        whole = cls()
        for part in parts:
            whole.add(part.terms)
            whole.failure = whole.failure or part.failure
        return whole

    def value(self, logged_terms: Collection[str]) -> float | None:
        means = [total / (weight or 1) for name, (total, weight) in self.terms.items() if name not in logged_terms]
        return sum(means) if means and self.failure is None else None


class WithLoss(Metric):
    """A finished metric, with the validation loss as its last score. A metric's own `loss` takes precedence."""

    def __init__(self, metric: Metric, loss: float) -> None:
        self.metric = metric
        self._loss = loss

    def update(self, predictions: Sequence[Any], batch: Batch) -> None:
        raise AssertionError("the split is scored already")

    def merge(self, other: Any) -> None:
        raise AssertionError("the split is scored already")

    def scores(self) -> dict[str, float]:
        """A split without labels has no scores, and so no loss either."""
        scores = self.metric.scores()
        return {**scores, LOSS: scores.get(LOSS, self._loss)} if scores else scores

    def per_class(self) -> dict[str, dict[str, float | None]]:
        return self.metric.per_class()

    def confusion(self) -> Confusion | None:
        return self.metric.confusion()

    def write(self, folder: Path) -> list[Path]:
        return self.metric.write(folder)


def has_added_loss(metric: Metric) -> bool:
    """Whether its `loss` is the validation loss, and not a score of the task's own metric."""
    return isinstance(metric, WithLoss) and LOSS not in metric.metric.scores()


def no_such_score(task: AnyTask, names: Collection[str], then: str = "") -> ConfigError:
    """The error for a chosen metric that is not among `names`. `then` is appended to the remedy."""
    name = task.score_in_use.name
    if task.config.eval.score is None:
        return ConfigError(
            f"task: the score that picks the best checkpoint is {name!r}, but the metric gives {list(names)}; "
            "set the task's `score` to one of those."
        )
    if name == LOSS and not task.config.eval.loss:
        return ConfigError(f"eval.score is loss, but eval.loss is false; remove one of the two{then}.")
    guess = f" (did you mean {close}?)" if (close := nearest(name, names)) else ""
    return ConfigError(
        f"eval.score is {name!r}, which this model and data do not give{guess}; choose one of {', '.join(names)}{then}."
    )


def _declared_names(metric: Metric) -> Sequence[str] | None:
    """None if a subclass overrides only `scores`, since it may then return names that its base does not declare."""
    nearest_class = next(kind for kind in type(metric).__mro__ if vars(kind).keys() & {"scores", "score_names"})
    return metric.score_names() if "score_names" in vars(nearest_class) else None


def check_chosen_score(task: AnyTask) -> None:
    """Checks `eval.score` as far as possible without a model. The trainer checks again before its first step."""
    config = task.config.eval
    names = _declared_names(task.metric())
    if names is not None:
        choices = [*names, LOSS] if config.loss else names
        if config.score not in choices:
            raise no_such_score(task, choices)
