"""The inputs of a language model's `predict`: texts to continue, typed or in files."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Dataset, Sample
from readers.errors import DataError
from readers.settings import DataConfig
from readers.text.lines import read_input_lines
from readers.text.vocabulary import Unit, Vocabulary, split_tokens

_LOOKS_LIKE_A_FILE = re.compile(r"\S+\.txt", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    text: str
    ids: list[int]  # after an end of line, as every text starts
    unknown: list[str]
    seed: int


class Prompts(Dataset):
    """Text that names a file stands for the file's content."""

    def __init__(self, inputs: Sequence[Any], vocabulary: Vocabulary, unit: Unit, config: DataConfig) -> None:
        for given in inputs:
            if not isinstance(given, str | os.PathLike):
                raise DataError(f"Cannot continue a {type(given).__name__}; give a text, or the path of a text file.")
        self._inputs = inputs
        self._vocabulary = vocabulary
        self._unit = unit
        self._config = config

    def __len__(self) -> int:
        return len(self._inputs)

    def name(self, index: int) -> str:
        return os.fspath(self._inputs[index])

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        given = self._inputs[index]
        # Unlike Path, os.path takes a text that is too long to be a name.
        if not isinstance(given, str) or os.path.isfile(given) or _LOOKS_LIKE_A_FILE.fullmatch(given):  # noqa: PTH113
            lines = read_input_lines(Path(given), self._config)
        else:
            lines = given.split("\n")
        ids = []
        unknown = []
        for number, line in enumerate(lines, 1):
            tokens = split_tokens(line, self._unit, self._config)
            if self._unit == "characters" and tokens and number == len(lines) and self._config.has_first_rules:
                tokens = list(line.lstrip())  # a final space says that the word is over
            ids += [self._vocabulary.special("end"), *self._vocabulary.encode(tokens)]
            unknown += [token for token in tokens if token not in self._vocabulary.ids]
        return {
            "prompt": np.array(Prompt("\n".join(lines), ids, list(dict.fromkeys(unknown)), int(rng.integers(2**63))))
        }
