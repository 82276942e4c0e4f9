"""Where a command's data comes from: the configured path, values from Python, or the task's demo data."""

import os
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from readers.cache import cache_folder
from readers.dataset import Data, Dataset, Description
from readers.errors import DataError
from readers.hook import Hook, HookError
from readers.ledger import Ledger, Row, read_rows
from readers.loader import num_workers
from readers.order import Stream, generator
from readers.overlap import StoredKeys, to_stored, warn_of_overlap
from readers.splits import SCORED_WHOLE
from zoo.config import flattened, override
from zoo.config.revisions import BEFORE_KEYS
from zoo.errors import CheckpointError, ConfigError, SetupError
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.pretrained import hub
from zoo.pretrained.download import is_url
from zoo.pretrained.source import is_on_the_hub
from zoo.pretrained.vocabulary import find_subwords
from zoo.runs import checkpoint
from zoo.runs.checkpoint import Checkpoint
from zoo.runs.storage import file_sha256, writing
from zoo.runs.training_keys import read_training_keys
from zoo.runtime.console import Bar, Console
from zoo.runtime.imports import check_hook
from zoo.scores import check_chosen_score
from zoo.task import AnyTask, Task

LEDGER = "files.jsonl.gz"  # in a run's folder
_TEST_SPLIT_WARNING = (
    "Warning: training is scored on the test split (data.validate_on), which is called val here. If you choose a "
    "checkpoint or setting by this score, the score will be too optimistic for new data."
)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def stored(task: str, value: Any, console: Console) -> Path:
    """Values from Python as a file in the cache, so that a run can be resumed and evaluated like any other.

    The file is named after its content: the same values always have the same path, and take room once.
    """
    home = cache_folder() / "data"
    with writing(home):
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as folder:
            written = task_type(task).store(value, Path(folder))
            path = written.replace(home / f"{file_sha256(written)[:16]}-{written.name}")
    console.say(f"The data is saved as {path}, so that the run can be resumed and evaluated.")
    return path


@contextmanager
def _located(config: Experiment) -> Iterator[tuple[Experiment, Path]]:
    """Yields the config to read with, and the data's path. Demo data is rewritten each time, so it is never stale."""
    if config.data.path is not None:
        yield config, Path(config.data.path)
        return
    with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as folder:
        task_type(config.task).write_sample(Path(folder))
        yield override(config, {"data.cache": False}), Path(folder)


def _overrides_fine_tuning_read(task: type[AnyTask]) -> bool:
    return any("read_for_fine_tuning" in vars(base) for base in task.__mro__ if base is not Task)


def _earlier_description(config: Experiment, console: Console) -> dict[str, Any] | None:
    """The description of `model.pretrained`, if that is a run of the same task."""
    if not config.model.pretrained or is_url(config.model.pretrained):
        return None
    path = Path(config.model.pretrained).expanduser()
    # Only a task with its own `read_for_fine_tuning` makes `check` contact the Hugging Face Hub.
    if is_on_the_hub(config.model.pretrained) and _overrides_fine_tuning_read(task_type(config.task)):
        path = hub.fetch(config.model.pretrained, console)
    if not checkpoint.holds_weights(path):
        return None
    manifest = checkpoint.find(path, None, lambda _: None, files=()).manifest  # loading its weights reports damage
    return manifest.description if manifest.config["task"] == config.task else None


@contextmanager
def training_data(
    config: Experiment, console: Console, ledger: Ledger | None = None, resumed: str | None = None
) -> Iterator[Data[Description]]:
    """`resumed` is the tokenizer.json of a run that is resumed, if its task has one."""
    kind = task_type(config.task)
    subwords = find_subwords(config, console, resumed) if kind.takes_subwords else None
    earlier = _earlier_description(config, console)
    if config.data.hook is not None:
        check_hook(config.data.hook, num_workers(config.data) > 0)
    with _located(config) as (reading, path):
        with _checking(path, console, ledger) as bar:
            if kind.takes_subwords:
                data = kind.read_with_subwords(reading, path, bar, subwords)
            elif earlier is None:
                data = kind.read(reading, path, bar)
            else:
                data = kind.read_for_fine_tuning(reading, path, bar, earlier)
            if "train" not in data.splits:
                raise ConfigError(f"task: its `read` gave the splits {list(data.splits)}; name one of them `train`.")
            data = _with_chosen_validation(data, reading, path, bar)
        if config.eval.score is not None and "val" in data.splits:
            check_chosen_score(kind(config, data.description))
        notes = list(data.detected) if config.data.path is not None else []
        if config.data.validate_on == "test":
            notes.append(_TEST_SPLIT_WARNING)
        yield _with_hook(replace(data, detected=notes), config)


def _with_chosen_validation(data: Data[Description], config: Experiment, path: Path, bar: Bar) -> Data[Description]:
    """The built-in readers follow `data.validate_on`. A user's `read` need not know of it."""
    kind = task_type(config.task)
    splits = dict(data.splits)
    if config.data.validate_on == "none":
        splits.pop("val", None)
    elif config.data.validate_on == "test" and not kind.read.__module__.startswith("zoo."):
        try:
            splits["val"] = _read_split(kind(config, data.description), path, "test", bar).splits["test"]
        except DataError as error:
            raise DataError(f"data.validate_on is test, but that split cannot be read: {error}") from error
    return replace(data, splits=splits)


def _with_hook(data: Data[Description], config: Experiment) -> Data[Description]:
    """Adds `data.hook`, and tries it on one sample, so that a faulty hook fails before a run writes anything."""
    if config.data.hook is None:
        return data
    train = data.splits["train"]
    dataset = train.dataset.with_hook(Hook(config.data.hook))
    try:
        dataset.load(0, generator(Stream.SAMPLE, config.seed))
    except HookError:
        raise
    except (DataError, OSError):
        pass  # the sample is at fault and not the hook; training reports it later
    return replace(data, splits={**data.splits, "train": replace(train, dataset=dataset)})


def _read_split(task: AnyTask, path: Path, split: str, bar: Bar) -> Data[Description]:
    data = task.read_split(path, split, bar)
    if split not in data.splits:
        raise DataError(
            f"task: its `read_split` was asked for `{split}`, but gave the splits {list(data.splits)}; "
            "return the requested split."
        )
    return data


def _read_scored(task: AnyTask, path: Path, split: str, bar: Bar) -> Data[Description]:
    """Reads a split to evaluate. `val` means the split that the run validated on, which may be the test split."""
    validate_on = task.config.data.validate_on
    if split != "val" or validate_on == "val":
        return _read_split(task, path, split, bar)
    source = "test" if validate_on == "test" else "val"
    try:
        data = _read_split(task, path, source, bar)
    except DataError as error:
        if validate_on == "test":
            why = "For this run val means the test split; add -o data.validate_on=val to read the real val split."
        else:
            why = "This run had no validation split (data.validate_on); try --split test or train."
        raise DataError(f"{error} {why}") from error
    return replace(data, splits={"val": data.splits[source]})


def _evaluation_notes(data: Data[Description], config: Experiment, split: str) -> list[str]:
    notes = list(data.detected) if config.data.path is not None else []
    if config.data.validate_on == "test" and split == "val":
        notes.append("The test split is scored as val, as it was in training (data.validate_on).")
    if config.data.validate_on != "val" and split != "train" and SCORED_WHOLE in notes:
        notes.append("Warning: the run had no validation split. If this is the run's data, it trained on all of it.")
    return notes


def _reject_training_data(data: Data[Description], split: str, found: Checkpoint | None, path: Path) -> None:
    """If a run had no validation split, a reader may return the training data for a split that does not exist."""
    if found is None or split == "train" or found.manifest.config["data"].get("validate_on", "val") == "val":
        return
    if data.splits[split].fingerprint == found.manifest.fingerprints["train"]:
        raise DataError(
            f"{path}: has no split {split}, and the run trained on all of it (data.validate_on); "
            "choose another --split, such as train, or give other --data."
        )


@contextmanager
def evaluation_data(
    task: AnyTask, split: str, console: Console, found: Checkpoint | None = None
) -> Iterator[Data[Description]]:
    """`found` is the model's checkpoint. A validation split taken from training stays the same if a file is lost."""

    @contextmanager
    def read(ledger: Ledger | None) -> Iterator[Data[Description]]:
        with _located(task.config) as (reading, path):
            with _checking(path, console, ledger) as bar:
                data = _read_scored(task.with_config(reading), path, split, bar)
            _reject_training_data(data, split, found, path)
            yield replace(data, detected=_evaluation_notes(data, task.config, split))

    is_own = found is not None and found.manifest.config["data"]["path"] == task.config.data.path
    is_held_out = is_own and getattr(task.description, "held_out_from", None)
    with ExitStack() as stack:
        yield read_as_before(read, task.config, found if is_held_out else None, stack)[0]


def checked_against_training(
    data: Data[Description],
    split: str,
    config: Experiment,
    trained_on: Mapping[str, Any],
    run: Path | None,
    console: Console,
) -> Data[Description]:
    """Adds warnings about samples that also occur in the training data.

    `trained_on` is the run's `data` section. That data is read again unless the folder `run` has its stored keys.
    """
    part = data.splits[split]
    if split == "train" or not part.keys:
        return data
    try:
        training = (run and read_training_keys(run)) or _keys_from_data(config, trained_on, console)
    except DataError as error:
        return replace(data, detected=[*data.detected, f"The split was not checked against training: {error}"])
    warn_of_overlap(training, part.keys, part.findings)
    return data


def _keys_from_data(config: Experiment, settings: Mapping[str, Any], console: Console) -> StoredKeys:
    if (path := settings.get("path")) is None:
        return {}
    if not Path(path).exists():
        raise DataError(f"the training data, {path}, no longer exists.")
    as_trained = {**BEFORE_KEYS, **flattened({"data": settings}), "data.hook": None, "model.pretrained": None}
    if task_type(config.task).takes_subwords:  # the keys are of the text, and the vocabulary's file may be gone
        as_trained |= {"data.vocabulary": None, "data.max_unknown": 1.0}
    with training_data(override(config, as_trained), console) as data:
        return to_stored(data.splits["train"].keys)


def example_split(config: Experiment) -> str:
    """The split on which an export is checked and scored."""
    return "train" if config.data.validate_on == "none" else "val"


@contextmanager
def example_data(task: AnyTask, console: Console) -> Iterator[Dataset]:
    """Real samples without augmentation, on which an export is checked."""
    split = example_split(task.config)
    with evaluation_data(task, split, console) as data:
        yield data.splits[split].dataset


@contextmanager
def _checking(path: Path, console: Console, ledger: Ledger | None) -> Iterator[Bar]:
    try:
        with console.bar("Checking files") as bar, ledger.opened() if ledger else nullcontext():
            yield bar
    except MemoryError:
        raise SetupError(f"{path}: memory ran out while it was checked; free some memory, or give less data.") from None


def new_ledger(
    config: Experiment, earlier: Callable[[], Iterable[Row]] = tuple, suspects: Collection[str] | None = None
) -> Ledger | None:
    return None if config.data.path is None else Ledger(Path(config.data.path), earlier, suspects)


def read_as_before(
    read: Callable[[Ledger | None], AbstractContextManager[Data[Description]]],
    config: Experiment,
    found: Checkpoint | None,
    stack: ExitStack,
) -> tuple[Data[Description], Ledger | None]:
    """Reads the data as the checkpoint's run saw it, if it differs only by lost files. Otherwise reads it as it is."""
    if found is not None and (ledger := _stored_ledger(config, found)):
        try:
            data = stack.enter_context(read(ledger))
        except DataError:
            if not (ledger.absent or ledger.used):
                raise
        else:
            is_same = all(found.manifest.fingerprints.get(name) == s.fingerprint for name, s in data.splits.items())
            if is_same or not (ledger.absent or ledger.used):
                return data, ledger
    ledger = new_ledger(config)
    return stack.enter_context(read(ledger)), ledger


def _stored_ledger(config: Experiment, found: Checkpoint) -> Ledger | None:
    path = found.run_folder / LEDGER
    if not path.is_file():
        return None
    suspects = [name for names in found.manifest.progress.skipped_samples.values() for name in names]
    try:
        return new_ledger(config, partial(read_rows, path), suspects)
    except (OSError, EOFError, zlib.error, ValueError, TypeError) as error:
        raise CheckpointError(
            f"{path} is damaged ({error}); delete it. It is needed only if data files are lost."
        ) from error
