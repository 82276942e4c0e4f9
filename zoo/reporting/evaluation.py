"""evaluation.json: what the last evaluation showed, so that a report never needs another."""

import json
import re
from pathlib import Path

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from zoo.errors import CheckpointError
from zoo.exhibits import Confusion, Exhibit, Plain
from zoo.runs.progress import Coverage
from zoo.runs.storage import to_json, write_atomically
from zoo.task import AnyTask

FILE_NAME = "evaluation.json"
MAX_CELLS = 50_000
_MAX_NAME = 80


class Shown(Plain):
    name: str
    index: int = 0
    mistake: float = 0.0
    exhibit: Exhibit

    @property
    def short_name(self) -> str:
        """The end of a path, which is what tells samples apart."""
        name = re.sub(r"^.*[/\\](?=[^/\\]*[/\\])", "", self.name[-1000:])
        return name if len(name) <= _MAX_NAME else f"…{name[1 - _MAX_NAME :]}"


class Matrix(Plain):
    classes: list[str]
    unit: str
    rule: str
    has_nothing: bool
    totals: list[NonNegativeInt]  # by true class, of all cells
    cells: list[tuple[NonNegativeInt, NonNegativeInt, PositiveInt]]  # true, predicted and count; the fullest only

    @classmethod
    def of(cls, confusion: Confusion) -> "Matrix":
        totals = [0] * len(confusion.classes)
        for (true, _), count in confusion.counts.items():
            totals[true] += count
        cells = sorted(((*pair, count) for pair, count in confusion.counts.items()), key=lambda c: (-c[2], c))
        about = {key: getattr(confusion, key) for key in ("classes", "unit", "rule", "has_nothing")}
        return cls(**about, totals=totals, cells=cells[:MAX_CELLS])

    @model_validator(mode="after")
    def _fits(self) -> "Matrix":
        size = len(self.classes)
        if len(self.totals) != size or any(max(a, b) >= size or n > self.totals[a] for a, b, n in self.cells):
            raise ValueError("the confusion matrix does not fit its classes")
        return self


class Evaluation(Plain):
    step: int
    split: str = "val"
    metrics: dict[str, float] = Field(default_factory=dict)
    per_class: dict[str, dict[str, float | None]] = Field(default_factory=dict)
    coverage: Coverage | None = None
    confusion: Matrix | None = None
    worst: list[Shown] = Field(default_factory=list)
    samples: list[Shown] = Field(default_factory=list)
    remarks: list[str] = Field(default_factory=list)  # the task's, on the scores

    def scored(
        self,
        task: AnyTask,
        metrics: dict[str, float],
        per_class: dict[str, dict[str, float | None]],
        coverage: Coverage | None,
    ) -> "Evaluation":
        scores = {"metrics": metrics, "per_class": per_class, "coverage": coverage}
        return self.model_copy(update={**scores, "remarks": task.score_remarks(metrics) if metrics else []})

    def save(self, run: Path) -> None:
        write_atomically(run / FILE_NAME, to_json(self.model_dump(), None))


def read_evaluation(run: Path, steps: range) -> Evaluation | None:
    """The stored evaluation, if it is of one of `steps`. Any other is stale, after a kill or an earlier resume."""
    path = run / FILE_NAME
    try:
        found = Evaluation.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} is damaged; delete it, or recreate it with `zoo report --evaluate`.") from error
    return found if found.step in steps else None
