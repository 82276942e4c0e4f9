"""What a report is about, read from a run's folder without Paddle."""

import json
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from readers.errors import InputError
from zoo.config import load_config
from zoo.errors import CheckpointError
from zoo.experiment import Experiment
from zoo.reporting.batch import ShownBatch, read_batch
from zoo.reporting.charts import evaluation_records, training_records
from zoo.reporting.evaluation import Evaluation, read_evaluation
from zoo.runs.checkpoint import AVERAGE, Checkpoints
from zoo.runs.history import Record, read_history
from zoo.runs.summary import Summary


@dataclass(frozen=True)
class Subject:
    folder: Path  # a run, or a checkpoint
    config: Experiment
    run: Path | None = None  # None for a checkpoint that lies outside its run, which has no summary either
    summary: Summary | None = None
    history: list[Record] = field(default_factory=list)
    evaluation: Evaluation | None = None
    overrides: dict[str, Any] = field(default_factory=dict)  # under which the evaluation was made
    is_running: bool = False
    batch: ShownBatch | None = None

    def running_at(self, step: int, seconds: float) -> "Subject":
        """Updates the progress, since summary.json is only written with a checkpoint."""
        assert self.summary is not None
        summary = self.summary.model_copy(update={"steps": step, "training_seconds": seconds})
        return replace(self, summary=summary, is_running=True)

    @property
    def name(self) -> str:
        return ": ".join(folder.name for folder in dict.fromkeys((self.run, self.folder)) if folder)

    @property
    def status(self) -> str:
        if self.summary is None or self.folder != self.run:
            return "averaged" if self.averages() else "checkpoint"
        return "running when written" if self.is_running else self.summary.status

    @property
    def has_validation(self) -> bool:
        return self.summary is None or "val" in self.summary.data.splits

    @property
    def can_be_evaluated(self) -> bool:
        has_weights = self.summary is None or self.folder != self.run or self.summary.checkpoint is not None
        return has_weights and self.has_validation and not self.is_running

    @cached_property
    def steps(self) -> list[Record]:
        """The history without its evaluations."""
        return training_records(self.history)

    @cached_property
    def throughput(self) -> float | None:
        """The median over the lines of the log, for all ranks together."""
        rates = [record["ips"] for record in self.history if "ips" in record]
        return statistics.median(rates) if rates else None

    def averages(self) -> dict[Path, list[int]]:
        """The steps behind each averaged checkpoint: this one, or those of this run."""
        paths = [*self.folder.glob(AVERAGE), *sorted(Checkpoints(self.folder).folder.glob(f"[!.]*/{AVERAGE}"))]
        return {path.parent: _averaged_steps(path) for path in paths}


def _averaged_steps(path: Path) -> list[int]:
    try:
        return list(json.loads(path.read_bytes())["steps"])
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise CheckpointError(f"{path} cannot be read ({error}); run `zoo average` again.") from error


@contextmanager
def stored_values(run: Path) -> Iterator[None]:
    """These files have no checksum, so an edit shows only when a value is used."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise CheckpointError(
            f"{run}: summary.json or metrics.jsonl is not as `train` wrote it ({error!r}); "
            "restore the file, or add --debug for the traceback."
        ) from error


def read_run(run: Path, config: Experiment | None = None, evaluation: Evaluation | None = None) -> Subject:
    """`config` and `evaluation` are read from the folder unless they are given."""
    run = run.resolve()
    summary = Summary.read(run)
    history = read_history(run)
    evaluation = evaluation or _last_evaluation(run, summary, history)
    config = config or load_config(run / "config.yaml")
    return Subject(run, config, run, summary, history, evaluation, batch=read_batch(run))


def _last_evaluation(run: Path, summary: Summary, history: list[Record]) -> Evaluation | None:
    """A run without a stored evaluation still has the scores in its summary."""
    if not summary.metrics:
        return read_evaluation(run, range(summary.steps + 1))
    logged = [record["step"] for record in evaluation_records(history) if record["step"] <= summary.steps]
    step = summary.evaluated_step or max(logged, default=summary.steps)
    return read_evaluation(run, range(step, summary.steps + 1)) or Evaluation(
        step=step, metrics=summary.metrics, per_class=summary.per_class, coverage=summary.evaluated_samples
    )
