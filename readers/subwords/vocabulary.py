"""Text as token ids, and those ids between the special tokens that a model expects."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from readers.extras import TEXT

if TYPE_CHECKING:
    from tokenizers import Tokenizer

FILE = "tokenizer.json"
_SPELLINGS = {"pad": ("[PAD]", "<pad>"), "unknown": ("[UNK]", "<unk>"), "mask": ("[MASK]", "<mask>")}


def require_tokenizers() -> None:
    """Call it before importing `tokenizers`, and before any download or long scan that would be wasted without it."""
    TEXT.require("Tokenising text for BERT, ERNIE or XLNet")


class Encoded(NamedTuple):
    """One input of a model. Both are int64, [length]."""

    ids: np.ndarray
    segments: np.ndarray


class _Slot(NamedTuple):
    """A place in an input: one special token, or all of a text."""

    text: int | None  # 0 for the first, 1 for the second
    token: int
    segment: int


def kept_lengths(lengths: Sequence[int], room: int) -> list[int]:
    """How much of each text fits. Of two, the longer is cut first, as in `tokenizers`."""
    if len(lengths) == 1 or sum(lengths) <= room:
        return [min(length, room) for length in lengths]
    shorter = min(*lengths, room // 2)
    return [room - shorter, shorter] if lengths[0] > lengths[1] else [shorter, room - shorter]


class Subwords:
    """`serialised` is the content of a tokenizer.json, without padding or truncation."""

    def __init__(self, serialised: str) -> None:
        self.serialised = serialised

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Subwords:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return cls(tokenizer.to_str())

    def __reduce__(self) -> tuple[Any, ...]:
        return Subwords, (self.serialised,)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        require_tokenizers()
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.serialised)

    @cached_property
    def tokens(self) -> list[str]:
        """By id. One that no token has is empty."""
        by_id = {index: token for token, index in self.tokenizer.get_vocab().items()}
        return [by_id.get(index, "") for index in range(max(by_id) + 1)]

    def __len__(self) -> int:
        return len(self.tokens)

    def special(self, role: str) -> int | None:
        """The id of `pad`, `unknown` or `mask`, if there is such a token."""
        ids = map(self.tokenizer.token_to_id, _SPELLINGS[role])
        return next((index for index in ids if index is not None), None)

    def split(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, whole and without special tokens."""
        if len(texts) <= 2:  # starting the library's threads would take longer
            return [self.tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        return [one.ids for one in self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids), skip_special_tokens=False))

    @cached_property
    def _templates(self) -> dict[int, list[_Slot]]:
        """By the number of texts. They are read off what the tokenizer makes of any text."""
        templates = {}
        for count in (1, 2):
            probe = self.tokenizer.encode("a", "a" if count == 2 else None)
            places = map(_Slot, probe.sequence_ids, probe.ids, probe.type_ids)
            runs = [list(run) for _, run in groupby(places, lambda slot: slot.text)]
            templates[count] = [slot for run in runs for slot in (run if run[0].text is None else run[:1])]
        return templates

    def num_special(self, num_texts: int) -> int:
        """The tokens that `assemble` adds."""
        return sum(slot.text is None for slot in self._templates[num_texts])

    def num_segments(self, num_texts: int) -> int:
        return max(slot.segment for slot in self._templates[num_texts]) + 1

    def assemble(self, parts: Sequence[Sequence[int]], max_length: int) -> Encoded:
        """The ids of one or two texts as an input of at most `max_length`, such as [CLS] first [SEP] second [SEP]."""
        lengths = kept_lengths([len(part) for part in parts], max_length - self.num_special(len(parts)))
        ids: list[int] = []
        segments: list[int] = []
        for slot in self._templates[len(parts)]:
            own = [slot.token] if slot.text is None else parts[slot.text][: lengths[slot.text]]
            ids.extend(own)
            segments.extend([slot.segment] * len(own))
        return Encoded(np.array(ids, np.int64), np.array(segments, np.int64))

    def padded(self, inputs: Sequence[Encoded]) -> dict[str, np.ndarray]:
        """`ids`, `segments` and `mask`, [rows, longest]. Padding is on the right, and has a `mask` of 0."""
        shape = (len(inputs), max(len(one.ids) for one in inputs))
        batch = {name: np.zeros(shape, np.int64) for name in ("ids", "segments", "mask")}
        batch["ids"][...] = self.special("pad") or 0
        for row, (ids, segments) in enumerate(inputs):
            batch["ids"][row, : len(ids)] = ids
            batch["segments"][row, : len(ids)] = segments
            batch["mask"][row, : len(ids)] = 1
        return batch
