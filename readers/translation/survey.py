"""A first pass over a corpus: how long it is, and what kind of text."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readers.findings import Findings
from readers.reading import Reading
from readers.translation.description import Script
from readers.translation.pairs import Corpus, read_pairs
from readers.translation.settings import TranslationDataConfig
from readers.translation.store import stored
from readers.translation.tokenizers import WORD_START

_NUM_LOOKED_AT = 1000
_MARKED_SHARE = 0.05  # of pairs; raw text has a stray @@ now and then
_MARK = re.compile(rf"\S@@ |(?:^| ){WORD_START}")
_HAN = re.compile("[\u3400-\u9fff]")
_OTHER_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff]")  # Thai, Lao and kana


@dataclass(frozen=True)
class CorpusSurvey:
    num_pairs: int
    digest: str
    is_split: bool  # into BPE's pieces
    target_script: Script


def script(texts: Sequence[str]) -> Script:
    text = "".join(texts)
    han = len(_HAN.findall(text))
    other = len(_OTHER_UNSPACED.findall(text))
    if 4 * (han + other) <= len(text):
        return "spaced"
    return "chinese" if han > 10 * other else "unspaced"


def survey(corpus: Corpus, config: TranslationDataConfig) -> CorpusSurvey:
    def build(folder: Path) -> dict[str, Any]:
        digest = hashlib.sha256()
        first = []
        count = 0
        findings = Findings()
        for count, pair in enumerate(read_pairs(corpus, Reading(config), findings), 1):
            digest.update(f"{pair.source}\t{pair.target}\n".encode())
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
        }

    return CorpusSurvey(**stored(corpus, config, ["survey"], build).values)
