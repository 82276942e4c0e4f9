"""The demo data: synthetic reviews, in which `not` reverses an opinion."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

_SIZES = {"train": 1200, "dev": 100, "test": 100}
_OPENINGS = ["", "Frankly, ", "To me ", "All in all, ", "In the end ", "As I said, ", "Today "]
_SUBJECTS = ["film", "plot", "music", "acting", "ending", "book", "room", "food", "view", "staff", "show", "song"]
_VERBS = ["is", "was", "seems", "felt"]
_OPINIONS = {
    "negative": ["bad", "dull", "awful", "poor", "boring", "weak"],
    "positive": ["good", "great", "lovely", "fine", "clever", "superb"],
}


def write_demo(folder: Path) -> None:
    rows = []
    for opening, subject, verb, label in product(_OPENINGS, _SUBJECTS, _VERBS, _OPINIONS):
        opposite = next(other for other in _OPINIONS if other != label)
        for word in _OPINIONS[label]:
            rows.append((f"{opening}the {subject} {verb} {word}.".capitalize(), label))
            rows.append((f"{opening}the {subject} {verb} not {word}.".capitalize(), opposite))
    write_splits(folder, ("text", "label"), rows, _SIZES)


def write_splits(folder: Path, header: Sequence[str], rows: Sequence[Sequence[str]], sizes: Mapping[str, int]) -> None:
    """A TSV file for each split, with random rows that no other has."""
    order = iter(np.random.default_rng(0).permutation(len(rows)).tolist())
    for split, size in sizes.items():
        lines = [header, *(rows[next(order)] for _ in range(size))]
        (folder / f"{split}.tsv").write_bytes("".join("\t".join(cells) + "\n" for cells in lines).encode())
