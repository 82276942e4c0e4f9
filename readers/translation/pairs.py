"""The sentence pairs of two parallel files or of one table, a line at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from readers.errors import DataError, some
from readers.findings import Findings
from readers.overlap import Keys, KeySet, key_of
from readers.reading import Reading
from readers.side_files import suffix_of
from readers.splits import split_of_word
from readers.text.lines import read_lines
from readers.text.rows import QuoteError, Row, find_separator, join_quoted, split_records
from readers.text.split_files import SPLIT_FIELDS
from readers.translation.settings import TranslationDataConfig
from readers.translation.tokenizers import clean

ENGLISH = ("en", "eng", "english", "en_xx", "en-us", "en_us")
_TOP_LINES = 5  # in which a header may hide under a title
_COLUMN_NAMES = frozenset(
    {"source", "target", "src", "tgt", "trg", "input", "output", "text", "sentence", "translation", "reference"}
    | {"source_text", "target_text", "english", "german", "french", "spanish", "chinese", "japanese", "russian"}
    | {"en", "de", "fr", "es", "it", "pt", "nl", "cs", "ro", "ru", "zh", "ja", "ko", "ar"}
    | {"英文", "中文", "原文", "译文"}
)


class Pair(NamedTuple):
    line: int
    source: str
    target: str

    def key(self) -> int:
        return key_of(f"{self.source}\t{self.target}")


def sentence_key(text: str) -> int:
    """The same whatever the letter case and the final mark."""
    return key_of(text.casefold().rstrip(" .!?。！？"))


def pair_keys(pairs: np.ndarray, sources: np.ndarray, name: Callable[[int], str]) -> Keys:
    """From each pair's `key`, and the `sentence_key` of its source."""
    return (
        KeySet("also in training, which inflates the score", pairs, name),
        KeySet("source is in training with another translation, which inflates the score", sources, name),
    )


@dataclass(frozen=True)
class Corpus:
    files: tuple[Path, ...]  # the source's and the target's, or one table
    languages: tuple[str, str]
    target_first: bool = False  # by a table's name
    subset: str | None = None  # the rows to take, of a table with a column of splits
    cut: frozenset[int] = frozenset()  # the positions of the pairs that are held out, counted from 1
    held_out: bool = False  # whether this corpus is those pairs, or the rest

    def __str__(self) -> str:
        return " and ".join([str(self.files[0]), *(file.name for file in self.files[1:])])

    def place(self, line: int, side: int = 0) -> str:
        return f"{self.files[side % len(self.files)].name} line {line}"


def read_pairs(
    corpus: Corpus,
    reading: Reading[TranslationDataConfig],
    findings: Findings,
    one_sided: list[Pair] | None = None,
) -> Iterator[Pair]:
    """Clean pairs with text on both sides. The findings of a corpus with a held-out part go to the rest.

    For a score, give `one_sided`, which gets the pairs with an empty side: sacreBLEU counts every line.
    """
    findings = Findings() if corpus.held_out else findings
    count = 0
    for pair in read_rows(corpus, reading, findings):
        if pair.source and pair.target:
            count += 1
            if corpus.held_out == (count in corpus.cut):
                yield pair
        elif pair.source or pair.target:
            place = corpus.place(pair.line, bool(pair.source))
            findings.skip("one side of the pair is empty", place)
            if one_sided is not None and not corpus.held_out:
                one_sided.append(pair)
                findings.score_anyway(place)


def read_rows(corpus: Corpus, reading: Reading[TranslationDataConfig], findings: Findings) -> Iterator[Pair]:
    """Every line, also those with an empty side."""
    lines = [read_lines(file, reading, findings) for file in corpus.files]
    return _parallel(corpus, *lines) if len(lines) == 2 else _table(corpus, lines[0], reading)


def _parallel(corpus: Corpus, sources: Iterator[str], targets: Iterator[str]) -> Iterator[Pair]:
    counts = [0, 0]
    is_uneven = False
    for number, (source, target) in enumerate(itertools.zip_longest(sources, targets), 1):
        if source is not None and target is not None:
            counts = [number, number]
            yield Pair(number, clean(source), clean(target))
        elif (source or target or "").strip():  # blank lines after the end are nothing
            counts[source is None] = number
            is_uneven = True
    if is_uneven:
        raise DataError(
            f"{corpus.files[0]} has {counts[0]:,} lines, but {corpus.files[1].name} has {counts[1]:,}; each line must "
            "be the translation of the same line in the other file, so find and correct the missing or extra lines."
        )


def _table_rows(path: Path, lines: Iterator[str], config: TranslationDataConfig) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows that are not blank."""
    is_csv = suffix_of(path) == ".csv"
    quoted = is_csv if config.quoted is None else config.quoted
    filled = ((number, line) for number, line in enumerate(join_quoted(lines) if quoted else lines, 1) if line.strip())
    first = next(filled)
    separator = (find_separator([first[1]], "\t;") or ",") if is_csv else "\t"
    rows = itertools.chain([first], filled)
    return separator, (Row(number, _fields(line, separator, quoted, path, number)) for number, line in rows)


def _split_column(names: list[str], config: TranslationDataConfig) -> int | None:
    is_named = (name.strip().lower() in SPLIT_FIELDS for name in names)
    return next(
        (at for at, found in enumerate(is_named) if found and config.header and not config.has_first_rules), None
    )


def table_splits(path: Path, config: TranslationDataConfig) -> set[str]:
    """Those that a table's column of splits names. Empty if it has none, or one that does not divide it."""
    _, rows = _table_rows(path, read_lines(path, Reading(config), Findings()), config)
    if (column := _split_column(next(rows).fields, config)) is None:
        return set()
    splits = {split_of_word(row.fields[column]) or "" for row in rows if len(row.fields) > column}
    return splits - {""} if len(splits) > 1 and "train" in splits else set()


def _table(corpus: Corpus, lines: Iterator[str], reading: Reading[TranslationDataConfig]) -> Iterator[Pair]:
    config = reading.config
    (path,) = corpus.files
    separator, rows = _table_rows(path, lines, config)
    first = next(rows)
    names = [field.strip().lower() for field in first.fields]
    source, target, width = _columns(corpus, names, config)
    reading.note(f"Translating column {source + 1} of {path.name} into column {target + 1} (data.columns).")
    column = _split_column(names, config) if corpus.subset else None
    if column is not None:
        reading.note(f"The splits are those of the column {names[column]} of {path.name}.")
    if others := [at for at in range(len(names)) if at not in (source, target, column)]:
        unused = some(f"{at + 1} ({names[at][:30]})" if config.header else at + 1 for at in others)
        reading.note(f"In {path.name}, column {unused}: not used.")
    for position, (number, fields) in enumerate(itertools.chain([first], rows)):
        if position < _TOP_LINES:
            _check_header(fields, position, config, f"{path}, line {number}")
        if len(fields) != width:
            between = "tabs" if separator == "\t" else repr(separator)
            count = f"{len(fields)} fields" if len(fields) > 1 else "1 field"
            is_wider = not position and len(fields) > width
            remedy = f"choose two with data.columns={_likely_columns(fields)}" if is_wider else "correct the line"
            raise DataError(
                f"{path}, line {number}: has {count} separated by {between}, but {width} are expected; {remedy}, or "
                "give a file for each language, such as train.en and train.de."
            )
        if (position or not config.header) and (column is None or split_of_word(fields[column]) == corpus.subset):
            yield Pair(number, clean(fields[source]), clean(fields[target]))


def _likely_columns(fields: list[str]) -> str:
    """The first two that are no numbers."""
    first, second = sorted(sorted(range(len(fields)), key=lambda at: fields[at].strip().isdecimal())[:2])
    return f"[{first + 1},{second + 1}]"


def _columns(corpus: Corpus, names: list[str], config: TranslationDataConfig) -> tuple[int, int, int]:
    """The source's and the target's position, and how many fields a line has. `names` is the first line."""
    if config.columns:
        return config.columns[0] - 1, config.columns[1] - 1, max(len(names), *config.columns)
    source, target = corpus.languages
    if (source, target) == ("source", "target") and not {source, target} & set(names):
        source = next((name for name in names if name in ENGLISH), source)  # as with a file for each language
    if config.header and source in names and target in names:
        return names.index(source), names.index(target), len(names)
    if config.header and (source in names or target in names):
        return (1, 0, 2) if names[0] == target or names[-1] == source else (0, 1, 2)
    return (1, 0, 2) if corpus.target_first else (0, 1, 2)


def _fields(line: str, separator: str, quoted: bool, path: Path, number: int) -> list[str]:
    if not quoted:
        return line.split(separator)
    try:
        return next(split_records([line], separator)).fields
    except QuoteError as error:
        raise DataError(
            f"{path}, line {number}: a quoted field is not closed ({error}); close it, or set data.quoted=false if the "
            "quotation marks are plain text."
        ) from error


def _check_header(fields: list[str], position: int, config: TranslationDataConfig, where: str) -> None:
    known = _COLUMN_NAMES | {language.lower() for language in (config.source, config.target) if language}
    is_declared = config.header is False or (config.header and not position)
    if not is_declared and len(known.intersection(field.strip().lower() for field in fields)) >= 2:
        first = "remove the lines above it and " if position else ""
        raise DataError(
            f"{where}: its {len(fields)} fields ({', '.join(fields)[:80]}) look like a header; {first}set "
            "data.header=true, or data.header=false if they are a sentence pair."
        )
