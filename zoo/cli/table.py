"""Plain tables for the terminal."""

import sys
from collections.abc import Sequence

from zoo.runtime.console import printable


def table(head: Sequence[str], rows: Sequence[Sequence[str]], num_text_columns: int = 1) -> str:
    """The first columns are text and the others are numbers. Chinese letters take two cells."""
    from rich.cells import cell_len

    cells = [[printable(cell.replace("\n", "\\n"), sys.stdout) for cell in row] for row in (head, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (a + b if at < num_text_columns else b + a for at, (a, b) in enumerate(zip(row, gaps, strict=True)))
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)
