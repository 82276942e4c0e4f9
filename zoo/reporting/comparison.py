"""Runs side by side: which of them are seeds of one recipe, and in which settings the recipes differ."""

import json
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from readers.errors import some
from zoo.config import load_config
from zoo.errors import CheckpointError, ConfigError
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.reporting.charts import evaluation_records, finite, points_of, training_records
from zoo.reporting.subject import stored_values
from zoo.runs.history import VAL_LOSS, Record, read_history
from zoo.runs.summary import Summary
from zoo.task import LOSS

SWEEP_FILE = "sweep.json"
SWEEP_PAGE = "compare.html"
TRAINING_LOSS = "training loss"
# The machine settings: they affect where and how a run is computed and stored, but not the recipe.
MACHINE = (
    *("device", "cpu.", "gpu.", "log.", "checkpoint."),
    *("train.micro_batch_size", "train.memory_limit", "train.recompute", "train.to_static"),
    *("data.path", "data.workers", "data.prefetch", "data.timeout_s", "data.cache"),
    *("distributed.timeout_s", "distributed.max_restarts", "distributed.bucket_size"),
)
_DATA = "data"  # stands among the settings for the data's fingerprints

Settings = dict[str, Any]  # by dotted key


def settings_of(config: BaseModel, prefix: str = "") -> Settings:
    """A setting whose value is a mapping, as `model.args` is, stays one setting."""
    settings: Settings = {}
    for name, value in config.model_dump(mode="json").items():
        section = getattr(config, name, None)
        if isinstance(section, BaseModel):
            settings |= settings_of(section, f"{prefix}{name}.")
        else:
            settings[prefix + name] = value
    return settings


def _identity(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _differing(many: Sequence[Settings]) -> list[str]:
    """A key that some lack is compared among those that have it."""
    keys = dict.fromkeys(key for one in many for key in one)
    return [key for key in keys if len({_identity(one[key]) for one in many if key in one}) > 1]


def _grouped(runs: Iterable["ComparedRun"], keys: Iterable[Any]) -> list[list["ComparedRun"]]:
    groups: dict[str, list[ComparedRun]] = {}
    for run, key in zip(runs, keys, strict=True):
        groups.setdefault(_identity(key), []).append(run)
    return list(groups.values())


@dataclass(frozen=True)
class ComparedRun:
    name: str
    path: Path
    config: Experiment
    summary: Summary
    history: list[Record]

    @cached_property
    def settings(self) -> Settings:
        fingerprints = (split.fingerprint[:8] for split in self.summary.data.splits.values())
        return settings_of(self.config) | {_DATA: "/".join(fingerprints)}

    @cached_property
    def recipe(self) -> Settings:
        return {key: value for key, value in self.settings.items() if key != "seed" and not key.startswith(MACHINE)}

    @property
    def is_finished(self) -> bool:
        return self.summary.status == "finished"

    @property
    def score(self) -> str:
        best = self.summary.best
        return (best and best.score_name) or task_type(self.config.task).chosen_score(self.config).name

    @cached_property
    def values(self) -> dict[str, float]:
        """The last evaluation's scores, the best of the chosen one, and the last training loss."""
        values = dict(self.summary.metrics)
        if self.summary.best is not None:
            values |= {f"best {name}": float(value) for name, value in self.summary.best.details.items()}
        if len(losses := finite(self.points("loss", is_training=True))):
            values[TRAINING_LOSS] = float(losses[-1, 1])
        return values

    def points(self, name: str, is_training: bool) -> Sequence[tuple[float, float]]:
        records = training_records(self.history) if is_training else evaluation_records(self.history)
        return points_of(records, name) or (points_of(records, VAL_LOSS) if name == LOSS else [])


class Spread(NamedTuple):
    mean: float
    std: float | None  # the sample standard deviation, which one value does not have


@dataclass(frozen=True)
class Group:
    """The finished runs of one recipe, or a single run that has not finished."""

    runs: list[ComparedRun]
    settings: Settings  # those in which the task's groups differ

    @property
    def status(self) -> str:
        return self.runs[0].summary.status

    @property
    def seeds(self) -> list[int]:
        return [run.config.seed for run in self.runs]

    @cached_property
    def values(self) -> dict[str, Spread]:
        """Those that all its runs have."""
        spreads = {}
        for name in self.runs[0].values:
            values = [run.values[name] for run in self.runs if name in run.values]
            if len(values) == len(self.runs):
                spreads[name] = Spread(statistics.fmean(values), statistics.stdev(values) if values[1:] else None)
        return spreads


@dataclass(frozen=True)
class Table:
    """The runs of one task."""

    task: str
    keys: list[str]  # the settings that differ
    groups: list[Group]

    @property
    def runs(self) -> list[ComparedRun]:
        return [run for group in self.groups for run in group.runs]

    @cached_property
    def is_one_sweep(self) -> bool:
        first, *others = {run.path.parent for run in self.runs}
        return not others and (first / SWEEP_FILE).is_file()

    @cached_property
    def by_validation_data(self) -> list[list[ComparedRun]]:
        validated = [run for run in self.runs if "val" in run.summary.data.splits]
        return _grouped(validated, (run.summary.data.splits["val"].fingerprint for run in validated))

    @cached_property
    def scores(self) -> list[str]:
        """Those that pick the best checkpoint first, then the validation loss, then the rest."""
        runs = self.runs
        present = dict.fromkeys(name for run in runs for name in run.summary.metrics)
        return [name for name in dict.fromkeys([*(run.score for run in runs), LOSS, *present]) if name in present]

    def columns(self, num_scores: int | None = None) -> list[str]:
        names = [name for score in self.scores[:num_scores] for name in (score, f"best {score}")]
        is_validated = all("val" in group.runs[0].summary.data.splits for group in self.groups)
        if num_scores is None or not (names and is_validated):
            names.append(TRAINING_LOSS)
        return [name for name in names if any(name in group.values for group in self.groups)]

    def ranked(self, column: str) -> list[Group]:
        """The finished groups that have this value, the best first."""
        is_high = column != TRAINING_LOSS and task_type(self.task).is_higher_better(column.removeprefix("best "))
        groups = [group for group in self.groups if group.status == "finished" and column in group.values]
        return sorted(groups, key=lambda group: group.values[column].mean, reverse=is_high)


def _table(runs: Sequence[ComparedRun]) -> Table:
    # A machine setting separates rows only if one seed was run with several of its values, as in a sweep over it.
    repeats = _grouped(runs, ([run.recipe, run.config.seed] for run in runs))
    compared = {key for same in repeats for key in _differing([run.settings for run in same])}

    def recipe(run: ComparedRun) -> Settings:
        return run.recipe | {key: run.settings[key] for key in compared}

    recipes = _grouped(runs, map(recipe, runs))
    keys = _shown_keys([same[0] for same in recipes], compared)
    groups = []
    for same in recipes:
        settings = {key: same[0].settings[key] for key in keys if key in same[0].settings}
        by_seed = sorted(same, key=lambda run: run.config.seed)
        if finished := [run for run in by_seed if run.is_finished]:
            groups.append(Group(finished, settings))
        groups += [Group([run], settings) for run in by_seed if not run.is_finished]
    return Table(runs[0].config.task, keys, groups)


def _shown_keys(runs: Sequence[ComparedRun], compared: set[str]) -> list[str]:
    """Of one run from each recipe. The data's fingerprints show only where nothing else tells two recipes apart."""
    differing = _differing([run.settings for run in runs])
    if _DATA in differing:
        compared = compared | {"data.path"}
    keys = [key for key in differing if key != _DATA and (key in compared or any(key in run.recipe for run in runs))]
    if _DATA in differing and len(_grouped(runs, ([run.settings.get(k) for k in keys] for run in runs))) < len(runs):
        keys.append(_DATA)
    return sorted(keys, key=lambda key: key != "model.name")


def _warnings(table: Table) -> Iterator[str]:
    runs = table.runs
    by_data = table.by_validation_data
    if len(by_data) > 1:
        sets = "; ".join(some((run.name for run in same), 3) for same in by_data[:8])
        yield f"Scored on {len(by_data)} different sets of validation data, so not comparable: {sets}."
    if names := [run.name for run in runs if "val" not in run.summary.data.splits]:
        yield f"Without validation, and so without scores: {some(names, 3)}."
    if names := [run.name for run in runs if run.config.data.validate_on == "test"]:
        yield f"Scored on the test split, so the best of these scores is too optimistic: {some(names, 3)}."
    if names := [run.name for run in runs if run.summary.status == "interrupted"]:
        yield f"Not finished, and left out of the means: {some(names, 3)}."
    if names := [run.name for run in runs if run.summary.status == "diverged"]:
        yield f"Diverged, and left out of the means: {some(names, 3)}."
    for group in table.groups:
        if len(set(group.seeds)) < len(group.seeds):
            names = [run.name for run in group.runs if group.seeds.count(run.config.seed) > 1]
            yield f"These runs repeat a seed, so their standard deviation is too small: {some(names, 3)}."


@dataclass(frozen=True)
class Comparison:
    runs: list[ComparedRun]
    tables: list[Table]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        groups = [(table, group) for table in self.tables for group in table.groups]
        places = {run.path: at for at, (_, group) in enumerate(groups) for run in group.runs}
        return {
            "runs": [_run_entry(run, places[run.path], groups[places[run.path]][1]) for run in self.runs],
            "groups": [_group_entry(table, group) for table, group in groups],
            "warnings": self.warnings,
        }


def _run_entry(run: ComparedRun, place: int, group: Group) -> dict[str, Any]:
    summary = run.summary
    return {
        "name": run.name,
        "path": str(run.path),
        "task": run.config.task,
        "status": summary.status,
        "cause": summary.cause,
        "seed": run.config.seed,
        "settings": {key: run.settings[key] for key in group.settings},
        "group": place,
        "steps": summary.steps,
        "training_seconds": summary.training_seconds,
        "score": run.score,
        "metrics": summary.metrics,
        "best": summary.best and summary.best.model_dump(),
        "training_loss": run.values.get(TRAINING_LOSS),
    }


def _group_entry(table: Table, group: Group) -> dict[str, Any]:
    return {
        "task": table.task,
        "status": group.status,
        "settings": group.settings,
        "runs": [run.name for run in group.runs],
        "seeds": group.seeds,
        "mean": {name: spread.mean for name, spread in group.values.items()},
        "std": {name: spread.std for name, spread in group.values.items()},
    }


def _has_config(folder: Path) -> bool:
    """A run may have been copied without its checkpoints."""
    return (folder / "config.yaml").is_file() and any((folder / x).exists() for x in ("summary.json", "checkpoints"))


def _find_runs(path: Path) -> list[Path]:
    if _has_config(path):
        return [path]
    if path.name in (SWEEP_FILE, SWEEP_PAGE) and (path.parent / SWEEP_FILE).is_file():
        return []  # the shell expanded SWEEP/* to this file
    if not path.exists():
        raise CheckpointError(f"{path}: no such run; give the folder of a run or a sweep.")
    found = sorted(filter(_has_config, path.iterdir()), key=_natural_order) if path.is_dir() else []
    if not found:
        raise CheckpointError(f"{path} is not a run and holds none; give the folder of a run or a sweep.")
    return found


def _natural_order(path: Path) -> list[Any]:
    """Numbers by their value, so that 8 comes before 16."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?)", path.name)
    return [float(part) if at % 2 else part for at, part in enumerate(parts)]


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    depth = 1
    while len(set(names := [Path(*path.parts[-depth:]).as_posix() for path in paths])) < len(paths):
        depth += 1
    return names


def read_comparison(given: Iterable[Path]) -> Comparison:
    """Of runs, and of folders that hold runs. It needs neither Paddle nor the data."""
    found = list(dict.fromkeys(run.resolve() for path in given for run in _find_runs(path)))
    paths = [path for path in found if (path / "summary.json").exists()]
    if not paths:
        raise ConfigError("There is no run to compare, since none has started; give the folder of a run or a sweep.")
    runs = []
    for name, path in zip(_names(paths), paths, strict=True):
        run = ComparedRun(name, path, load_config(path / "config.yaml"), Summary.read(path), read_history(path))
        with stored_values(path):
            run.values  # noqa: B018 (so that an edited file fails here, with its name)
        runs.append(run)
    tables = [_table(same) for same in _grouped(runs, (run.config.task for run in runs))]
    warnings = [warning for table in tables for warning in _warnings(table)]
    if len(tables) > 1:
        warnings.insert(0, f"These are different tasks, so each has its own table: {some(t.task for t in tables)}.")
    if len(paths) < len(found):
        warnings.append(f"Not started, and left out: {some((path.name for path in found if path not in paths), 3)}.")
    return Comparison(runs, tables, warnings)
