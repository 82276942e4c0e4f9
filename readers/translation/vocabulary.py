"""Where a tokenizer comes from: the user's file, or the training text."""

import io
import itertools
from collections import Counter
from pathlib import Path
from typing import Any

from readers.errors import DataError
from readers.findings import Findings
from readers.reading import Reading
from readers.text.vocabulary import SPELLINGS, Vocabulary, check_same, read_vocabulary
from readers.translation.pairs import Corpus, Pair, read_pairs
from readers.translation.settings import Side, TranslationDataConfig
from readers.translation.store import stored
from readers.translation.survey import CorpusSurvey
from readers.translation.tokenizers import END, PAD, UNKNOWN, ReadyTokens, SentencePieces, Tokenizer

_MAX_MODEL_BYTES = 256 << 20
_MAX_SAMPLE_CHARS = 1000  # of a sentence that SentencePiece learns from


def load_tokenizer(path: Path, reading: Reading[TranslationDataConfig]) -> Tokenizer:
    is_model = path.suffix.lower() in (".model", ".spm")
    if reading.config.tokenizer == ("ready" if is_model else "sentencepiece"):
        kind = "a SentencePiece model" if is_model else "a list of tokens"
        raise DataError(f"{path}: is {kind}, but data.tokenizer is {reading.config.tokenizer}; unset one of them.")
    if is_model:
        reading.use([path])
        return _load_model(path)
    vocabulary = read_vocabulary(path, ("end", "unknown"), reading)
    start = vocabulary.find("start")
    if start is None:
        start = vocabulary.find("padding")
    if start is None:
        raise DataError(f"{path}: has no start token; add one of {', '.join(SPELLINGS['start'])}.")
    specials = [start, vocabulary.special("end"), vocabulary.special("unknown")]
    return ReadyTokens(vocabulary.decode([*specials, *(i for i in range(len(vocabulary)) if i not in specials)]))


def _load_model(path: Path) -> Tokenizer:
    if not 0 < (size := path.stat().st_size) <= _MAX_MODEL_BYTES:
        raise DataError(
            f"{path}: has {size:,} bytes, so it cannot be a SentencePiece model; check that it is the right file."
        )
    try:
        return SentencePieces(path.read_bytes())
    except (OSError, RuntimeError, ValueError) as error:
        raise DataError(f"{path}: cannot be read as a SentencePiece model; copy it again.") from error


def check_unchanged(path: Path, trained: Tokenizer, reading: Reading[TranslationDataConfig], side: Side) -> None:
    """Reject a vocabulary file that differs from the model's. A SentencePiece model ignores a folder's vocab*."""
    key, declared = reading.config.vocabulary_file(side)
    if declared or isinstance(trained, ReadyTokens):
        check_same(Vocabulary(load_tokenizer(path, reading).tokens), trained.tokens, path, f"data.{key}")


def _texts(pair: Pair, side: Side) -> tuple[str, ...]:
    return (pair.source, pair.target) if side == "both" else (getattr(pair, side),)


def learn_tokenizer(
    corpus: Corpus, seen: CorpusSurvey, reading: Reading[TranslationDataConfig], side: Side
) -> Tokenizer:
    config = reading.config
    key, size = config.vocabulary_limit(side)
    recipe = [size] if side == "both" else [size, side]
    text = "text" if side == "both" else f"{side} text"
    if config.tokenizer == "ready" or (config.tokenizer == "auto" and seen.is_split):
        tokens = stored(corpus, config, ["tokens", *recipe], lambda _: _count_tokens(corpus, config, side))
        ready = ReadyTokens(tokens.values["tokens"])
        reading.note(
            f"The {text} is already tokenised (data.tokenizer), and its vocabulary has {len(ready.tokens):,} tokens."
        )
        return ready
    stride = -(-seen.num_pairs // config.vocabulary_pairs)

    def build(folder: Path) -> dict[str, Any]:
        pairs = itertools.islice(read_pairs(corpus, Reading(config), Findings()), 0, None, stride)
        texts = [text[:_MAX_SAMPLE_CHARS] for pair in pairs for text in _texts(pair, side)]
        (folder / "sentencepiece.model").write_bytes(_train_model(texts, size, corpus))
        return {"sentences": len(texts)}

    model = stored(corpus, config, ["sentencepiece", *recipe, stride], build)
    learned = SentencePieces((model.folder / "sentencepiece.model").read_bytes())
    is_larger = len(learned.tokens) > size
    note = f" (more than data.{key}, to hold every character)" if is_larger else ""
    reading.note(f"SentencePiece learned {len(learned.tokens):,} pieces from the training {text}{note}.")
    return learned


def _count_tokens(corpus: Corpus, config: TranslationDataConfig, side: Side) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for pair in read_pairs(corpus, Reading(config), Findings()):
        counts.update(" ".join(_texts(pair, side)).split())
    _, size = config.vocabulary_limit(side)
    return {"tokens": Vocabulary.from_counts(counts, ("start", "end", "unknown"), size).tokens}


def _train_model(texts: list[str], size: int, corpus: Corpus) -> bytes:
    from sentencepiece import SentencePieceTrainer

    alphabet: set[str] = set()
    for text in texts:
        alphabet.update(text)
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(size, len(alphabet) + len(alphabet) // 4 + UNKNOWN + 2),
            hard_vocab_limit=False,  # a small corpus has fewer pieces
            character_coverage=1.0,
            normalization_rule_name="identity",
            pad_id=PAD,
            eos_id=END,
            unk_id=UNKNOWN,
            bos_id=-1,
            num_threads=1,  # the count is stored in the model, which must be the same on every machine
            minloglevel=2,
        )
    except RuntimeError as error:
        raise DataError(
            f"{corpus}: SentencePiece cannot learn from this text ({error}); give a vocabulary with data.vocabulary."
        ) from error
    return model.getvalue()
