"""What a report is about, read from a run's folder without Paddle."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo.config import load_config
from zoo.errors import CheckpointError
from zoo.experiment import Experiment
from zoo.reporting.evaluation import Evaluation, read_evaluation
from zoo.runs.checkpoint import AVERAGE, Checkpoints
from zoo.runs.history import Record, read_history


@dataclass(frozen=True)
class Subject:
    folder: Path  # a run, or a checkpoint
    config: Experiment
    run: Path | None = None  # None for a checkpoint that lies outside its run
    summary: dict[str, Any] = field(default_factory=dict)
    history: list[Record] = field(default_factory=list)
    evaluation: Evaluation | None = None
    overrides: dict[str, Any] = field(default_factory=dict)  # under which the evaluation was made
    is_running: bool = False

    def averages(self) -> dict[Path, list[int]]:
        """The steps behind each averaged checkpoint: this one, or those of this run."""
        paths = [*self.folder.glob(AVERAGE), *sorted(Checkpoints(self.folder).folder.glob(f"[!.]*/{AVERAGE}"))]
        return {path.parent: list(_read_object(path, "run `zoo average` again")["steps"]) for path in paths}


def _read_object(path: Path, remedy: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise CheckpointError(f"{path} cannot be read ({error}); {remedy}.") from error


def read_summary(run: Path) -> dict[str, Any]:
    return _read_object(run / "summary.json", "`train --resume` writes it again")


def read_run(run: Path, config: Experiment | None = None, evaluation: Evaluation | None = None) -> Subject:
    """What is given is not read. A run without a stored evaluation still has the scores in its summary."""
    run, summary, history = run.resolve(), read_summary(run), read_history(run)
    if evaluation is None and summary.get("metrics"):
        logged = [record["step"] for record in history if "split" in record and record["step"] <= summary["steps"]]
        step = summary.get("evaluated_step") or max(logged, default=summary["steps"])
        scores = {"metrics": summary["metrics"], "per_class": summary.get("per_class", {})}
        scores["coverage"] = summary.get("evaluated_samples")
        steps = range(step, summary["steps"] + 1)
        evaluation = read_evaluation(run, steps) or Evaluation(step=step, **scores)
    elif evaluation is None:
        evaluation = read_evaluation(run, range(summary["steps"] + 1))
    return Subject(run, config or load_config(run / "config.yaml"), run, summary, history, evaluation)
