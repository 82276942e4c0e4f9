"""Corpus BLEU, computed by sacreBLEU."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readers.dataset import Batch
from readers.translation.dataset import Sentence
from readers.translation.description import Script
from zoo.nlp.translation.config import BleuConfig
from zoo.task import Metric

_TOKENIZERS = {"spaced": "13a", "chinese": "zh", "unspaced": "char"}


@dataclass(frozen=True)
class TranslatedSentence:
    text: str
    score: float
    sentence: Sentence


def chrf(predictions: Sequence[TranslatedSentence]) -> list[float]:
    """Of each sentence, from 0 to 100. Unlike BLEU it suits a single one, and needs no spaces."""
    from sacrebleu.metrics import CHRF

    scorer = CHRF()
    return [scorer.sentence_score(one.text, [one.sentence.reference]).score for one in predictions]


class Bleu(Metric):
    """`is_tokenised` is for pre-tokenised text, whose words are scored as they are split."""

    def __init__(self, config: BleuConfig, script: Script = "spaced", is_tokenised: bool = False) -> None:
        automatic = "none" if is_tokenised and script == "spaced" else _TOKENIZERS[script]
        self._tokenize = automatic if config.tokenize == "auto" else config.tokenize
        self._lowercase = config.lowercase
        self._rows: list[tuple[int, str, str]] = []  # the sample's index, its translation and its reference

    def _scorer(self, references: Sequence[str]) -> Any:
        from sacrebleu.metrics import BLEU

        return BLEU(self._lowercase, force=True, tokenize=self._tokenize, references=[list(references)])

    def signature(self) -> str:
        """Scores compare only if their signatures do."""
        return str(self._scorer(["any"]).get_signature())

    def update(self, predictions: Sequence[TranslatedSentence], batch: Batch) -> None:
        self._rows += [(one.sentence.index, one.text, one.sentence.reference) for one in predictions]

    def merge(self, other: "Bleu") -> None:
        self._rows += other._rows

    def score_names(self) -> list[str]:
        return ["bleu", "length_ratio"]

    def scores(self) -> dict[str, float]:
        _, translations, references = zip(*self._rows, strict=True)
        result = self._scorer(references).corpus_score(translations, None)
        return {"bleu": float(result.score), "length_ratio": float(result.ratio)}

    def write(self, folder: Path) -> list[Path]:
        """In the order of the data."""
        paths = [folder / "translations.txt", folder / "references.txt"]
        rows = sorted(self._rows)
        for column, path in enumerate(paths, 1):
            path.write_bytes("".join(f"{row[column]}\n" for row in rows).encode())
        return paths
