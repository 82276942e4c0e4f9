"""From a path to checked splits of masked text."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from readers.account import leave_split, split_result, training_result
from readers.dataset import Data, Split
from readers.errors import DataError, some
from readers.overlap import Keys
from readers.pretraining.corpus import Corpus, open_corpus
from readers.pretraining.dataset import MaskedPassages
from readers.pretraining.description import PretrainingText
from readers.pretraining.layout import find_splits
from readers.pretraining.masking import Masker
from readers.pretraining.passages import Passages
from readers.pretraining.settings import PretrainingDataConfig
from readers.pretraining.tokens import Tokens
from readers.reading import Reading
from readers.scan import Progress
from readers.splits import SCORED_WHOLE, fingerprint, no_such_split, no_test_split
from readers.subwords import Subwords
from readers.subwords.coverage import check_unknown
from readers.subwords.learning import BERT_VOCABULARY, MAX_CHARS, learn_subwords, learned_note
from readers.subwords.vocabulary import require_tokenizers

_Reading = Reading[PretrainingDataConfig]
_CHECKED_CHARS = 1 << 26  # of training text, whose keys are kept for the check of overlap


def read_training_data(
    path: Path,
    config: PretrainingDataConfig,
    progress: Progress | None = None,
    vocabulary: Subwords | int = BERT_VOCABULARY,
    pairs: bool = True,
) -> Data[PretrainingText]:
    """`vocabulary` is that of the model's weights, or the size of one to learn. `pairs` are for next sentence."""
    require_tokenizers()
    reading = Reading(config, progress, path=path)
    files = find_splits(path, config)
    corpora = _training_corpora(path, files, reading)
    train = corpora["train"]
    subwords = vocabulary if isinstance(vocabulary, Subwords) else _learned(train, vocabulary, reading)
    Masker(subwords, config)  # rejects an unsuitable vocabulary before the text is tokenised
    if config.vocabulary:
        reading.use([reading.folder / config.vocabulary, config.vocabulary])
    known = PretrainingText(
        tokenizer=subwords.serialised,
        vocabulary_size=len(subwords),
        trained_on=train.digest,
        has_held_out=train.cut is not None,
        key_stride=-(-train.num_chars // _CHECKED_CHARS),
    )
    if known.key_stride > 1:
        reading.note(
            f"The text is large, so only one in {known.key_stride} documents and sentences is checked for overlap "
            "between splits."
        )
    splits = {name: _split(name, corpus, known, reading, pairs, name == "train") for name, corpus in corpora.items()}
    for name in ("val", "test"):
        if name != config.validate_on and name in files:
            leave_split(name, partial(_unused_keys, files[name], known), splits["train"].keys, reading, "documents")
    return training_result(known, splits, reading, "name it in data.val_files" if known.has_held_out else None)


def _training_corpora(path: Path, files: dict[str, list[Path]], reading: _Reading) -> dict[str, Corpus]:
    validate_on = reading.config.validate_on
    if "train" not in files:
        raise DataError(f"{path}: has text only for {some(files)}; add training text, or name it in data.train_files.")
    if validate_on == "test" and "test" not in files:
        raise no_test_split(path, "add test.txt or set data.test_files")
    train = open_corpus(files["train"], reading)
    if validate_on == "none":
        return {"train": train}
    if validate_on in files:
        return {"train": train, "val": open_corpus(files[validate_on], reading)}
    train, val = train.hold_out()
    reading.note(
        f"There is no validation file, so whole documents are held out for validation: {val.share_held_out:.1%} of the "
        "text (data.val_fraction)."
    )
    return {"train": train, "val": val}


def read_split(
    path: Path,
    split: str,
    known: PretrainingText,
    config: PretrainingDataConfig,
    progress: Progress | None = None,
    pairs: bool = True,
) -> Data[PretrainingText]:
    """One split in a model's vocabulary. Text without splits is scored whole, unless the model was trained on it."""
    require_tokenizers()
    reading = Reading(config, progress, path=path)
    files = find_splits(path, config)
    if split not in files and ("train" not in files or split not in ("val", "test")):
        raise no_such_split(path, split, some(files))
    corpus = open_corpus(files.get(split) or files["train"], reading)
    is_training_text = corpus.digest == known.trained_on
    if is_training_text and known.has_held_out and split != "test":
        corpus = corpus.hold_out()[split == "val"]
    elif split not in files:
        if is_training_text or len(files) > 1:
            raise no_such_split(path, split, some(files))
        reading.note(SCORED_WHOLE)
    return split_result(known, {split: _split(split, corpus, known, reading, pairs, training=False)}, reading)


def _learned(train: Corpus, size: int, reading: _Reading) -> Subwords:
    lowercase = reading.config.lowercase is not False

    def build(folder: Path) -> dict[str, Any]:
        stride = train.num_chars // MAX_CHARS + 1
        sample = (line.text for count, (line, _) in enumerate(train.lines()) if count % stride == 0)
        return {"tokenizer": learn_subwords(sample, size, lowercase).serialised}

    subwords = Subwords(train.stored(["vocabulary", size, lowercase], build).values["tokenizer"])
    reading.note(learned_note(subwords))
    return subwords


def _unused_keys(files: Sequence[Path], known: PretrainingText, reading: _Reading) -> Keys:
    return Tokens(open_corpus(files, reading), known.subwords, known.key_stride, reading.progress).keys()


def _split(name: str, corpus: Corpus, known: PretrainingText, reading: _Reading, pairs: bool, training: bool) -> Split:
    config = reading.config
    subwords = known.subwords
    tokens = Tokens(corpus, subwords, known.key_stride, reading.progress)
    rate = check_unknown(corpus, tokens.num_unknown, tokens.counts["tokens"], tokens.most_unknown, config)
    passages = Passages(corpus, tokens, config.max_length - subwords.num_special(1 + pairs))
    counts = ", ".join(f"{count:,} {what}" for what, count in tokens.counts.items())
    reading.note(f"{name}: {counts}, {rate:.2%} of them unknown.")
    if pairs and 2 * passages.num_single > len(passages):
        reading.warn(
            f"in {name}, {passages.num_single:,} of {len(passages):,} samples are a document of one sentence, so their "
            "next sentence is always random; check data.documents and data.split_sentences, or turn "
            "model.next_sentence off."
        )
    if pairs and tokens.counts["documents"] == 1:
        reading.warn(
            f"{name} is one document, so random next sentences come from that document too; separate its documents "
            "with blank lines."
        )
    dataset = MaskedPassages(passages, subwords, config, pairs, training)
    details = {**tokens.counts, "unknown_rate": rate}
    # The same ids under another vocabulary are other data to a model.
    return Split(dataset, fingerprint([tokens.digest, *subwords.tokens]), corpus.findings(), details, tokens.keys())
