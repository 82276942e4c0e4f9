"""From a path to checked splits of pairs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from readers.account import leave_split, split_result, training_result
from readers.dataset import Data, Split
from readers.errors import DataError, some
from readers.labelled_text.dataset import RowNames
from readers.labelled_text.examples import Example, Examples
from readers.labelled_text.labels import class_name
from readers.labelled_text.layout import OWN_SPLIT, TextLayout
from readers.labelled_text.overlap import overlap_keys, warn_of_contradictions
from readers.matching.dataset import Pairs
from readers.matching.description import PairDescription
from readers.matching.settings import MatchingDataConfig
from readers.matching.terms import TermHasher
from readers.overlap import Keys
from readers.reading import Reading
from readers.scan import Progress

_FEW_CANDIDATES = 10  # with no more, `recall10` is always 1
_MATCH_LABELS = {"1", "true", "yes"}
_OTHER_LABELS = {"0", "-1", "false", "no"}


def read_training_data(
    path: Path, config: MatchingDataConfig, hasher: TermHasher, progress: Progress | None = None
) -> Data[PairDescription]:
    reading = Reading(config, progress, path=path)
    layout = _layout(path, reading)
    if (whole := layout.find("train")) is not None:
        _matches(whole, config)  # so that an error describes the whole table, and not one split of it
    parts, held_out_from = layout.for_training(partial(_is_match, config))
    splits = {name: _split(part, name, hasher, reading, name == "train") for name, part in parts.items()}
    for name in ("val", "test"):
        if name != config.validate_on and layout.has(name):
            leave_split(name, partial(_unused_keys, layout, name), splits["train"].keys, reading)
    description = PairDescription(
        longest_query=splits["train"].details["longest_query"],
        longest_match=splits["train"].details["longest_match"],
        columns=parts["train"].columns,
        held_out_from=held_out_from,
    )
    return training_result(description, splits, reading, OWN_SPLIT if held_out_from else None)


def read_split(
    path: Path,
    split: str,
    known: PairDescription,
    config: MatchingDataConfig,
    hasher: TermHasher,
    progress: Progress | None = None,
) -> Data[PairDescription]:
    reading = Reading(config, progress, path=path)
    examples = _layout(path, reading, known.columns).for_scoring(split, known.held_out_from, partial(_is_match, config))
    return split_result(known, {split: _split(examples, split, hasher, reading, training=False)}, reading)


def _layout(path: Path, reading: Reading[MatchingDataConfig], columns: Sequence[str] = ()) -> TextLayout:
    if reading.config.use_labels:
        return TextLayout(path, reading, columns, has_label=None)
    return TextLayout(path, reading, columns[:2], has_label=False)


def _plain_label(label: str) -> str:
    return class_name(label).casefold()


def _is_match(config: MatchingDataConfig, row: Example) -> bool:
    wanted = map(_plain_label, config.match_labels) if config.match_labels else _MATCH_LABELS
    return not row.label or _plain_label(row.label) in wanted


def _matches(examples: Examples, config: MatchingDataConfig) -> np.ndarray:
    """Whether each row is a match."""
    if examples.num_texts != 2:
        raise DataError(
            f"{examples.source}: has one text per row ({examples.columns[0]!r}), but matching needs a query and its "
            "match; name both columns in data.text_columns."
        )
    written = {row.label: row for row in reversed(examples.rows)}  # each with its first row
    known = {"", *_MATCH_LABELS, *_OTHER_LABELS}
    if not config.match_labels and (
        others := [row for row in written.values() if _plain_label(row.label) not in known]
    ):
        raise DataError(
            f"{examples.place(min(others))}: the label {min(others).label[:40]!r} is neither 1 nor 0; list the labels "
            "that mean a match in data.match_labels, or set data.use_labels=false if every row is a match."
        )
    meanings = {label: _is_match(config, row) for label, row in written.items()}
    if not any(meanings.values()):
        wanted = f" (it is {list(config.match_labels)})" if config.match_labels else ""
        raise DataError(
            f"{examples.source}: none of {len(examples.rows):,} rows is a match, since their labels are "
            f"{some(sorted(label[:40] for label in written))}; add matching pairs, or set data.match_labels to a list "
            f"of the labels that mean a match, such as [1,2]{wanted}."
        )
    return np.array([meanings[row.label] for row in examples.rows])


def _unused_keys(layout: TextLayout, split: str, reading: Reading[MatchingDataConfig]) -> Keys:
    examples = layout.find(split, reading)
    assert examples is not None
    _matches(examples, reading.config)
    return overlap_keys(examples, RowNames(examples))


def _split(
    examples: Examples, name: str, hasher: TermHasher, reading: Reading[MatchingDataConfig], training: bool
) -> Split:
    config = reading.config
    is_match = _matches(examples, config)
    pairs = Pairs(examples, is_match, hasher, config, training)
    num_queries = len(np.unique(pairs.text_ids[is_match, 0]))
    num_candidates = len(pairs.candidates)
    if num_candidates < 2:
        raise DataError(
            f"{examples.source}: the split {name} has one candidate, but ranking needs at least two; add rows with "
            "other second texts. If the split is taken from the training data, raise data.val_fraction, give a "
            "dev.tsv, or set data.validate_on=none."
        )
    if not training and num_candidates <= _FEW_CANDIDATES:
        reading.warn(
            f"the split {name} has only {num_candidates} candidates, so its scores are not reliable; add rows, or "
            "raise data.val_fraction if the split is taken from the training data."
        )
    reading.note(f"The split {name} has {num_queries:,} queries with a match, and {num_candidates:,} candidates.")
    if not training and num_candidates > config.max_candidates:
        num_pools = -(-num_candidates // config.max_candidates)
        reading.note(
            f"Its candidates are divided into {num_pools:,} pools. Each query is ranked among the "
            f"{num_candidates // num_pools:,} candidates in the pool of its match (data.max_candidates)."
        )
    warn_of_contradictions(examples, is_match.tolist())
    longest_query, longest_match = _check_lengths(examples, pairs)
    details = {
        "matches": int(is_match.sum()),
        "queries": num_queries,
        "candidates": num_candidates,
        "longest_query": longest_query,
        "longest_match": longest_match,
    }
    return Split(pairs, examples.fingerprint, examples.findings, details, overlap_keys(examples, pairs.names))


def _check_lengths(examples: Examples, pairs: Pairs) -> list[int]:
    """Returns the most terms of each side."""
    split = (pairs.hasher.split(pairs.texts[at]) for at in range(len(pairs.texts)))
    facts = np.array([(terms.length, terms.is_cut, not terms.sequences[0]) for terms in split])[pairs.text_ids]
    lengths, is_cut, is_wordless = facts.transpose(2, 0, 1)
    for row in np.flatnonzero(is_cut.any(axis=1)).tolist():
        examples.findings.repair("text cut to data.max_length", pairs.names(row))
    for row in np.flatnonzero(is_wordless.any(axis=1)).tolist():
        examples.findings.warn("text without a word, which the model cannot tell from others", pairs.names(row))
    return list(lengths.max(axis=0).tolist())
