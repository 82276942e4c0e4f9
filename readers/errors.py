"""Errors that the user can put right. Each message names the place, the cause and the remedy."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A bad config, data set or checkpoint. Commands print the message and exit with status 2."""


class DataError(InputError):
    """Data that cannot be used as it is."""


class Unusable(DataError):
    """One sample's file is at fault, so a scan skips it. Any other `DataError` rejects the whole data set."""

    remedy = "replace or remove it"

    def __init__(self, name: str, cause: str, detail: str = "", remedy: str | None = None) -> None:
        super().__init__(name, cause, detail, remedy)
        self.name = name
        self.cause = cause
        self.detail = detail
        self.remedy = remedy or self.remedy

    def __str__(self) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        return f"{self.name}: {self.cause}{detail}; {self.remedy}."


def unreadable(path: object, error: OSError) -> DataError:
    return DataError(f"{path}: cannot be read ({error.strerror}); check the path and its permissions.")


def some(items: Iterable[object], limit: int = 8) -> str:
    """The first few items for a message, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return matches[0] if matches else None
