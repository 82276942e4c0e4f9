"""The path arguments that the Python calls share."""

import os
from pathlib import Path

from zoo.errors import ConfigError

PathLike = str | os.PathLike[str]


def expanded(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def output_folder(out: PathLike) -> Path:
    """For a required `out`. An empty one would otherwise mean the current folder."""
    if not os.fspath(out):
        raise ConfigError("--out is empty (an unset shell variable?); give a folder.")
    return Path(out).expanduser()
