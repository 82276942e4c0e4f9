"""Files that are either whole or absent, whenever the process dies."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from readers.errors import DataError
from readers.files import hash_file
from readers.locks import UNSUPPORTED
from zoo.errors import SetupError


def to_json(value: Any, indent: int | None = 2) -> bytes:
    """Strict JSON in UTF-8. The undecodable bytes of a file's name come out as JSON escapes."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)
    return f"{text}\n".encode("utf-8", "backslashreplace")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a full disk or a missing permission into a message."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"Could not write {path} ({cause}); check the free space and the permissions.") from error


def make_folder(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


def make_empty_folder(folder: Path) -> None:
    """For `--out`, which never adds to a user's files."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} is not empty; choose a new folder for --out.")
    make_folder(folder)


def sync(path: Path) -> bool:
    """Make a file's content, or a folder's list of names, survive a power cut. False if the drive cannot."""
    if path.is_dir() and sys.platform == "win32":
        return True  # Windows cannot open a folder
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        return False
    finally:
        os.close(descriptor)
    return True


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        partial.write_bytes(content)
        sync(partial)
        partial.replace(path)


def file_sha256(path: Path) -> str:
    return hash_file(path, hashlib.sha256())
