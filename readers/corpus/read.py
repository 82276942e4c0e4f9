"""From a path to the checked splits of a language model."""

import hashlib
import itertools
import json
from array import array
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from readers.account import leave_split, split_result, training_result
from readers.corpus.layout import CorpusLayout
from readers.corpus.settings import StreamDataConfig
from readers.corpus.streams import TokenWindows
from readers.dataset import Data, Description, Split
from readers.errors import DataError
from readers.findings import Findings
from readers.overlap import NO_KEY, Keys, KeySet, key_of
from readers.reading import Reading
from readers.settings import FromList
from readers.side_files import peek, suffix_of
from readers.splits import no_test_split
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

ROLES: tuple[Role, ...] = ("unknown", "end")
_LINE_END = 0
_LONG_LINE = 64  # characters. Shorter ones, such as headings, recur in any text
_MANY_LINES = 0.1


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
    lines: np.ndarray  # [long lines, 3]: each one's key, its number, and the position of its end among `ids`

    def keys(self) -> Keys:
        whole = np.array([key_of(self.fingerprint())], np.uint64)
        name = Path(self.name).name
        return [
            *_line_keys(self.lines),
            KeySet("same text as training, so the score is inflated", whole, lambda _: name),
        ]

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
            raise DataError(
                f"{self.name}: {len(self.ids)} tokens are too few to take a validation split from; give more text."
            )
        first = at - min(size, at) // 4
        ends = np.flatnonzero(self.ids[first:at] == _LINE_END)
        at = first + int(ends[-1]) + 1 if len(ends) else at
        is_early = self.lines[:, 2] <= at
        end = _Text(f"the end of {self.name}", self.types, self.ids[at:], Findings(), self.lines[~is_early])
        return replace(self, ids=self.ids[:at], lines=self.lines[is_early]), end


def _line_keys(lines: np.ndarray) -> Keys:
    cause = "long line that is also in training, so the score is inflated"
    return [KeySet(cause, lines[:, 0], lambda index: f"line {lines[index, 1]}", _MANY_LINES)]


def _unused_keys(path: Path, reading: Reading[StreamDataConfig]) -> Keys:
    lines = enumerate(read_lines(path, reading, Findings()), 1)
    keys = ((key_of(line.strip()) if len(line) >= _LONG_LINE else NO_KEY, number) for number, line in lines)
    return _line_keys(np.fromiter(keys, (np.uint64, 2)))


def _is_table(path: Path) -> bool:
    counts = {line.strip().count(b"\t") for line in peek(path).splitlines()[:-1] if line.strip()}
    return suffix_of(path) in (".json", ".jsonl", ".csv", ".tsv") or (len(counts) == 1 and 0 not in counts)


def _sha256(tokens: Any, ids: np.ndarray | None = None) -> str:
    digest = hashlib.sha256(json.dumps(tokens).encode())
    digest.update(b"" if ids is None else ids.data)
    return digest.hexdigest()


def _read(path: Path, unit: Unit, reading: Reading[StreamDataConfig]) -> _Text:
    findings = Findings()
    ids = array("i")
    length = 0
    lines = array("Q")
    if _is_table(path):
        findings.warn("read as plain text, keys and separators too; export the text alone", path.name)
    numbers: dict[str, int] = defaultdict(itertools.count(_LINE_END + 1).__next__, {"\n": _LINE_END})
    for number, line in enumerate(read_lines(path, reading, findings), 1):
        tokens = split_tokens(line, unit, reading.config)
        if tokens or length:  # blank lines count, except before and after the text
            ids.extend(map(numbers.__getitem__, tokens))
            ids.append(_LINE_END)
            length = len(ids) if tokens else length
        if len(line) >= _LONG_LINE and tokens:
            lines.extend((key_of(line.strip()), number, length))
    keys = np.frombuffer(lines, np.uint64).reshape(-1, 3)
    return _Text(str(path), list(numbers), np.frombuffer(ids, np.intc)[:length], findings, keys)


def _split(name: str, text: _Text, vocabulary: Vocabulary, unit: Unit, reading: Reading[StreamDataConfig]) -> Split:
    counts = text.counts()
    end = vocabulary.special("end")
    remedy = "train with data.unit=characters, " if unit == "words" else ""
    remedy += "use a vocabulary that fits (data.vocabulary, data.max_vocabulary, data.min_count)"
    rate = check_coverage(
        vocabulary, counts, text.name, reading.config.max_unknown, f"{remedy}, or raise data.max_unknown"
    )
    if unit == "words" and is_unspaced(counts):
        text.findings.warn("words look like whole phrases; try data.unit=characters", Path(text.name).name)
    table = np.array([end, *vocabulary.encode(text.types[1:])], np.min_scalar_type(len(vocabulary)))
    tokens = table[text.ids]
    reading.note(
        f"{name}: {len(tokens):,} tokens of {text.name}, {rate:.2%} of them unknown. "
        f"A sample is {reading.config.window:,} tokens (data.window)."
    )
    windows = TokenWindows(tokens, reading.config.window, end, text.name)
    return Split(
        windows, _sha256([], tokens), text.findings, {"tokens": len(tokens), "unknown_rate": rate}, text.keys()
    )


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
    """The splits `train` and `val`. The vocabulary is built from `train` only."""
    layout = CorpusLayout(path, config)
    unit = config.unit
    held_out_from = None
    if not path.is_dir() and (config.train_file or config.val_file):
        raise DataError(
            f"{path}: is a file, but data.train_file and data.val_file need a folder; give the folder as --data."
        )
    reading = Reading(config, path=path)
    train = _read(layout.file("train") or layout.only_text(), unit, reading)
    texts = {"train": train}
    if config.validate_on != "none" and (val_path := layout.file(config.validate_on)):
        texts["val"] = _read(val_path, unit, reading)
    elif config.validate_on == "test":
        raise no_test_split(path, "give a folder with test.txt or data.test_file")
    elif config.validate_on == "val":
        held_out_from = train.fingerprint()
        texts["train"], texts["val"] = train.cut(config.val_fraction)
        reading.note(
            f"There is no validation file, so the last {config.val_fraction:.0%} of the text is held out for "
            "validation (data.val_fraction)."
        )
    vocabulary = _vocabulary(layout, texts["train"], reading)
    splits = {name: _split(name, text, vocabulary, unit, reading) for name, text in texts.items()}
    tokens = vocabulary.tokens
    language = Language(unit=unit, vocabulary=tokens, vocabulary_sha256=_sha256(tokens), held_out_from=held_out_from)
    for split in ("val", "test"):
        if split != config.validate_on and (unused := layout.only_file(split)):
            leave_split(split, partial(_unused_keys, unused), splits["train"].keys, reading, "lines")
    remedy = "give --data its folder, and name it in data.val_file" if held_out_from else None
    return training_result(language, splits, reading, remedy)


def read_split(path: Path, split: str, known: Language, config: StreamDataConfig) -> Data[Language]:
    """One split in a trained model's vocabulary. A lone text is scored whole, unless the model was trained on it."""
    layout = CorpusLayout(path, config)
    reading = Reading(config, path=path)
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
    return split_result(known, {split: found}, reading)
