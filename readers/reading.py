"""The context of one pass over a data set: its settings, its notes, and the files and fields that were used."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from readers.ledger import ENTRY_MARK, Item, split_location
from readers.scan import Progress, scan
from readers.settings import DataConfig
from readers.side_files import files_around

ConfigT_co = TypeVar("ConfigT_co", bound=DataConfig, covariant=True)

_WARNING = "Warning: "
_NEEDS_TIDYING = re.compile(rf"\0[^/]|/[./]|{ENTRY_MARK}")


@dataclass(frozen=True)
class Reading(Generic[ConfigT_co]):
    """Passed to every part of a reader. Problems with single samples go to the split's `Findings` instead.

    `readers.account` makes the reader's result from it.
    """

    config: ConfigT_co
    progress: Progress | None = None
    notes: list[str] = field(default_factory=list)  # they become `Data.detected`
    path: Path | None = None  # the data, as it was given
    used: set[str] = field(default_factory=set)  # the files that were read, by their absolute paths
    fields: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by source, name and treatment
    unused_splits: dict[str, dict[str, Any]] = field(default_factory=dict)

    def note(self, sentence: str) -> None:
        """Report something that was detected automatically. A repeated sentence is kept once."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def warn(self, sentence: str) -> None:
        """A note that the data may have been misread. `predict` shows these too."""
        self.note(_WARNING + sentence)

    @property
    def warnings(self) -> list[str]:
        return [note for note in self.notes if note.startswith(_WARNING)]

    def trial(self) -> "Reading[ConfigT_co]":
        """A copy for inspecting a file that may be irrelevant. It adds no note, and the file does not count as read."""
        return replace(self, notes=[], used=set())

    def use(self, paths: Iterable[str | Path]) -> None:
        """Count files as read. Opening one as text or scanning it does so too."""
        self.used.update(map(os.path.abspath, paths))

    def has_used(self, path: str | Path) -> bool:
        return os.path.abspath(path) in self.used  # noqa: PTH100 (Path keeps `..`)

    def unread_files(self) -> Iterator[str]:
        """Those of `files` that were not used, by their paths from `folder`."""
        for inner, names in self.files.items():
            start = os.path.join(os.path.abspath(self.folder / inner), "")  # noqa: PTH100, PTH118
            yield from (inner + name for name in names if start + name not in self.used)

    def count_field(self, source: Path, name: str, treatment: str, count: int = 1) -> None:
        """Records of `source` have a field that could change their meaning. `treatment` is what is done with it."""
        if count:
            self.fields[self.short(source), name, treatment] += count

    def scan(self, items: Sequence[Item], probe: Callable[..., Any], is_sample: bool = True) -> Iterator[Any]:
        paths = [path for item in items for path in item]
        if _NEEDS_TIDYING.search("\0".join(["", *paths])):
            self.use(split_location(path)[0] for path in paths)
        else:  # as is usual, and it saves seconds on a million files
            self.used.update(paths)
        return scan(items, probe, self.config, self.progress, is_sample)

    @cached_property
    def folder(self) -> Path:
        path = (self.path or Path()).absolute()
        return path if path.is_dir() else path.parent

    @cached_property
    def files(self) -> dict[str, list[str]]:
        """The names of the files in and beside the data, by their folder's path from `folder`."""
        return {} if self.path is None else files_around(self.folder, is_whole_data=self.path.is_dir())

    def short(self, path: Path) -> str:
        """How a message names a file of the data."""
        path = path.absolute()
        return path.relative_to(self.folder).as_posix() if self.folder in path.parents else path.name
