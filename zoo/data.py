"""Where a command's data comes from: the configured path, values from Python, or the task's built-in sample."""

import os
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from readers.dataset import Data, Description
from readers.errors import DataError
from readers.ledger import Ledger, Row, read_rows
from readers.scan import cache_folder
from zoo.config import override
from zoo.errors import CheckpointError, ConfigError, SetupError
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.runs import checkpoint
from zoo.runs.checkpoint import Checkpoint
from zoo.runs.storage import file_sha256, writing
from zoo.runtime.console import Bar, Console
from zoo.task import AnyTask

LEDGER = "files.jsonl.gz"  # in a run's folder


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
    console.say(f"The data is kept as {path}, for resuming and evaluating.")
    return path


@contextmanager
def _located(config: Experiment) -> Iterator[tuple[Experiment, Path]]:
    """The built-in data is written afresh each time, so it can never be stale."""
    if config.data.path is not None:
        yield config, Path(config.data.path)
        return
    with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as folder:
        task_type(config.task).write_sample(Path(folder))
        yield override(config, {"data.cache": False}), Path(folder)


def _earlier_description(config: Experiment) -> dict[str, Any] | None:
    """That of `model.pretrained`, if it is a run of the same task."""
    if not config.model.pretrained:
        return None
    path = Path(config.model.pretrained).expanduser()
    if not checkpoint.holds_weights(path):
        return None
    manifest = checkpoint.find(path, None, lambda _: None, files=()).manifest  # loading its weights reports damage
    return manifest.description if manifest.config["task"] == config.task else None


@contextmanager
def training_data(config: Experiment, console: Console, ledger: Ledger | None = None) -> Iterator[Data[Description]]:
    kind = task_type(config.task)
    earlier = _earlier_description(config)
    with _located(config) as (reading, path):
        with _checking(path, console, ledger) as bar:
            if earlier is None:
                data = kind.read(reading, path, bar)
            else:
                data = kind.read_for_fine_tuning(reading, path, bar, earlier)
        if "train" not in data.splits:
            raise ConfigError(f"task: its `read` gave the splits {list(data.splits)}; name one of them `train`.")
        yield data if config.data.path is not None else replace(data, detected=())


@contextmanager
def evaluation_data(
    task: AnyTask, split: str, console: Console, found: Checkpoint | None = None
) -> Iterator[Data[Description]]:
    """`found` is the model's checkpoint. A split that its run held out stays the same when a file of it is lost."""

    @contextmanager
    def read(ledger: Ledger | None) -> Iterator[Data[Description]]:
        with _located(task.config) as (reading, path):
            with _checking(path, console, ledger) as bar:
                data = task.with_config(reading).read_split(path, split, bar)
            if split not in data.splits:
                raise DataError(
                    f"task: its `read_split` was asked for `{split}`, but gave the splits {list(data.splits)}; "
                    "have it return the one that is asked for."
                )
            yield data if task.config.data.path is not None else replace(data, detected=())

    is_own = found is not None and found.manifest.config["data"]["path"] == task.config.data.path
    is_held_out = is_own and getattr(task.description, "held_out_from", None)
    with ExitStack() as stack:
        yield read_as_before(read, task.config, found if is_held_out else None, stack)[0]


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
    """The data of the checkpoint's run, if lost files are all that differs. Otherwise the data as it is today."""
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
    path = found.folder.parent.parent / LEDGER
    if not path.is_file():
        return None
    suspects = [name for names in found.manifest.progress.skipped_samples.values() for name in names]
    try:
        return new_ledger(config, partial(read_rows, path), suspects)
    except (OSError, EOFError, zlib.error, ValueError, TypeError) as error:
        raise CheckpointError(f"{path} is damaged ({error}); delete it, since only lost files need it.") from error
