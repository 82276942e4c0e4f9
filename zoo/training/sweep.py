"""`zoo sweep`: a folder of runs, trained one after another, and sweep.json, which records each run's settings.

All checks run before the first run starts.
"""

import gc
import itertools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from filelock import Timeout
from pydantic import BaseModel, Field

from readers.errors import InputError, some
from readers.locks import Lock
from zoo.config import SetKeys, differences, flattened, from_values
from zoo.data import training_data
from zoo.distributed.placement import Placement
from zoo.errors import CheckpointError, ConfigError, Diverged, Interrupted
from zoo.experiment import Experiment
from zoo.pretrained.source import find_source
from zoo.reporting.comparison import MACHINE, SWEEP_FILE
from zoo.runs.checkpoint import is_run
from zoo.runs.run_folder import LOCK, remove_if_unused
from zoo.runs.storage import make_folder, to_json, write_atomically, writing
from zoo.runs.summary import Summary
from zoo.runtime import cpu
from zoo.runtime.console import Console
from zoo.training import launch
from zoo.training.grid import Values, folder_name, in_words
from zoo.training.job import Job
from zoo.training.supervisor import supervise

Recipe = Callable[[Values], Experiment]  # the sweep's config with some values changed

_AGAIN = "Run the same command again to continue the sweep."
_PROCESS_WIDE = ("device", "cpu.", "gpu.")  # a process keeps some of these once it has trained
_NOT_FOR_READERS = {"seed", "optimizer", "schedule"}


class _Entry(BaseModel):
    values: dict[str, Any]  # those of `--over`, and the seed
    # As it was asked for. The run's own config.yaml may also have settings that came with pretrained weights.
    config: dict[str, Any]


class _Record(BaseModel):
    format_version: Literal[1] = 1
    runs: dict[str, _Entry] = Field(default_factory=dict)  # by the name of the folder


@dataclass(frozen=True)
class Trial:
    values: Values
    config: Experiment
    set_keys: SetKeys
    name: str = ""


@contextmanager
def _naming_in_errors(values: Values) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if values:
            error.args = (f"With {in_words(values)}: {error}",)
        raise


def plan(
    recipe: Recipe, keys_of: Callable[[Values], SetKeys], combinations: Sequence[Values], num_seeds: int
) -> list[Trial]:
    """Every combination gets its first seed before any gets its second."""
    trials = []
    for offset in range(num_seeds):
        for values in combinations:
            with _naming_in_errors(values):
                seeded = {key: value for key, value in values.items() if key != "seed"}
                seeded["seed"] = recipe(values).seed + offset
                trials.append(Trial(seeded, recipe(seeded), keys_of(seeded)))
    return trials


def run_sweep(trials: Sequence[Trial], recipe: Recipe, out: Path, nproc: int, quiet: bool) -> None:
    launch.check_nproc(nproc)
    if Placement.from_environment().size > 1:
        raise ConfigError("A sweep cannot run under Paddle's launcher; start it alone, with --nproc.")
    console = Console(quiet)
    with _claimed(out):
        record = _started_runs(out, recipe, {key for trial in trials for key in trial.values})
        trials = _named(trials, record)
        _check_data(trials, record, recipe, out, console)
        for trial in trials:
            record.runs.setdefault(trial.name, _Entry(values=trial.values, config=trial.config.model_dump(mode="json")))
        write_atomically(out / SWEEP_FILE, to_json(record.model_dump()))
        for number, trial in enumerate(trials, 1):
            status = _status(out / trial.name)
            remark = f" ({status} earlier)" if status else ""
            console.say(f"Run {number} of {len(trials)}: {trial.name}{remark}")
            if _is_due(out / trial.name):
                _train(trial, out, nproc, quiet)
                gc.collect()  # a diverged run's model was still held by its exception when the run cleaned up
                cpu.return_freed_memory()


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Lock the folder. A new folder is removed again if the sweep is rejected."""
    is_new = not out.exists()
    is_free = is_new or (out.is_dir() and {path.name for path in out.iterdir()} <= {LOCK, f".{SWEEP_FILE}.partial"})
    if not is_free and not (out / SWEEP_FILE).is_file():
        raise CheckpointError(f"{out} is not empty and is not a sweep; choose a new or empty folder for --out.")
    make_folder(out)
    lock = Lock(out / LOCK)
    with writing(out):
        try:
            lock.acquire(timeout_s=0)  # on a drive without locks, each run says so
        except Timeout:
            raise CheckpointError(f"Another sweep is running in {out}; stop it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
        if is_new:
            remove_if_unused(out)


def _started_runs(out: Path, recipe: Recipe, swept: set[str]) -> _Record:
    """The runs that have started. It is an error if the recipe no longer gives their settings."""
    path = out / SWEEP_FILE
    try:
        record = _Record.model_validate(json.loads(path.read_bytes())) if path.exists() else _Record()
    except (OSError, ValueError, RecursionError) as error:
        raise CheckpointError(f"{path} is damaged; restore it, or choose another --out.") from error
    started = {name: entry for name, entry in record.runs.items() if name == Path(name).name and is_run(out / name)}
    for name, entry in started.items():
        old = from_values(entry.config, str(path)).model_dump(mode="json")  # with the keys that later releases added
        entry.values = {key: value for key, value in flattened(old).items() if key in swept} | entry.values
        try:
            new = recipe(entry.values).model_dump(mode="json")
        except ConfigError as error:
            raise CheckpointError(
                f"{out / name} was trained with a different config; choose another --out. {error}"
            ) from error
        changes = [f"{key} was {a}, now {b}" for key, (a, b) in differences(old, new).items() if _is_recipe_key(key)]
        if changes:
            raise CheckpointError(
                f"{out / name} was trained with a different config: {some(changes)}. Restore those settings, choose "
                "another --out, or delete the runs that you no longer need."
            )
        entry.config = old
    return _Record(runs=started)


def _is_recipe_key(key: str) -> bool:
    return not key.startswith(MACHINE)


def _named(trials: Sequence[Trial], record: _Record) -> list[Trial]:
    """A run is known by its settings, so it is found again however they are spelt, and is never trained twice."""
    swept = {key for trial in trials for key in trial.values}
    swept |= {key for entry in record.runs.values() for key in entry.values}

    def identity(config: dict[str, Any]) -> str:
        return json.dumps(
            {k: v for k, v in flattened(config).items() if _is_recipe_key(k) or k in swept}, sort_keys=True
        )

    names = {identity(entry.config): name for name, entry in record.runs.items()}
    taken = {name.lower() for name in record.runs}  # some file systems ignore the case
    named: dict[str, Trial] = {}
    for trial in trials:
        key = identity(trial.config.model_dump(mode="json"))
        if key not in names:
            stem = folder_name(trial.values)
            candidates = (stem if number == 1 else f"{stem}_{number}" for number in itertools.count(1))
            names[key] = next(name for name in candidates if name.lower() not in taken)
            taken.add(names[key].lower())
        named.setdefault(names[key], replace(trial, name=names[key]))
    return list(named.values())


def _status(run: Path) -> str | None:
    return Summary.read(run).status if (run / "summary.json").exists() else None


def _is_due(run: Path) -> bool:
    return _status(run) in (None, "interrupted")


def _check_data(trials: Sequence[Trial], record: _Record, recipe: Recipe, out: Path, console: Console) -> None:
    """Check the data and weights of each new run, and that the data is still that of the finished runs."""
    known: dict[str, dict[str, str]] = {}

    def fingerprints(values: Values, config: Experiment) -> dict[str, str]:
        key = config.model_dump_json(exclude=_NOT_FOR_READERS)
        if key not in known:
            with _naming_in_errors(values), training_data(config, console) as data:
                known[key] = {name: split.fingerprint for name, split in data.splits.items()}
        return known[key]

    new = [trial for trial in trials if trial.name not in record.runs]
    for trial in new:
        fingerprints(trial.values, trial.config)
    for name in dict.fromkeys(filter(None, (trial.config.model.pretrained for trial in new))):
        find_source(name, console)
    for name, entry in record.runs.items():
        config = recipe(entry.values)
        if (new or config.data.path != entry.config["data"]["path"]) and _status(out / name) == "finished":
            splits = Summary.read(out / name).data.splits
            if {key: split.fingerprint for key, split in splits.items()} != fingerprints(entry.values, config):
                raise CheckpointError(
                    f"{out / name} was trained on other data than {config.data.path or 'the built-in data'} holds now; "
                    "restore the data, or choose another --out."
                )


def _train(trial: Trial, out: Path, nproc: int, quiet: bool) -> None:
    folder = out / trial.name
    job = Job(trial.config, trial.name, folder, resume=is_run(folder), quiet=quiet, set_keys=trial.set_keys)
    say = Console(quiet).say
    try:
        if nproc == 1 and sys.platform == "linux" and any(key.startswith(_PROCESS_WIDE) for key in trial.values):
            supervise(job, nproc, Placement(), say)
        else:
            launch.train(job, nproc)
    except Diverged as error:
        say(f"{error} The sweep continues.")
    except Interrupted as error:
        raise Interrupted(error.number, _AGAIN) from error
