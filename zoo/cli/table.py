"""Plain tables for the terminal."""

import sys
from collections.abc import Sequence

from zoo.engine.console import printable


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is text and the others are numbers. Chinese letters take two cells."""
    from rich.cells import cell_len

    cells = [[printable(cell.replace("\n", "\\n"), sys.stdout) for cell in row] for row in (head, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip())
    return "\n".join(lines)
