"""Sizes in bytes, read from and written as text."""

import re
from typing import Any


def parse_bytes(value: Any) -> int:
    """A number of bytes, or text such as `16GB`. Units are powers of 1024, as GPU memory is sold."""
    match = re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*(?:([kmgt])i?)?b?\s*", str(value), re.IGNORECASE)
    size = int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower())) if match else 0
    if size < 1024:
        raise ValueError("expected a size with its unit, such as 16GB or 500MB")
    return size


def format_bytes(num_bytes: float) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if abs(num_bytes) >= 1 << shift:
            return f"{num_bytes / (1 << shift):,.{2 if unit == 'GiB' else 1}f} {unit}"
    return f"{num_bytes:.0f} B"
