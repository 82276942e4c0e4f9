"""One reading of a data set: its settings, its progress, and what it worked out on the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from readers.ledger import Item
from readers.scan import Progress, scan
from readers.settings import DataConfig

ConfigT_co = TypeVar("ConfigT_co", bound=DataConfig, covariant=True)

_WARNING = "Warning: "


@dataclass(frozen=True)
class Reading(Generic[ConfigT_co]):
    """Passed to all that takes part. What concerns single samples of a split goes to its `Findings` instead."""

    config: ConfigT_co
    progress: Progress | None = None
    notes: list[str] = field(default_factory=list)  # they become `Data.detected`

    def note(self, sentence: str) -> None:
        """Say what was worked out rather than set. A sentence is kept once."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def warn(self, sentence: str) -> None:
        """A note that may mean a misreading, so that a prediction shows it too."""
        self.note(_WARNING + sentence)

    @property
    def warnings(self) -> list[str]:
        return [note for note in self.notes if note.startswith(_WARNING)]

    def scan(self, items: Sequence[Item], probe: Callable[..., Any]) -> Iterator[Any]:
        return scan(items, probe, self.config, self.progress)
