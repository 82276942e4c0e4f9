"""From a path to checked splits of sentence pairs."""

from functools import partial
from pathlib import Path

import numpy as np

from readers.account import leave_split, split_result, training_result
from readers.dataset import Data
from readers.errors import DataError
from readers.findings import Findings
from readers.overlap import Keys
from readers.reading import Reading
from readers.scan import Progress
from readers.splits import no_test_split
from readers.translation.dataset import TrainingPairs
from readers.translation.description import Languages
from readers.translation.encode import encode_split
from readers.translation.hold_out import hold_out
from readers.translation.layout import TranslationLayout
from readers.translation.pairs import Corpus, pair_keys, read_pairs, sentence_key
from readers.translation.settings import Side, TranslationDataConfig
from readers.translation.survey import CorpusSurvey, survey
from readers.translation.tokenizers import ReadyTokens, Tokenizer, Tokenizers
from readers.translation.vocabulary import check_unchanged, learn_tokenizer, load_tokenizer


def read_training_data(
    path: Path, config: TranslationDataConfig, progress: Progress | None = None, earlier: Languages | None = None
) -> Data[Languages]:
    """`earlier` describes a model to fine-tune, whose vocabulary is kept."""
    layout = TranslationLayout(path, config, (earlier.source, earlier.target) if earlier else None)
    train = layout.find("train") or layout.only()
    if train is None:
        raise layout.missing("train")
    val = _validation_corpus(layout, config)
    reading = Reading(config, progress, [*_direction(train), *layout.notes], path)
    seen = survey(train, config)
    is_held_out = val is None and config.validate_on == "val"
    seen.warn(train, reading, is_scored=is_held_out)
    others = layout.others([train, val])
    if val is not None:
        scored = survey(val, config)
        scored.warn(val, reading, is_scored=True)
        scored.compare(val, seen, reading)
    elif is_held_out:
        train, val = hold_out(train, seen.num_pairs, reading)
    tokenizers = _tokenizers(layout, train, seen, earlier, reading)
    splits = {"train": encode_split(train, tokenizers, reading, True, seen.num_pairs)}
    pairs = splits["train"].dataset
    assert isinstance(pairs, TrainingPairs)
    if val is not None:
        splits["val"] = encode_split(val, tokenizers, reading, False)
    for name, corpus in others.items():
        leave_split(name, partial(_unused_keys, corpus), splits["train"].keys, reading)
        if reading.unused_splits[name].get("samples"):
            survey(corpus, config).compare(corpus, seen, reading)
    description = Languages(
        source=layout.languages[0],
        target=layout.languages[1],
        vocabulary_size=len(tokenizers.target.tokens),
        source_vocabulary_size=None if tokenizers.is_shared else len(tokenizers.source.tokens),
        longest=int(pairs.lengths().max()),
        target_script=seen.target_script,
        held_out_of=seen.digest if is_held_out else None,
        trained_on=None if config.validate_on == "val" else seen.digest,
        **tokenizers.stored(),
    )
    remedy = "give --data its folder, and name it in data.val_file" if is_held_out else None
    return training_result(description, splits, reading, remedy)


def _tokenizers(
    layout: TranslationLayout,
    train: Corpus,
    seen: CorpusSurvey,
    earlier: Languages | None,
    reading: Reading[TranslationDataConfig],
) -> Tokenizers:
    if earlier is not None:
        tokenizers = _trained_tokenizers(layout, earlier, reading)
        if tokenizers.is_shared:
            reading.note(f"The vocabulary of {earlier.vocabulary_size:,} tokens is taken from model.pretrained.")
        else:
            source, target = earlier.vocabulary_sizes
            reading.note(f"The vocabularies of {source:,} and {target:,} tokens are taken from model.pretrained.")
        return tokenizers
    make = partial(_new_tokenizer, layout, train, seen, reading)
    if reading.config.has_two_vocabularies:
        return Tokenizers(make("source"), make("target"))
    shared = make("both")
    return Tokenizers(shared, shared)


def _new_tokenizer(
    layout: TranslationLayout, train: Corpus, seen: CorpusSurvey, reading: Reading[TranslationDataConfig], side: Side
) -> Tokenizer:
    if (file := layout.vocabulary(side=side)) is None:
        return learn_tokenizer(train, seen, reading, side)
    tokenizer = load_tokenizer(file, reading)
    text = "text" if side == "both" else f"{side} text"
    use = f"the {text} is split at spaces" if isinstance(tokenizer, ReadyTokens) else f"it splits the raw {text}"
    reading.note(f"{file.name} has {len(tokenizer.tokens):,} tokens, and {use} (data.tokenizer).")
    return tokenizer


def _validation_corpus(layout: TranslationLayout, config: TranslationDataConfig) -> Corpus | None:
    if config.validate_on == "none":
        return None
    corpus = layout.find(config.validate_on)
    if corpus is None and config.validate_on == "test":
        raise no_test_split(layout.path, "give a folder with files such as test.en and test.de, or data.test_file")
    if corpus is None and config.val_file:
        raise DataError(
            f"{layout.path}: is a file, so data.val_file does not apply; give its folder as --data, and set "
            "data.train_file."
        )
    return corpus


def read_split(
    path: Path, split: str, description: Languages, config: TranslationDataConfig, progress: Progress | None = None
) -> Data[Languages]:
    layout = TranslationLayout(path, config, (description.source, description.target))
    reading = Reading(config, progress, list(layout.notes), path)
    if description.trained_on is None:
        corpus = find_corpus(layout, split, reading, description.held_out_of)
    else:
        corpus = _uncut_corpus(layout, split, reading, description.trained_on)
    tokenizers = _trained_tokenizers(layout, description, reading)
    seen = survey(corpus, config)
    seen.warn(corpus, reading, is_scored=True)
    is_raw = not any(isinstance(tokenizer, ReadyTokens) for tokenizer in tokenizers)
    if is_raw and config.tokenizer == "auto" and seen.is_split:
        raise DataError(
            f"{corpus}: is already split into BPE subwords, but the model was trained on raw text; give the raw text, "
            "or set data.tokenizer=sentencepiece if this text is raw."
        )
    return split_result(description, {split: encode_split(corpus, tokenizers, reading, False)}, reading)


def find_corpus(
    layout: TranslationLayout,
    split: str,
    reading: Reading[TranslationDataConfig],
    held_out_of: str | None = None,
) -> Corpus:
    """The pairs to score. A lone corpus is scored whole, unless it is the one whose digest is `held_out_of`."""
    corpus = layout.find(split)
    if split in ("train", "val") and layout.find("val") is None:
        whole = layout.find("train")
        if (
            whole is None
            and held_out_of
            and (only := layout.only())
            and survey(only, reading.config).digest == held_out_of
        ):
            whole = only
        if whole is not None:
            corpus = hold_out(whole, survey(whole, reading.config).num_pairs, reading)[split == "val"]
    if corpus is None:
        corpus = layout.only()
        if corpus is None or (held_out_of and survey(corpus, reading.config).digest == held_out_of):
            raise layout.missing(split)
    reading.notes[:0] = _direction(corpus)
    return corpus


def _uncut_corpus(
    layout: TranslationLayout, split: str, reading: Reading[TranslationDataConfig], trained_on: str
) -> Corpus:
    """For a model that was trained without a validation split. Its training corpus can only be scored as `train`."""
    corpus = layout.find(split) or layout.only()
    if corpus is None or (split != "train" and survey(corpus, reading.config).digest == trained_on):
        raise layout.missing(split)
    reading.notes[:0] = _direction(corpus)
    return corpus


def _direction(corpus: Corpus) -> list[str]:
    """For a table, the direction is reported when its first line is read."""
    return [f"Translating {corpus.files[0].name} into {corpus.files[1].name}."] if len(corpus.files) == 2 else []


def _trained_tokenizers(
    layout: TranslationLayout, description: Languages, reading: Reading[TranslationDataConfig]
) -> Tokenizers:
    tokenizers = description.tokenizers()
    sides: tuple[Side, ...] = ("both",) if tokenizers.is_shared else ("source", "target")
    for side, tokenizer in zip(sides, tokenizers, strict=False):
        if (file := layout.vocabulary(must_exist=False, side=side)) is not None:
            check_unchanged(file, tokenizer, reading, side)
    return tokenizers


def _unused_keys(corpus: Corpus, reading: Reading[TranslationDataConfig]) -> Keys:
    pairs = read_pairs(corpus, reading, Findings())
    rows = np.fromiter(((pair.key(), sentence_key(pair.source), pair.line) for pair in pairs), (np.uint64, 3))
    return pair_keys(rows[:, 0], rows[:, 1], lambda index: corpus.place(rows[index, 2]))
