"""Runs and exports are data: no module is imported from inside one unless the user says to trust it."""

import functools
import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path

from zoo.errors import ConfigError

VARIABLE = "PADDLE_ZOO_TRUST"  # a variable, so that the processes of ranks and benchmarks inherit it
_log = logging.getLogger(__name__)


@contextmanager
def trusting(is_trusted: bool) -> Iterator[None]:
    sets_it = is_trusted and not _is_trusting()
    if sets_it:
        os.environ[VARIABLE] = "1"
    try:
        yield
    finally:
        if sets_it:
            del os.environ[VARIABLE]


def _is_trusting() -> bool:
    return os.environ.get(VARIABLE) == "1"


def _has_key(path: Path, key: str) -> bool:
    """Other programs' files have the same names as ours."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return False  # and so it would not open as a run either
    return isinstance(content, dict) and key in content


def is_stored(folder: Path) -> bool:
    """Whether this is a run, a checkpoint or an export."""
    sealed = [folder / "export.json", folder / "checkpoint.json", *folder.glob("checkpoints/*/checkpoint.json")]
    if any(_has_key(path, "checksum") for path in sealed):
        return True
    return (folder / "config.yaml").exists() and _has_key(folder / "summary.json", "steps")


def _stored_around(path: Path) -> Path | None:
    """By the path as it is given, and by where its links lead."""
    folders = dict.fromkeys(folder for form in (path.absolute(), path.resolve()) for folder in (form, *form.parents))
    return next(filter(is_stored, folders), None)


def _files(module: str) -> Iterator[Path]:
    """Those that importing it would run, found without running any."""
    search: Sequence[str] = [*sys.path, str(Path.cwd())]
    parts = module.split(".")
    for depth, part in enumerate(parts, 1):
        if (loaded := sys.modules.get(".".join(parts[:depth]))) is not None:
            search = list(getattr(loaded, "__path__", ()))
        elif spec := PathFinder.find_spec(part, list(search)):
            yield from [Path(spec.origin)] if spec.origin else []
            search = _own_locations(part, search) if spec.origin is None else spec.submodule_search_locations or ()
        else:
            return


def _own_locations(package: str, search: Sequence[str]) -> list[str]:
    """Of a package without `__init__.py`, which may be spread over several folders."""
    return [str(Path(folder, package)) for folder in search]


def allow_import(module: str, key: str) -> None:
    """Rejects a module inside a run or an export. Otherwise, lets Python search the current folder too."""
    doubtful = [] if _is_trusting() else _files(module)
    for file in doubtful:
        if folder := _stored_around(file):
            raise ConfigError(
                f"{key}: {module} is code inside the run or export {folder} ({file.name}), so it is not imported. "
                "Read it, and if you trust it, add --trust (in Python, zoo.load(..., trust=True))."
            )
    # It stays, so that reader workers find the module too. From a run, it would offer that run's files to any import.
    if str(Path.cwd()) not in sys.path and (_is_trusting() or not _stored_around(Path.cwd())):
        sys.path.append(str(Path.cwd()))


@functools.cache
def name_import(module: str, key: str, source: str) -> None:
    """Says, once, that a stored config names code from outside this package."""
    if module not in sys.modules:
        files = list(_files(module))
        _log.warning("%s names the outside module %s in %s%s.", source, module, key, f" ({files[-1]})" if files else "")
