"""A translation as JSON, as a line, and beside its reference."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from readers.dataset import Batch, Sample
from readers.errors import some
from readers.translation import Languages
from readers.translation.tokenizers import PAD, Tokenizers
from zoo.exhibits import Case, Exhibit
from zoo.nlp.translation.config import TranslationExperiment
from zoo.nlp.translation.metric import TranslatedSentence, chrf
from zoo.presenter import Presenter


class TranslationPresenter(Presenter[TranslationExperiment, Languages]):
    @cached_property
    def _tokenizers(self) -> Tokenizers:
        return self.description.tokenizers()

    def report(self, prediction: TranslatedSentence) -> dict[str, Any]:
        sentence = prediction.sentence
        return {
            "source": sentence.text,
            "translation": prediction.text,
            "score": prediction.score,
            "unknown": list(dict.fromkeys(self._tokenizers.source.unknown(sentence.text))),
            "cut": sentence.is_cut,
        }

    def headline(self, report: Mapping[str, Any]) -> str:
        parts = [report["translation"]]
        if report["unknown"]:
            parts.append(f"[not in the vocabulary: {some(report['unknown'])}]")
        if report["cut"]:
            parts.append("[source cut to data.max_length]")
        return "  ".join(parts)

    def mistakes(self, predictions: Sequence[TranslatedSentence], batch: Batch) -> list[float]:
        return [100 - score for score in chrf(predictions)]

    def exhibit(self, case: Case) -> Exhibit:
        ids = case.sample["source"]
        found = case.prediction
        source = self._tokenizers.source.decode(ids[ids != PAD][:-1].tolist())
        texts = {"Source": source, "Reference": found.sentence.reference}
        return Exhibit(notes={**texts, "Translation": found.text, "chrF": f"{chrf([found])[0]:.1f}"})

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        source, target = (ids[ids != PAD] for ids in (sample["source"], sample["target"]))
        padded = f"{len(sample['source'])} and {len(sample['target'])}"
        return Exhibit(
            notes={
                "Source": self._tokenizers.source.decode(source[:-1].tolist()),
                "Target": self._tokenizers.target.decode(target[:-1].tolist()),
                "Tokens": f"{len(source)} and {len(target)}, padded to {padded}",
            }
        )

    def write_reports(self, reports: Sequence[Mapping[str, Any]], folder: Path) -> None:
        lines = (f"{report.get('translation', '')}\n" for report in reports)
        (folder / "translations.txt").write_bytes("".join(lines).encode())
