"""Where a command's data comes from: the configured path, values from Python, or the task's built-in sample."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from readers.dataset import Data
from readers.scan import cache_folder
from zoo.config import override
from zoo.engine import checkpoint
from zoo.engine.console import Console
from zoo.engine.storage import file_sha256, writing
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.task import Task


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
def training_data(config: Experiment, console: Console) -> Iterator[Data[Any]]:
    kind, earlier = task_type(config.task), _earlier_description(config)
    with _located(config) as (reading, path):
        with console.bar("Checking files") as bar:
            if earlier is None:
                data = kind.read(reading, path, bar)
            else:
                data = kind.read_for_fine_tuning(reading, path, bar, earlier)
        yield data if config.data.path is not None else replace(data, detected=())


@contextmanager
def evaluation_data(task: Task[Any, Any], split: str, console: Console) -> Iterator[Data[Any]]:
    with _located(task.config) as (reading, path):
        with console.bar("Checking files") as bar:
            data = type(task)(reading, task.description).read_split(path, split, bar)
        yield data if task.config.data.path is not None else replace(data, detected=())
