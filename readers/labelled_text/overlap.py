"""Duplicate and overlapping rows: leaks between splits, and a validation split that avoids them."""

import unicodedata
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from readers.labelled_text.examples import Example, Examples
from readers.labelled_text.settings import TextTableConfig
from readers.overlap import NO_KEY, KeySet, key_of, keys_of, related_groups
from readers.splits import hold_out_related

SAME = "same text as in training (data.drop_leaked leaves such rows out of it)"
SHARED_TEXT = "one text of the pair is also in training"
SHARED_PASSAGE = "text with a passage that is also in training, as parts of one sentence or document have"

_PASSAGE_WORDS = 4  # of eight bytes: about six English words, or ten Chinese characters
_NATURAL_SHARE = 0.05  # of rows that may share a passage or half of a pair, as stock phrases do
_TEXTS_AT_ONCE = 4096
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def plain_text(text: str) -> str:
    """Texts that differ only in letter case, spacing or the width of their characters count as one."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def identity(row: Example) -> str:
    """A pair is the same in either order."""
    return "\n".join(sorted(map(plain_text, row.texts)))


def passage_keys(texts: Sequence[str], seed: int) -> np.ndarray:
    """Each text's least hash of 32 bytes in a row (MinHash). The more two texts share, the likelier it is the same."""
    keys = np.full(len(texts), NO_KEY, np.uint64)
    width = 8 * _PASSAGE_WORDS
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        encoded = [plain_text(text).encode() for text in texts[first : first + _TEXTS_AT_ONCE]]
        lengths = np.array([len(one) for one in encoded])
        joined = b"".join(encoded) + bytes(width)
        hashes = np.full(len(joined) - width + 1, seed + 1, np.uint64)
        for offset in range(0, width, 8):
            hashes = (hashes ^ np.ndarray(len(hashes), "<u8", joined, offset, (1,))) * _MIXER
            hashes ^= hashes >> np.uint64(29)
        is_long = lengths >= width
        ends = np.cumsum(lengths)[is_long]
        bounds = np.stack([ends - lengths[is_long], ends - width + 1], axis=1).ravel()
        if len(bounds):
            keys[first + np.flatnonzero(is_long)] = np.minimum.reduceat(hashes, bounds)[::2]
    return keys


def overlap_keys(examples: Examples, name: Callable[[int], str]) -> list[KeySet]:
    """`name` must not hold on to the examples, since the keys outlive them."""
    rows = examples.rows
    keys = [KeySet(SAME, keys_of(map(identity, rows)), name)]
    if examples.num_texts == 1:
        passages = passage_keys([row.texts[0] for row in rows], seed=0)
        return [*keys, KeySet(SHARED_PASSAGE, passages, name, _NATURAL_SHARE)]
    first, second = (keys_of(plain_text(row.texts[side]) for row in rows) for side in (0, 1))
    both = np.concatenate([first, second])
    return [*keys, KeySet(SHARED_TEXT, np.stack([first, second], axis=1), name, _NATURAL_SHARE, both)]


def hold_out(
    examples: Examples, config: TextTableConfig, stratum: Callable[[Example], Hashable]
) -> tuple[Examples, Examples]:
    """Rows stay on one side if they have a text or, as far as one hash shows it, a passage in common."""
    rows = examples.rows
    texts = [text for row in rows for text in row.texts]
    owners = np.arange(len(texts), dtype=np.uint64) // np.uint64(examples.num_texts) + np.uint64(1)
    # With another seed than the check's, which can then tell how much this has missed.
    links = [passage_keys(texts, seed=1)] if examples.num_texts == 1 else [owners]
    groups = related_groups(keys_of(map(plain_text, texts)), *links)[:: examples.num_texts].tolist()
    names = [f"{key_of(identity(row)):x}" for row in rows]
    train, val = hold_out_related(
        range(len(rows)),
        names.__getitem__,
        [lambda at: str(groups[at])],
        config.val_fraction,
        config.split_seed,
        lambda at: stratum(rows[at]),
    )
    return examples.part([rows[at] for at in train]), examples.part([rows[at] for at in val], has_findings=False)


def warn_of_contradictions(examples: Examples, targets: Sequence[Hashable]) -> None:
    """`targets` are what the rows' labels mean."""
    first: dict[tuple[str, ...], int] = {}
    for at, row in enumerate(examples.rows):
        earlier = first.setdefault(row.texts, at)
        if targets[earlier] != targets[at]:
            example = f"{examples.name(earlier)} and {row.line}"
            examples.findings.warn("same text with another label", example)
