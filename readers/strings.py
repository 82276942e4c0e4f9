"""A list of strings that costs their bytes and little more, since every worker holds a copy."""

import unicodedata
from collections.abc import Iterable

import numpy as np


class StringTable:
    def __init__(self, strings: Iterable[str]) -> None:
        encoded = [string.encode("utf-8", "surrogatepass") for string in strings]
        self._bytes = b"".join(encoded)
        self._offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        start = self._offsets[index]
        end = self._offsets[index + 1]
        return self._bytes[start:end].decode("utf-8", "surrogatepass")


def as_cell(text: str) -> str:
    """For a CSV file: a spreadsheet would run a name that starts like a formula."""
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])  # Excel in East Asia takes full-width signs too
    return f"'{text}" if start.startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r", "\n")) else text
