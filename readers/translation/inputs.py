"""The inputs of `predict`: sentences, typed or a line each in files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Sample
from readers.errors import DataError
from readers.text.lines import is_input_file, read_input_lines
from readers.text.patterns import SURROGATE
from readers.translation.dataset import Sentence, Sentences
from readers.translation.settings import TranslationDataConfig
from readers.translation.tokenizers import END, Tokenizer, clean


class Sources(Sentences):
    """A file gives a sample for each line, blank ones too, so that the translations line up with it."""

    def __init__(self, inputs: Sequence[Any], tokenizer: Tokenizer, config: TranslationDataConfig) -> None:
        self._room = config.max_length - 1
        self._names: list[str] = []
        self._texts: list[str] = []
        self._errors: dict[int, str] = {}
        for given in inputs:
            if not isinstance(given, str | os.PathLike):
                raise DataError(f"Cannot translate a {type(given).__name__}; give a sentence, or a text file's path.")
            try:
                named = _sentences(given, config)
            except DataError as error:
                self._errors[len(self._names)] = str(error)
                named = [(os.fspath(given), "")]
            self._names += [name for name, _ in named]
            self._texts += [clean(text) for _, text in named]
        self._ids = tokenizer.encode(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def name(self, index: int) -> str:
        return self._names[index]

    def lengths(self) -> np.ndarray:
        return np.array([min(len(ids), self._room) + 1 for ids in self._ids], np.int32)[:, None]

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        if index in self._errors:
            raise DataError(self._errors[index])
        ids = self._ids[index]
        sentence = Sentence(index, self._texts[index], is_cut=len(ids) > self._room)
        return {"source": np.array([*ids[: self._room], END]), "sentence": sentence}


def _sentences(given: str | os.PathLike[str], config: TranslationDataConfig) -> list[tuple[str, str]]:
    """Each with its name."""
    name = os.fspath(given)
    if is_input_file(given):
        lines = read_input_lines(Path(name), config)
        return [(f"{name}:{number}", line) for number, line in enumerate(lines, 1)]
    if SURROGATE.search(name):
        raise DataError(f"{name[:60]!a}: is not valid text; set the terminal to UTF-8, or give a file.")
    return [(name, name)]
