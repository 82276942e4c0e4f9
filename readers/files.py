"""Listing folders and resolving listed paths, the same way on every system."""

import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from readers.errors import DataError, some, unreadable
from readers.ledger import absent_entries

_LEFTOVERS = frozenset(
    {
        "__macosx",
        "__pycache__",
        "@eadir",
        "$recycle.bin",
        "system volume information",
        "lost+found",
        "thumbs.db",
        "ehthumbs.db",
        "desktop.ini",
        "icon\r",
    }
)
_ABSOLUTE = re.compile("(?:[A-Za-z]:)?/")


def is_leftover(name: str) -> bool:
    """Hidden files, and what archivers, file browsers and notebooks leave behind."""
    return name.startswith(".") or name.lower() in _LEFTOVERS or name.endswith(":Zone.Identifier")


def canonical(name: str) -> str:
    """One spelling for a name: macOS stores accents decomposed, and other systems composed."""
    return unicodedata.normalize("NFC", name)


def as_file_name(text: str, length: int = 60) -> str:
    """A user's text as part of the name of a file that we write."""
    return re.sub(r"[^\w.-]+", "_", text)[:length]


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts by code point, but runs of digits by value: 1, 2, 10."""
    parts = re.split(r"([0-9]+)", canonical(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_folder(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the sub-folders and of the files, in natural order and without leftovers."""
    is_folder = dict(absent_entries(folder))
    try:
        with os.scandir(folder) as entries:
            is_folder |= {entry.name: entry.is_dir() for entry in entries}
    except OSError as error:
        if not (is_folder and isinstance(error, FileNotFoundError)):
            raise DataError(
                f"{folder}: cannot be listed ({error.strerror}); check the path and its permissions."
            ) from error
    found = sorted((entry for entry in is_folder.items() if not is_leftover(entry[0])), key=lambda e: natural_key(e[0]))
    return [name for name, is_dir in found if is_dir], [name for name, is_dir in found if not is_dir]


def walk(folder: Path, parents: frozenset[Path] = frozenset()) -> Iterator[str]:
    """The relative paths of all files below a folder, in natural order and without leftovers."""
    real = folder.resolve()
    if real in parents:
        raise DataError(f"{folder}: this link leads back to a folder that contains it; remove it.")
    folders, files = list_folder(folder)
    yield from files
    for name in folders:
        yield from (f"{name}/{inner}" for inner in walk(folder / name, parents | {real}))


def find_named(names: list[str], wanted: tuple[str, ...], folder: Path, setting: str) -> str | None:
    """The one entry of a folder that has any of the wanted names, in any letter case."""
    matches = [name for name in names if name.lower() in wanted]
    if len(matches) > 1:
        raise DataError(f"{folder}: cannot choose between {' and '.join(matches)}; keep one or set {setting}.")
    return matches[0] if matches else None


def first_named(folder: Path, wanted: tuple[str, ...]) -> str | None:
    """The folder's file with the earliest of the wanted names, in any letter case."""
    _, files = list_folder(folder)
    return next((file for name in wanted for file in files if file.lower() == name), None)


def data_folder(path: Path, if_absent: str = "no such folder; correct --data") -> Path:
    """`--data` itself if it is a folder, or else the folder of that file."""
    if not path.exists():
        raise DataError(f"{path}: {if_absent}.")
    return path if path.is_dir() else path.parent


def declared_path(root: Path, setting: str | None) -> Path:
    """A path from the settings, relative to the data folder."""
    return root / os.path.expanduser(setting or "")  # noqa: PTH111 (Path raises for a name such as ~old.txt)


def find_declared(root: Path, name: str, exists: Callable[[Path], bool] = Path.is_file) -> Path | None:
    """Look for a path from the settings in the data folder, then in the current folder."""
    return next(filter(exists, (declared_path(root, name), Path(name).absolute())), None)


def require_declared(root: Path, name: str, setting: str, exists: Callable[[Path], bool] = Path.is_file) -> Path:
    if path := find_declared(root, name, exists):
        return path
    raise DataError(f"{root / name}: does not exist; correct data.{setting}.")


def contents(folder: Path) -> str:
    """What a folder holds, for a message."""
    folders, files = list_folder(folder)
    return some([*files, *(f"{name}/" for name in folders)]) or "nothing"


def open_binary(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise unreadable(path, error) from error


@contextmanager
def damage_as(describe: Callable[[Exception], DataError], kinds: tuple[type[Exception], ...]) -> Iterator[None]:
    """Turn the `kinds` of error that a parser raises on damaged content into a `DataError`."""
    try:
        yield
    except DataError:
        raise
    except kinds as error:
        raise describe(error) from error


def hash_file(path: Path, digest: Any) -> str:
    """`digest` is a hashlib object, which the file's content is added to."""
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return str(digest.hexdigest())


def path_repair(written: str, found: str) -> str | None:
    """The cause to count if a listed path was found under another spelling."""
    if canonical(written) == canonical(found):
        return None
    is_case = canonical(written).casefold() == canonical(found).casefold()
    return "letter case differs from the disk" if is_case else "image found under another path"


class PathResolver:
    """Finds listed files under a root, ignoring letter case where only one file fits."""

    def __init__(self, root: Path) -> None:
        self.root = str(root)
        self._folders: dict[str, dict[str, list[str]]] = {}

    def full(self, name: str) -> str:
        return os.path.join(self.root, name)  # noqa: PTH118 (a Path for each of a million lines is slow)

    def exists(self, name: str) -> bool:
        if os.path.isfile(full := self.full(name)):  # noqa: PTH113
            return True
        return absent_entries(Path(full).parent).get(Path(full).name) is False

    def resolve(self, name: str) -> str | None:
        """The name as the disk spells it, or None if no file, or more than one, matches."""
        if self.exists(name):
            return name
        anchor = Path(name).anchor
        candidates = [anchor]
        for part in Path(name).parts[bool(anchor) :]:
            candidates = [
                Path(parent, match).as_posix() for parent in candidates for match in self._spellings(parent, part)
            ]
        matches = [candidate for candidate in candidates if self.exists(candidate)]
        return matches[0] if len(matches) == 1 else None

    def resolve_all(self, names: Sequence[str], finds_moved: bool = True) -> list[str | None]:
        """Like `resolve`, but also repairs a path whose folder no longer exists, if it matches one unlisted file.

        Leading folders are dropped one by one. If all other files are in one folder, the name is tried there too.
        If no relative path exists at all, the root is wrong, and nothing is repaired.
        """
        found = [self.resolve(name) for name in names]
        if not finds_moved or None not in found:
            return found
        taken = set(found)
        homes = {posixpath.dirname(name) for name in taken if name is not None}
        lost = {
            name for name, own in zip(names, found, strict=True) if own is None and (homes or _ABSOLUTE.match(name))
        }
        moved = {name: self._moved(name, homes if len(homes) == 1 else set()) for name in lost}
        claims = Counter(moved.values())
        unique = {name: own for name, own in moved.items() if claims[own] == 1 and own not in taken}
        return [own or unique.get(name) for name, own in zip(names, found, strict=True)]

    def _moved(self, name: str, homes: set[str]) -> str | None:
        *folders, base = name.split("/")
        if folders and os.path.isdir(self.full(posixpath.dirname(name))):  # noqa: PTH112
            return None
        tails = ["/".join([*folders[at:], base]) for at in range(1, len(folders) + 1)]
        places = (*tails, *(posixpath.join(home, base) for home in homes))
        return next((place for place in places if self.exists(place)), None)

    def _spellings(self, parent: str, name: str) -> list[str]:
        if parent not in self._folders:
            spellings: dict[str, list[str]] = {"..": [".."]}
            if os.path.isdir(folder := self.full(parent)):  # noqa: PTH112 (Path raises on an over-long name)
                folders, files = list_folder(Path(folder))
                for entry in folders + files:
                    spellings.setdefault(canonical(entry).casefold(), []).append(entry)
            self._folders[parent] = spellings
        return self._folders[parent].get(canonical(name).casefold(), [])
