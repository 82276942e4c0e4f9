"""The inputs of `predict`: texts with [MASK] in them, typed or a line each in a file."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.errors import DataError
from readers.pretraining.dataset import padded_masks
from readers.pretraining.masking import mask_id
from readers.pretraining.settings import PretrainingDataConfig
from readers.subwords import Subwords
from readers.text.lines import is_input_file, read_input_lines
from readers.text.patterns import BETWEEN_TEXTS, SURROGATE

_MASK = re.compile(r"(?i)\[mask\]|<mask>")


def _named_texts(inputs: Sequence[Any], config: PretrainingDataConfig) -> Iterator[tuple[str, Sequence[str]]]:
    for given in inputs:
        if isinstance(given, tuple | list) and all(isinstance(text, str) for text in given):
            yield " ||| ".join(given), given
        elif not isinstance(given, str | os.PathLike):
            raise DataError(f"Cannot read a {type(given).__name__}; give a text, a pair of texts, or a file's path.")
        elif isinstance(given, str) and (_MASK.search(given) or not is_input_file(given)):
            yield given, BETWEEN_TEXTS.split(given)
        elif is_input_file(given):
            for number, line in enumerate(read_input_lines(Path(given), config), 1):
                if line.strip():
                    yield f"{os.fspath(given)}:{number}", BETWEEN_TEXTS.split(line.strip())


class TextsToFill(Dataset):
    """With `pairs`, the model tells whether one text follows another, so a pair needs no mask."""

    def __init__(self, inputs: Sequence[Any], subwords: Subwords, config: PretrainingDataConfig, pairs: bool) -> None:
        self._subwords = subwords
        self._inputs = list(_named_texts(inputs, config))
        self._max_length = config.max_length
        self._mask = mask_id(subwords)
        self._pairs = pairs

    def __len__(self) -> int:
        return len(self._inputs)

    def name(self, index: int) -> str:
        return self._inputs[index][0]

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return padded_masks(samples, self._subwords)

    def _error(self, index: int, cause: str) -> DataError:
        name = self.name(index)[:200].encode("utf-8", "backslashreplace").decode()
        return DataError(f"{name or 'An input'}: {cause}.")

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        texts = self._inputs[index][1]
        if len(texts) not in (1, 2):
            raise self._error(index, f"has {len(texts)} texts; give one, or two with ` ||| ` or a tab between them")
        if any(map(SURROGATE.search, texts)):
            raise self._error(index, "is not valid Unicode; correct it")
        spelling = self._subwords.tokens[self._mask]
        parts = self._subwords.split([_MASK.sub(spelling, text) for text in texts])
        if not all(parts):
            raise self._error(index, "has an empty text; fill it in or remove it")
        length = sum(map(len, parts)) + self._subwords.num_special(len(parts))
        if length > self._max_length:
            raise self._error(index, f"has {length} tokens; shorten it, or raise data.max_length to {length}")
        ids, segments = self._subwords.assemble(parts, self._max_length)
        positions = np.flatnonzero(ids == self._mask)
        if not len(positions) and not (self._pairs and len(parts) == 2):
            raise self._error(index, "has no [MASK]; put one in place of each token to fill in")
        return {"ids": ids, "segments": segments, "positions": positions}
