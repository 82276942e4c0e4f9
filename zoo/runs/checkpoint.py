"""Checkpoints on disk: a folder of safetensors files and a JSON manifest, with checksums and no pickle."""

import hashlib
import itertools
import json
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load_file, save_file

from zoo.errors import CheckpointError
from zoo.runs.progress import RunProgress
from zoo.runs.storage import file_sha256, sync, to_json, write_atomically, writing

FORMAT_VERSION = 1
FORMAT_NAME = "paddle-zoo"
MANIFEST = "checkpoint.json"
WEIGHTS = "model.safetensors"
STATE = "state.safetensors"
AVERAGE = "average.json"  # beside the weights that `zoo average` made
_REMEDY = "use an earlier checkpoint or copy it again"
_TIMED_KEPT = 2
_NAME = re.compile(r"step-([0-9]+)")


class Damaged(CheckpointError):
    """The files are not as they were written."""


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    description: dict[str, Any]
    fingerprints: dict[str, str]
    progress: RunProgress
    weights_sha256: str
    is_timed: bool = False  # saved only because checkpoint.every_minutes had passed
    origin: str | None = None  # the weights that `convert` made it from
    files: dict[str, str] = {}  # name -> SHA-256


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_sealed(path: Path, content: Mapping[str, Any]) -> None:
    """JSON with a checksum of itself."""
    write_atomically(path, to_json({**content, "checksum": _checksum(content)}))


def read_sealed(path: Path, newest_version: int, remedy: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError) as error:
        raise _damaged(path, "is missing or cut short", remedy) from error
    if not isinstance(content, dict) or content.pop("checksum", None) != _checksum(content):
        raise _damaged(path, "does not match its checksum", remedy)
    if content["format_version"] > newest_version:
        raise CheckpointError(
            f"{path.parent} has format version {content['format_version']}, and this paddle-zoo reads up to "
            f"{newest_version}; upgrade it."
        )
    return content


def verify_file(path: Path, sha256: str, remedy: str, if_missing: str = "") -> None:
    if not path.is_file():
        raise _damaged(path, f"is missing{if_missing}", remedy)
    if file_sha256(path) != sha256:
        raise _damaged(path, "does not match its checksum", remedy)


def _damaged(path: Path, cause: str, remedy: str) -> Damaged:
    return Damaged(f"{path.parent} is damaged: {path.name} {cause}; {remedy}.")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path, files: tuple[str, ...] = (WEIGHTS,)) -> "Checkpoint":
        """Reads the manifest and verifies the files that will be needed."""
        manifest = Manifest.model_validate(read_sealed(folder / MANIFEST, FORMAT_VERSION, _REMEDY))
        for name in files:
            advice = " (weights alone cannot resume; fine-tune them with model.pretrained)" if name == STATE else ""
            verify_file(folder / name, manifest.files.get(name, ""), _REMEDY, advice)
        return cls(folder, manifest)

    @property
    def run_folder(self) -> Path:
        """Where its run is, unless the checkpoint was copied out of it."""
        return self.folder.parent.parent

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return load_file(self.folder / name)


class Checkpoints:
    """The `checkpoints` folder of a run."""

    def __init__(self, run: Path) -> None:
        self.folder = run / "checkpoints"

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:08d}"

    def steps(self) -> list[int]:
        """Newest first."""
        matches = (_NAME.fullmatch(path.name) for path in self.folder.glob("step-*"))
        return sorted((int(match[1]) for match in matches if match), reverse=True)

    def latest(self, files: tuple[str, ...], say: Callable[[str], None]) -> Checkpoint | None:
        """The newest whole one, or None if none was ever written."""
        errors = []
        for step in self.steps():
            try:
                found = Checkpoint.open(self.path(step), files)
            except Damaged as error:
                errors.append(error)
                continue
            for problem in errors:
                say(f"{str(problem).rpartition(';')[0]}; using {found.folder.name} instead.")
            return found
        if errors:
            raise errors[0]
        return None

    def save(self, manifest: Manifest, weights: dict[str, np.ndarray], state: dict[str, np.ndarray]) -> None:
        """The folder gets its name only once it is whole and on the disk."""
        final = self.path(manifest.progress.step)
        partial = final.with_name(f".{final.name}.partial")
        with writing(final):
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            try:
                write_checkpoint(partial, manifest, {WEIGHTS: weights, STATE: state})
                partial.rename(final)
                sync(self.folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    def amend(self, manifest: Manifest) -> None:
        """Replace the manifest of a step whose tensors are saved already."""
        saved = Checkpoint.open(self.path(manifest.progress.step), files=())
        _write_manifest(saved.folder, manifest.model_copy(update={"files": saved.manifest.files}))

    def scheduled(self, count: int) -> list[int]:
        """The newest steps, without those that were saved by the clock, which differ from machine to machine."""
        steps = (step for step in self.steps() if not Checkpoint.open(self.path(step), files=()).manifest.is_timed)
        return list(itertools.islice(steps, count))

    def prune(self, keep: int) -> None:
        """Keeps the newest, and the best that each of those knew of, in case a resume falls back on it."""
        steps = self.steps()
        try:
            kept = {*self.scheduled(keep), *steps[: min(keep, _TIMED_KEPT)]}
            best = {Checkpoint.open(self.path(step), files=()).manifest.progress.best_step for step in kept}
        except Damaged:
            return  # its best step is unknown, so keep all until it is no longer among the newest
        with writing(self.folder):
            for step in set(steps) - kept - best:
                self.path(step).rename(self.folder / f".{self.path(step).name}.old")
            for leftover in (*self.folder.glob(".step-*.partial"), *self.folder.glob(".step-*.old")):
                shutil.rmtree(leftover)

    def set_aside_after(self, step: int) -> None:
        """Damaged checkpoints that a resume passed over would block their steps. They are kept, renamed."""
        for later in self.steps():
            if later > step:
                copies = len(list(self.folder.glob(f"damaged-*-{self.path(later).name}")))
                self.path(later).rename(self.folder / f"damaged-{copies + 1}-{self.path(later).name}")


def write_checkpoint(folder: Path, manifest: Manifest, contents: Mapping[str, dict[str, np.ndarray]]) -> None:
    """`contents` has the arrays of each safetensors file."""
    files = {}
    for name, arrays in contents.items():
        save_file(arrays, folder / name, metadata={"format": FORMAT_NAME})
        (folder / name).chmod(folder.stat().st_mode & 0o666)  # safetensors makes it private
        sync(folder / name)
        files[name] = file_sha256(folder / name)
    _write_manifest(folder, manifest.model_copy(update={"files": files}))
    sync(folder)


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    write_sealed(folder / MANIFEST, manifest.model_dump())


def locate(path: Path) -> tuple[Path, str | None]:
    """The run or checkpoint folder that a path means, and `best` or `latest` if it ends so."""
    if path.name in ("best", "latest") and not path.exists():
        return (path.parent.parent if path.parent.name == "checkpoints" else path.parent), path.name
    if path.name in (MANIFEST, WEIGHTS, STATE, "model", "state", "checkpoint") and not path.is_dir():
        return path.parent, None
    return (path.parent if path.name == "checkpoints" and not is_run(path) else path), None


def is_run(folder: Path) -> bool:
    return (folder / "config.yaml").is_file() and (folder / "checkpoints").is_dir()


def is_checkpoint(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() or (folder.is_dir() and _NAME.fullmatch(folder.name) is not None)


def holds_weights(path: Path) -> bool:
    """Whether a path means a checkpoint, or a run that has saved one."""
    folder, _ = locate(path)
    return is_checkpoint(folder) or bool(Checkpoints(folder).steps())


def find(path: Path, which: str | None, say: Callable[[str], None], files: tuple[str, ...] = (WEIGHTS,)) -> Checkpoint:
    """The checkpoint named, or a run's `best` or `latest`: by default its latest, or with early stopping its best."""
    folder, named = locate(path)
    if is_checkpoint(folder):
        return Checkpoint.open(folder, files)
    checkpoints = Checkpoints(folder)
    latest = checkpoints.latest(files, say)
    if latest is None:
        if not path.exists():
            raise CheckpointError(f"{path}: no such run or checkpoint; give the folder that `train` printed.")
        if (path / "export.json").exists():
            raise CheckpointError(
                f"{path} is an export, which works only with `predict` and `eval`; give the run that it was made from."
            )
        raise CheckpointError(
            f"{path} holds no checkpoint; give the folder of a run that has saved one. For a plain weights file, run "
            "`zoo convert` first, or fine-tune it with model.pretrained."
        )
    progress = latest.manifest.progress
    which = which or named or ("best" if latest.manifest.config["eval"]["patience"] else "latest")
    if which == "latest" or progress.best_step in (None, progress.step):
        return latest
    return Checkpoint.open(checkpoints.path(progress.best_step or 0), files)
