"""The built-in data: made-up searches in a shop, and the products that they are for. The two share few words."""

from itertools import product
from pathlib import Path

from readers.labelled_text.demo import write_splits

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
        (f"{kind} {colour} {thing}", f"{_KINDS[kind].capitalize()} {_THINGS[thing]} in {_COLOURS[colour]}")
        for kind, colour, thing in product(_KINDS, _COLOURS, _THINGS)
    ]
    write_splits(folder, ("query", "match"), rows, _SIZES)
