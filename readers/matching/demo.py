"""The built-in data: made-up searches in a shop, and the products that they are for. The two share few words."""

from itertools import product
from pathlib import Path

import numpy as np

_SIZES = {"train": 400, "dev": 50, "test": 50}
_COLOURS = {"red": "crimson", "blue": "navy", "green": "olive", "yellow": "lemon", "grey": "slate", "white": "ivory"}
_KINDS = {"cheap": "budget", "big": "large", "small": "compact", "old": "vintage", "new": "modern", "soft": "plush"}
_THINGS = {
    "sofa": "couch",
    "rug": "carpet",
    "bag": "backpack",
    "coat": "jacket",
    "hat": "cap",
    "shoes": "trainers",
    "trousers": "jeans",
    "cushion": "pillow",
    "blanket": "throw",
    "seat": "chair",
    "jumper": "sweater",
    "curtains": "drapes",
    "scarf": "shawl",
    "gloves": "mittens",
}


def write_demo(folder: Path) -> None:
    rows = [
        f"{kind} {colour} {thing}\t{_KINDS[kind].capitalize()} {_THINGS[thing]} in {_COLOURS[colour]}"
        for kind, colour, thing in product(_KINDS, _COLOURS, _THINGS)
    ]
    order = iter(np.random.default_rng(0).permutation(len(rows)).tolist())
    for split, size in _SIZES.items():
        lines = ["query\tmatch", *(rows[next(order)] for _ in range(size))]
        (folder / f"{split}.tsv").write_bytes("".join(f"{line}\n" for line in lines).encode())
