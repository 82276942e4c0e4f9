"""Tokenising a corpus into a split, in pieces, so that its text is never in memory whole."""

import hashlib
import itertools
import json
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from readers.dataset import Split
from readers.errors import DataError, some
from readers.findings import Findings, Tally
from readers.reading import Reading
from readers.text.store import RowWriter
from readers.translation.dataset import EvaluationPairs, TrainingPairs
from readers.translation.pairs import Corpus, Pair, pair_keys, read_pairs, sentence_key
from readers.translation.settings import TranslationDataConfig
from readers.translation.store import stored
from readers.translation.tokenizers import END, UNKNOWN, ReadyTokens, Tokenizer, Tokenizers

_CHUNK = 2000
_NUM_EXAMPLES = 3


class _Writer:
    def __init__(
        self, folder: Path, corpus: Corpus, tokenizers: Tokenizers, config: TranslationDataConfig, training: bool
    ) -> None:
        self._folder = folder
        self._corpus = corpus
        self._tokenizers = tokenizers
        self._config = config
        self._training = training
        code = "H" if max(len(tokenizer.tokens) for tokenizer in tokenizers) <= 1 << 16 else "I"
        self._codes = (code, code if training else "B")
        self._rows = [RowWriter(folder / "source", self._codes[0]), RowWriter(folder / "target", self._codes[1])]
        self._target_ids = RowWriter(folder / "target_ids", code)  # in evaluation. The fingerprint is of the text
        self._lines = array("q")
        self._hashes = array("Q")  # of each pair, and of its source
        self._sides: list[dict[str, Any]] = [{"tokens": 0, "unknown": 0, "examples": []} for _ in range(2)]
        self.findings = Findings()

    def add(self, pairs: Sequence[Pair]) -> None:
        sources = self._tokenizers.source.encode([pair.source for pair in pairs])
        targets = self._tokenizers.target.encode([pair.target for pair in pairs])
        for pair, source, target in zip(pairs, sources, targets, strict=True):
            self._count(0, pair.source, source)
            self._count(1, pair.target, target)
            if not self._keeps(pair, len(source), len(target)):
                continue
            room = self._config.max_length - 1
            self._rows[0].append([*source[:room], END])
            if self._training:
                self._rows[1].append([*target[:room], END])
            else:
                self._rows[1].append(self._tokenizers.target.reference(pair.target).encode())
                self._target_ids.append([*target[:room], END])
            self._lines.append(pair.line)
            self._hashes.extend((pair.key(), sentence_key(pair.source)))
        for rows in (*self._rows, self._target_ids):
            rows.flush()

    def _count(self, index: int, text: str, ids: list[int]) -> None:
        side = self._sides[index]
        num_unknown = ids.count(UNKNOWN)
        side["tokens"] += len(ids)
        side["unknown"] += num_unknown
        if num_unknown and len(side["examples"]) < _NUM_EXAMPLES:
            examples = [*side["examples"], *(token[:20] for token in self._tokenizers[index].unknown(text))]
            side["examples"] = list(dict.fromkeys(examples))[:_NUM_EXAMPLES]

    def _keeps(self, pair: Pair, source_length: int, target_length: int) -> bool:
        limit = self._config.max_length
        if source_length < limit and (target_length < limit or not self._training):
            return True
        place = self._corpus.place(pair.line, source_length < limit)
        if self._training and not self._config.cut_long:
            self.findings.skip("longer than data.max_length (data.cut_long=true cuts instead)", place)
            return False
        self.findings.repair(f"{'sentence' if self._training else 'source'} cut to data.max_length", place)
        return True

    def finish(self, one_sided: Sequence[Pair]) -> dict[str, Any]:
        """The pairs with an empty side come last, and are no part of the fingerprint."""
        fingerprint = hashlib.sha256(b"".join(rows.digest() for rows in self._rows)).hexdigest()
        if one_sided:
            self.add(one_sided)
        for rows in (*self._rows, self._target_ids):
            rows.flush()
        (self._folder / "lines").write_bytes(self._lines)
        (self._folder / "hashes").write_bytes(self._hashes)
        return {
            "size": len(self._lines),
            "codes": self._codes,
            "sides": self._sides,
            "fingerprint": fingerprint,
            "one_sided": len(one_sided),
            "num_lost": self.findings.num_lost,
            **self.findings.dump_tallies(),
        }


def encode_split(
    corpus: Corpus,
    tokenizers: Tokenizers,
    reading: Reading[TranslationDataConfig],
    training: bool,
    num_pairs: int = 0,
) -> Split:
    """`num_pairs` is the total for the progress."""

    config = reading.config

    def build(folder: Path) -> dict[str, Any]:
        writer = _Writer(folder, corpus, tokenizers, config, training)
        own = Reading(config)
        done = 0
        one_sided: list[Pair] = []
        pairs = read_pairs(corpus, own, writer.findings, None if training else one_sided)
        while chunk := list(itertools.islice(pairs, _CHUNK)):
            writer.add(chunk)
            done += len(chunk)
            if reading.progress is not None:
                reading.progress(done, max(num_pairs, done))
        return {**writer.finish(one_sided), "notes": own.notes}

    vocabulary = hashlib.sha256(json.dumps(tokenizers.stored()).encode()).hexdigest()
    contents = "rows" if training else "rows and target ids"
    result = stored(corpus, config, [contents, vocabulary, training, config.max_length, config.cut_long], build)
    values = result.values
    findings = Findings()
    for note in values["notes"]:
        reading.note(note)
    findings.num_lost = values["num_lost"]
    findings.num_scored_anyway = values["one_sided"]
    findings.load_tallies(values)
    rates = [
        _unknown_rate(corpus, side, values["sides"][side], tokenizers[side], config, findings) for side in range(2)
    ]
    findings.enforce(str(corpus), values["size"] - values["one_sided"], config)
    details = {"tokens": [side["tokens"] for side in values["sides"]], "unknown_rate": rates}
    dataset = (TrainingPairs if training else EvaluationPairs)(corpus, result)
    reading.use(corpus.files)
    keys = pair_keys(dataset.hashes.values[::2], dataset.hashes.values[1::2], dataset.name)
    return Split(dataset, values["fingerprint"], findings, details, keys)


def _unknown_rate(
    corpus: Corpus,
    side: int,
    counts: dict[str, Any],
    tokenizer: Tokenizer,
    config: TranslationDataConfig,
    findings: Findings,
) -> float:
    rate = counts["unknown"] / max(counts["tokens"], 1)
    examples = [repr(token) for token in counts["examples"]]
    if rate > config.max_unknown:
        remedy = (
            (
                "tokenise the text to match the vocabulary, or train with data.tokenizer=sentencepiece, which learns "
                "subwords from raw text, with or without spaces"
            )
            if isinstance(tokenizer, ReadyTokens)
            else "check that the vocabulary was made for this language"
        )
        raise DataError(
            f"{corpus.files[side % len(corpus.files)]}: {rate:.1%} of the {('source', 'target')[side]} tokens are not "
            f"in the vocabulary of {len(tokenizer.tokens):,} (such as {some(examples)}), over data.max_unknown "
            f"({config.max_unknown:.0%}); {remedy}."
        )
    if rate:
        cause = f"unknown {('source', 'target')[side]} tokens ({rate:.2%})"
        findings.warnings[cause] = Tally(counts["unknown"], examples)
    return rate
