"""Which file holds which video's features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from readers.errors import DataError, some
from readers.files import canonical, walk
from readers.formats import unrecognised
from readers.ledger import ENTRY_MARK, HDF5_SUFFIXES
from readers.temporal.arrays import SUFFIXES, hdf5_entries

_EXAMPLES_TRIED = 20


def starred_part(name: str, pattern: str) -> str | None:
    """What the * of a pattern stands for in a name, or None if the name does not fit."""
    prefix, _, suffix = pattern.partition("*")
    fits = name.startswith(prefix) and name.endswith(suffix) and len(name) > len(prefix) + len(suffix)
    return canonical(name[len(prefix) : len(name) - len(suffix)]) if fits else None


@dataclass(frozen=True)
class FeatureStore:
    """One stream of features: a folder with a file for each video, or an HDF5 file with an entry for each."""

    root: Path
    pattern: str = "*"

    def __str__(self) -> str:
        return self.root.name if self.pattern == "*" else f"{self.root.name}/{self.pattern}"

    @cached_property
    def locations(self) -> dict[str, list[str]]:
        """By name without the suffix. Files may lie in sub-folders."""
        if not self.root.is_dir():
            if self.root.suffix.lower() not in HDF5_SUFFIXES:
                raise DataError(
                    f"{self.root}: is neither a folder nor an HDF5 file; point data.features at the folder that has "
                    "a file for each video."
                )
            return {canonical(entry): [f"{self.root}{ENTRY_MARK}{entry}"] for entry in hdf5_entries(self.root)}
        found: dict[str, list[str]] = {}
        for name in walk(self.root):
            if name.lower().endswith(SUFFIXES):
                found.setdefault(canonical(Path(name).stem), []).append(str(self.root / name))
        return found

    def find(self, key: str | None) -> str | None:
        found = [] if key is None else self.locations.get(canonical(self.pattern.replace("*", key)), [])
        if len(found) > 1:
            raise DataError(f"{some(found)} could each be the features of {key!r}; keep one, or set data.features.")
        return found[0] if found else None

    def refuse_if_mostly_missing(self, ids: Sequence[str], id_pattern: str) -> None:
        missing = [video for video in ids if self.find(starred_part(video, id_pattern)) is None]
        if 2 * len(missing) <= len(ids):
            return
        if not self.locations:
            raise unrecognised(
                self.root, f"{self.root}: holds no feature files ({', '.join(SUFFIXES)}); set data.features."
            )
        name, remedy = _suggestion(missing, self.locations)
        raise DataError(
            f"{self.root}: {len(missing):,} of {len(ids):,} videos have no features. An id is {missing[0]!r}, and a "
            f"file is {Path(self.locations[name][0]).name!r}; {remedy}."
        )


def _suggestion(ids: Sequence[str], names: Collection[str]) -> tuple[str, str]:
    """The name of a file to show, and the setting that would pair it with an id."""
    for video in ids[:_EXAMPLES_TRIED]:
        if longer := sorted((name for name in names if video in name and name != video), key=len):
            return longer[0], f"set data.file_pattern to '{longer[0].replace(video, '*', 1)}'"
        if shorter := sorted((name for name in names if name in video and name != video), key=len):
            return shorter[-1], f"set data.id_pattern to '{video.replace(shorter[-1], '*', 1)}'"
    return next(iter(names)), "add the files, or set data.features, data.file_pattern or data.id_pattern"
