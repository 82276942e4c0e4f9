"""Plausibility checks of parallel text: a corpus, or a file of translations with its references."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from readers.errors import some
from readers.plausibility import find_parting

_ESCAPE = re.compile(r"(?:^| )(?:&apos;|&quot;(?: |$)|@-@ )")
_ESCAPED_SHARE = 0.02
_MIN_LINES = 3
_MIN_LABELLED = 20
_NUM_COMMON = 30


def tokenisation(texts: Sequence[str]) -> str | None:
    """`tokenised`, or `tokenised and escaped`, as Moses leaves a text; None for raw text."""
    if sum(_ESCAPE.search(text) is not None for text in texts) >= max(_MIN_LINES, _ESCAPED_SHARE * len(texts)):
        return "tokenised and escaped"
    return "tokenised" if sum(text.endswith(" .") for text in texts) >= max(_MIN_LINES, len(texts) / 2) else None


def not_comparable(name: str, style: str) -> str:
    return (
        f"the references in {name} are {style}, so BLEU on them is not comparable with sacreBLEU on raw text; to "
        "publish a score, use the references as they were before tokenising."
    )


def misalignment(names: tuple[str, str], lengths: np.ndarray, lines: np.ndarray) -> str | None:
    """`lengths` are [pairs, 2], and `lines` each pair's line."""
    if (parting := find_parting(lengths[:, 0], lengths[:, 1])) is None:
        return None
    start = lines[parting.start]
    where = f"from line {start:,} to {lines[min(parting.end, len(lines)) - 1]:,}, the lengths of {' and '.join(names)}"
    if parting.lag is None:
        return f"{where} are unrelated; if the lines were shuffled or sorted, restore their order."
    count = f"{abs(parting.lag)} line{'s' if abs(parting.lag) > 1 else ''}"
    ours, theirs = ("few", "many") if parting.lag > 0 else ("many", "few")
    return (
        f"{where} stop agreeing, but agree again when shifted. Near line {start:,}, {names[0]} has {count} too {ours}, "
        f"or {names[1]} too {theirs}; add or remove lines there."
    )


def common_words(texts: Sequence[str]) -> list[str]:
    return [word for word, _ in Counter(" ".join(texts).lower().split()).most_common(_NUM_COMMON)]


def are_swapped(ours: Sequence[Sequence[str]], theirs: Sequence[Sequence[str]]) -> bool:
    """Whether the `common_words` of each side of one corpus are those of the other side of another."""
    same, crossed = (
        sum(len(set(a) & set(b)) for a, b in zip(ours, sides, strict=True)) for sides in (theirs, theirs[::-1])
    )
    return crossed > max(2 * same, _MIN_LINES)


def label_side(texts: Sequence[str]) -> str | None:
    """The values, if a side has only numbers or a few single words, as ids and the classes of labelled text are."""
    distinct = list(dict.fromkeys(texts))
    is_few = len(distinct) <= len(texts) / 5 and all(len(text) < 20 and " " not in text for text in distinct)
    is_numeric = sum(text.isdecimal() for text in texts) >= len(texts) - 1
    return some(map(repr, distinct), 4) if len(texts) >= _MIN_LABELLED and (is_few or is_numeric) else None
