"""The pairs that serve as validation when a corpus has none."""

from array import array
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from readers.errors import DataError
from readers.findings import Findings
from readers.overlap import related_groups
from readers.reading import Reading
from readers.translation.pairs import Corpus, read_pairs, sentence_key
from readers.translation.settings import TranslationDataConfig
from readers.translation.store import stored

MAX_HELD_OUT = 2000


def hold_out(corpus: Corpus, num_pairs: int, reading: Reading[TranslationDataConfig]) -> tuple[Corpus, Corpus]:
    """Pairs at even distances, each with all that share its source or its target."""
    config = reading.config
    if num_pairs < 2:
        raise DataError(f"{corpus}: has one pair, so no validation split can be taken from it; add more pairs.")
    stride = min(max(round(1 / config.val_fraction), -(-num_pairs // MAX_HELD_OUT)), num_pairs)

    def build(folder: Path) -> dict[str, Any]:
        keys = array("Q")
        for pair in read_pairs(corpus, Reading(config), Findings()):
            keys.extend((sentence_key(pair.source), sentence_key(pair.target)))
        return {"positions": _whole_groups(related_groups(*np.frombuffer(keys, np.uint64).reshape(-1, 2).T), stride)}

    positions = [] if config.has_first_rules else stored(corpus, config, ["cut", stride], build).values["positions"]
    cut = frozenset(positions or range(stride, num_pairs + 1, stride))
    reading.note(f"There is no validation file, so one pair in {stride:,} is held out (data.val_fraction).")
    return replace(corpus, cut=cut), replace(corpus, cut=cut, held_out=True)


def _whole_groups(groups: np.ndarray, stride: int) -> list[int]:
    """Positions from 1. A group that alone is several times the hold-out stays in training. Empty if none is left."""
    firsts, sizes = np.unique(groups, return_counts=True)
    small = firsts[sizes <= max(2 * len(groups) / stride, np.median(sizes))] if len(firsts) > 1 else firsts[:0]
    step = max(min(stride, len(small)), 1)
    return [position + 1 for position in np.flatnonzero(np.isin(groups, small[step - 1 :: step])).tolist()]
