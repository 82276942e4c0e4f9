"""From a path to the checked splits of a language model: which file is which split, and their tokens."""

import hashlib
import itertools
import json
import re
from array import array
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from readers.corpus.settings import StreamDataConfig
from readers.corpus.streams import TokenWindows
from readers.dataset import Data, Description, Split
from readers.errors import DataError, some
from readers.files import contents, data_folder, find_declared, find_named, list_folder, require_declared
from readers.findings import Findings
from readers.reading import Reading
from readers.settings import FromList
from readers.splits import SPLIT_NAMES, no_test_split
from readers.text.lines import read_lines
from readers.text.vocabulary import (
    SPELLINGS,
    Role,
    Unit,
    Vocabulary,
    check_coverage,
    check_same,
    is_unspaced,
    read_vocabulary,
    split_tokens,
)

EXPECTED = "expected one text file, or a folder with train.txt and perhaps valid.txt and test.txt"
_WORDS = {**SPLIT_NAMES, "val": (*SPLIT_NAMES["val"], "dev")}
_VOCABULARIES = ("vocab.txt", "vocab.json", "vocabulary.txt", "vocabulary.json")
_NOT_TEXT = re.compile("zip|gz|tgz|bz2|xz|npy|npz|bin|pkl|py|ipynb|sh|log|yaml|md|csv|jsonl|pdf|png|docx")


def _parts(name: str) -> list[str]:
    return re.split(r"[\W_]+", name.lower())


class CorpusLayout:
    def __init__(self, path: Path, config: StreamDataConfig) -> None:
        self.path = path
        self._config = config
        self._folder = data_folder(path, f"does not exist; {EXPECTED}")
        names = list_folder(path)[1] if path.is_dir() else []
        self._names = [name for name in names if not _NOT_TEXT.fullmatch(_parts(name)[-1])]

    def file(self, split: str) -> Path | None:
        """The file that is set for a split, or named after it, as ptb.valid.txt and wiki.train.tokens are."""
        if split not in _WORDS:
            raise DataError(f"{self.path}: has no split {split!r}; choose {', '.join(_WORDS)}.")
        if self.path.is_dir() and (name := getattr(self._config, f"{split}_file")):
            return require_declared(self._folder, name, f"{split}_file")
        names = [name for name in self._names if set(_parts(name)) & set(_WORDS[split])]
        # Penn Treebank comes with a second copy, spelt out letter by letter.
        names = [name for name in names if "char" not in _parts(name)] or names
        if len(names) > 1:
            raise DataError(f"{self.path}: {some(names)} could each be the split {split}; set data.{split}_file.")
        return self.path / names[0] if names else None

    def only_text(self) -> Path:
        """The text of data that has no file named as a split."""
        if not self.path.is_dir():
            return self.path
        others = (*_VOCABULARIES, "readme.txt", "license.txt", Path(self._config.vocabulary or "").name.lower())
        texts = [name for name in self._names if name.lower().endswith(".txt") and name.lower() not in others]
        if len(texts) != 1 or any(self.file(split) == self.path / texts[0] for split in _WORDS):
            held = contents(self.path)
            raise DataError(f"{self.path}: holds {held}; {EXPECTED}. Rename the files or set data.train_file.")
        return self.path / texts[0]

    def vocabulary(self, must_exist: bool = True) -> Path | None:
        """A trained model has its own, so for it the file may be gone."""
        if name := self._config.vocabulary:
            return (
                require_declared(self._folder, name, "vocabulary") if must_exist else find_declared(self._folder, name)
            )
        name = find_named(self._names, _VOCABULARIES, self.path, "data.vocabulary")
        return None if name is None else self.path / name


ROLES: tuple[Role, ...] = ("unknown", "end")
_LINE_END = 0


class Language(Description):
    unit: Unit
    vocabulary: Annotated[tuple[str, ...], FromList]
    vocabulary_sha256: str = ""
    # The fingerprint of the text whose end was held out, so that evaluation can repeat the cut.
    held_out_from: str | None = None

    def summary(self) -> dict[str, Any]:
        shown = self.model_dump(include={"unit", "vocabulary_sha256"})
        return {"classes": [], "vocabulary_size": len(self.vocabulary), **shown}


@dataclass(frozen=True)
class _Text:
    """Four bytes a token, numbered as they first appear, so that one pass serves both counting and encoding."""

    name: str
    types: list[str]
    ids: np.ndarray
    findings: Findings

    def counts(self) -> dict[str, int]:
        """Without the ends of lines."""
        counts = np.zeros(len(self.types), np.int64)
        np.add.at(counts, self.ids, 1)
        return {token: count for token, count in zip(self.types[1:], counts[1:].tolist(), strict=True) if count}

    def fingerprint(self) -> str:
        return _sha256(self.types, self.ids)

    def cut(self, fraction: float) -> tuple["_Text", "_Text"]:
        """The start and the end. The cut moves to the start of a line, if one is near."""
        size = max(round(fraction * len(self.ids)), 1)
        at = len(self.ids) - size
        if at < 2:
            raise DataError(f"{self.name}: {len(self.ids)} tokens are too few to hold any out; give more text.")
        first = at - min(size, at) // 4
        ends = np.flatnonzero(self.ids[first:at] == _LINE_END)
        at = first + int(ends[-1]) + 1 if len(ends) else at
        end = _Text(f"the end of {self.name}", self.types, self.ids[at:], Findings())
        return replace(self, ids=self.ids[:at]), end


def _sha256(tokens: Any, ids: np.ndarray | None = None) -> str:
    digest = hashlib.sha256(json.dumps(tokens).encode())
    digest.update(b"" if ids is None else ids.data)
    return digest.hexdigest()


def _read(path: Path, unit: Unit, reading: Reading[StreamDataConfig]) -> _Text:
    findings = Findings()
    ids = array("i")
    length = 0
    if path.suffix.lower() in (".json", ".jsonl", ".csv", ".tsv"):
        findings.warn("read as plain text, keys and separators too; export the text alone", path.name)
    numbers: dict[str, int] = defaultdict(itertools.count(_LINE_END + 1).__next__, {"\n": _LINE_END})
    for line in read_lines(path, reading, findings):
        tokens = split_tokens(line, unit)
        if tokens or length:  # blank lines count, except before and after the text
            ids.extend(map(numbers.__getitem__, tokens))
            ids.append(_LINE_END)
            length = len(ids) if tokens else length
    return _Text(str(path), list(numbers), np.frombuffer(ids, np.intc)[:length], findings)


def _split(name: str, text: _Text, vocabulary: Vocabulary, unit: Unit, reading: Reading[StreamDataConfig]) -> Split:
    counts = text.counts()
    end = vocabulary.special("end")
    remedy = "train with data.unit=characters, " if unit == "words" else ""
    remedy += "a vocabulary that fits (data.vocabulary, data.max_vocabulary, data.min_count)"
    rate = check_coverage(
        vocabulary, counts, text.name, reading.config.max_unknown, f"{remedy}, or raise data.max_unknown"
    )
    if unit == "words" and is_unspaced(counts):
        text.findings.warn("words look like whole phrases; try data.unit=characters", Path(text.name).name)
    table = np.array([end, *vocabulary.encode(text.types[1:])], np.min_scalar_type(len(vocabulary)))
    tokens = table[text.ids]
    reading.note(f"{name}: {len(tokens):,} tokens of {text.name}, {rate:.2%} of them unknown.")
    windows = TokenWindows(tokens, reading.config.window, end, text.name)
    return Split(windows, _sha256([], tokens), text.findings, {"tokens": len(tokens), "unknown_rate": rate})


def _vocabulary(layout: CorpusLayout, training: _Text, reading: Reading[StreamDataConfig]) -> Vocabulary:
    config = reading.config
    if path := layout.vocabulary():
        vocabulary = read_vocabulary(path, ROLES, reading)
        reading.note(f"Vocabulary: the {len(vocabulary):,} {config.unit} of {path.name} (data.vocabulary).")
        return vocabulary
    counts = training.counts()
    min_count = config.min_count
    if min_count == "auto":
        min_count = 1 if SPELLINGS["unknown"][0] in counts else 2
    vocabulary = Vocabulary.from_counts(counts, ROLES, config.max_vocabulary, min_count)
    reading.note(
        f"Vocabulary: {len(vocabulary):,} {config.unit} from the training text "
        f"(data.unit, data.max_vocabulary={config.max_vocabulary}, data.min_count={min_count})."
    )
    return vocabulary


def read_training_data(path: Path, config: StreamDataConfig) -> Data[Language]:
    """The splits `train` and `val`. The vocabulary sees only the first."""
    layout = CorpusLayout(path, config)
    unit = config.unit
    held_out_from = None
    if not path.is_dir() and (config.train_file or config.val_file):
        raise DataError(f"{path}: is a file, but data.train_file and data.val_file need --data to be their folder.")
    reading = Reading(config)
    train = _read(layout.file("train") or layout.only_text(), unit, reading)
    texts = {"train": train}
    if config.validate_on != "none" and (val_path := layout.file(config.validate_on)):
        texts["val"] = _read(val_path, unit, reading)
        if texts["val"].fingerprint() == train.fingerprint():
            texts["val"].findings.warn("same text as training, so the score is inflated", val_path.name)
    elif config.validate_on == "test":
        raise no_test_split(path, "give a folder with test.txt or data.test_file")
    elif config.validate_on == "val":
        held_out_from = train.fingerprint()
        texts["train"], texts["val"] = train.cut(config.val_fraction)
        reading.note(f"No validation file, so the last {config.val_fraction:.0%} is held out (data.val_fraction).")
    vocabulary = _vocabulary(layout, texts["train"], reading)
    splits = {name: _split(name, text, vocabulary, unit, reading) for name, text in texts.items()}
    tokens = vocabulary.tokens
    language = Language(unit=unit, vocabulary=tokens, vocabulary_sha256=_sha256(tokens), held_out_from=held_out_from)
    return Data(language, splits, reading.notes)


def read_split(path: Path, split: str, known: Language, config: StreamDataConfig) -> Data[Language]:
    """One split in a trained model's vocabulary. A lone text is scored whole, unless the model was trained on it."""
    layout = CorpusLayout(path, config)
    reading = Reading(config)
    if listed := layout.vocabulary(must_exist=False):
        check_same(read_vocabulary(listed, ROLES, reading), known.vocabulary, listed)
    own = layout.file(split)
    training = None
    if own is None:
        training = layout.file("train")
    text = _read(own or training or layout.only_text(), known.unit, reading)
    if text.fingerprint() == known.held_out_from and split != "test":
        text = text.cut(config.val_fraction)[split == "val"]
    elif own is None and (training or text.fingerprint() == known.held_out_from):
        raise DataError(f"{path}: has no file for the split {split}; give one with --data, or set data.{split}_file.")
    found = _split(split, text, Vocabulary(known.vocabulary), known.unit, reading)
    return Data(known, {split: found}, reading.notes)
