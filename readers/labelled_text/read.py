"""From a path to checked splits of labelled text."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from readers.account import leave_split, split_result, training_result
from readers.dataset import Data, Split
from readers.errors import DataError
from readers.labelled_text.dataset import LabelledTexts, RowNames
from readers.labelled_text.description import TextLabels
from readers.labelled_text.examples import Examples
from readers.labelled_text.labels import label_fields, stratum, targets_of
from readers.labelled_text.layout import OWN_SPLIT, TextLayout
from readers.labelled_text.overlap import overlap_keys, warn_of_contradictions
from readers.labelled_text.settings import LabelledTextConfig
from readers.overlap import Keys
from readers.reading import Reading
from readers.scan import Progress
from readers.splits import count_by_class, fingerprint
from readers.subwords import Subwords
from readers.subwords.coverage import check_unknown
from readers.subwords.learning import BERT_VOCABULARY, MAX_CHARS, learn_subwords, learned_note
from readers.subwords.vocabulary import require_tokenizers


def read_training_data(
    path: Path,
    config: LabelledTextConfig,
    progress: Progress | None = None,
    vocabulary: Subwords | int = BERT_VOCABULARY,
) -> Data[TextLabels]:
    """`vocabulary` is that of the model's weights, or the size of one to learn from the training text."""
    require_tokenizers()
    reading = Reading(config, progress, path=path)
    layout = TextLayout(path, reading)
    parts, held_out_from = layout.for_training(partial(stratum, config))
    train = parts["train"]
    subwords = vocabulary if isinstance(vocabulary, Subwords) else _learned(train, vocabulary, reading)
    description = TextLabels(
        tokenizer=subwords.serialised,
        vocabulary_size=len(subwords),
        longest=config.max_length,
        num_texts=train.num_texts,
        columns=train.columns,
        held_out_from=held_out_from,
        **label_fields(layout.find("train") or train, layout.folder, reading),
    )
    splits = {name: _split(part, description, config, name == "train") for name, part in parts.items()}
    for name in ("val", "test"):
        if name != config.validate_on and layout.has(name):
            leave_split(name, partial(_unused_keys, layout, name, description), splits["train"].keys, reading)
    description = description.model_copy(update={"longest": splits["train"].details["longest"]})
    return training_result(description, splits, reading, OWN_SPLIT if held_out_from else None)


def read_split(
    path: Path, split: str, known: TextLabels, config: LabelledTextConfig, progress: Progress | None = None
) -> Data[TextLabels]:
    """One split, with a trained model's vocabulary and classes."""
    require_tokenizers()
    reading = Reading(config, progress, path=path)
    layout = TextLayout(path, reading, known.columns)
    examples = layout.for_scoring(split, known.held_out_from, partial(stratum, config))
    return split_result(known, {split: _split(examples, known, config, training=False)}, reading)


def _learned(train: Examples, size: int, reading: Reading[LabelledTextConfig]) -> Subwords:
    texts = [text for row in train.rows for text in row.texts]
    sample = texts[:: sum(map(len, texts)) // MAX_CHARS + 1]
    subwords = learn_subwords(sample, size, reading.config.lowercase is not False)
    reading.note(learned_note(subwords))
    return subwords


def _unused_keys(layout: TextLayout, split: str, known: TextLabels, reading: Reading[LabelledTextConfig]) -> Keys:
    examples = layout.find(split, reading)
    assert examples is not None
    _check_texts(examples, known)
    targets_of(examples, known)
    return overlap_keys(examples, RowNames(examples))


def _check_texts(examples: Examples, known: TextLabels) -> None:
    if known.num_texts not in (None, examples.num_texts):
        found, wanted = ("one text a row", "pairs") if examples.num_texts == 1 else ("pairs of texts", "single texts")
        raise DataError(f"{examples.source}: has {found}, but the training data has {wanted}; set data.text_columns.")


def _split(examples: Examples, known: TextLabels, config: LabelledTextConfig, training: bool) -> Split:
    _check_texts(examples, known)
    targets = targets_of(examples, known)
    dataset = LabelledTexts(examples, targets, known.subwords, config.max_length)
    findings = examples.findings
    for index in np.flatnonzero(dataset.is_cut).tolist():
        findings.repair("text cut to data.max_length", dataset.name(index))
    total, unknown = dataset.counts
    worst = dataset.name(int(unknown.argmax()))
    details: dict[str, Any] = {
        "longest": int(dataset.lengths.max()),
        "mean_tokens": round(float(dataset.lengths.mean()), 1),
        "unknown_rate": check_unknown(examples.source, int(unknown.sum()), int(total.sum()), worst, config),
    }
    if not known.is_regression:
        details["class_counts"] = count_by_class(known.classes, Counter(targets.tolist()), "rows", training, findings)
        warn_of_contradictions(examples, targets.tolist())
    # The same text under another vocabulary is other data to a model.
    digest = fingerprint([examples.fingerprint, *known.subwords.tokens])
    return Split(dataset, digest, findings, details, overlap_keys(examples, dataset.names))
