"""A first pass over a corpus: how long it is, what kind of text, and what is unlikely in it."""

import hashlib
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from readers.findings import Findings
from readers.reading import Reading
from readers.translation.description import Script
from readers.translation.doubts import are_swapped, common_words, label_side, misalignment, not_comparable, tokenisation
from readers.translation.pairs import Corpus, Pair, read_pairs
from readers.translation.settings import TranslationDataConfig
from readers.translation.store import stored
from readers.translation.tokenizers import WORD_START

_NUM_LOOKED_AT = 1000
_SAME_SHARE = 0.2  # names and numbers are the same in any language
_MARKED_SHARE = 0.05  # of pairs; raw text has a stray @@ now and then
_MARK = re.compile(rf"\S@@ |(?:^| ){WORD_START}")
_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff]")  # Thai, Lao and kana


@dataclass(frozen=True)
class CorpusSurvey:
    num_pairs: int
    digest: str
    is_split: bool  # into BPE subwords
    target_script: Script
    target_style: str | None  # if it is tokenised
    doubts: Sequence[str]
    words: Sequence[Sequence[str]]  # the commonest of each side

    def compare(self, corpus: Corpus, training: "CorpusSurvey", reading: Reading[TranslationDataConfig]) -> None:
        if are_swapped(self.words, training.words):
            reading.warn(
                f"the source and target of {corpus} look swapped, compared with the training data; swap them back."
            )

    def warn(self, corpus: Corpus, reading: Reading[TranslationDataConfig], is_scored: bool) -> None:
        for doubt in self.doubts:
            reading.warn(doubt)
        if is_scored and self.target_style:
            reading.warn(not_comparable(corpus.files[-1].name, self.target_style))


def script(texts: Sequence[str]) -> Script:
    text = "".join(texts)
    han = len(_HAN.findall(text))
    other = len(_OTHER_UNSPACED.findall(text))
    if 4 * (han + other) <= len(text):
        return "spaced"
    return "chinese" if han > 10 * other else "unspaced"


def _doubts(corpus: Corpus, first: Sequence[Pair], sizes: np.ndarray, num_same: int) -> list[str]:
    name = corpus.files[0].name
    is_table = len(corpus.files) == 1
    sides = (f"the source of {name}", "its target") if is_table else (name, corpus.files[1].name)
    remedy = "check data.columns" if is_table else "check the two files, data.source and data.target"
    doubts = [misalignment(sides, sizes[:, 1:], sizes[:, 0])]
    if num_same > max(2, _SAME_SHARE * len(sizes)):
        doubts.append(f"{' and '.join(sides)} are the same text in {num_same:,} of {len(sizes):,} pairs; {remedy}.")
    if (
        is_table
        and len(first) > 2
        and all(text[0] == text[-1] == '"' for pair in first for text in (pair.source, pair.target))
    ):
        doubts.append(f"every cell of {name} is in quotation marks, which are read as text; set data.quoted=true.")
    if labels := label_side([pair.target for pair in first]) or label_side([pair.source for pair in first]):
        doubts.append(f"one side of {corpus} holds only {labels}, so it looks like ids or class labels; {remedy}.")
    return [doubt for doubt in doubts if doubt]


def survey(corpus: Corpus, config: TranslationDataConfig) -> CorpusSurvey:
    def build(folder: Path) -> dict[str, Any]:
        digest = hashlib.sha256()
        first = []
        count = 0
        findings = Findings()
        sizes = array("I")  # each pair's line and two lengths
        num_same = 0
        for count, pair in enumerate(read_pairs(corpus, Reading(config), findings), 1):
            digest.update(f"{pair.source}\t{pair.target}\n".encode())
            sizes.extend((pair.line, len(pair.source), len(pair.target)))
            num_same += pair.source == pair.target
            if count <= _NUM_LOOKED_AT:
                first.append(pair)
        if not count:
            findings.enforce(str(corpus), 0, config)
        num_marked = sum(_MARK.search(f"{pair.source} {pair.target}") is not None for pair in first)
        return {
            "num_pairs": count,
            "digest": digest.hexdigest(),
            "is_split": num_marked > _MARKED_SHARE * len(first),
            "target_script": script([pair.target for pair in first]),
            "target_style": tokenisation([pair.target for pair in first]),
            "words": [common_words([pair.source for pair in first]), common_words([pair.target for pair in first])],
            "doubts": _doubts(corpus, first, np.frombuffer(sizes, np.uintc).reshape(-1, 3), num_same),
        }

    return CorpusSurvey(**stored(corpus, config, ["survey"], build).values)
