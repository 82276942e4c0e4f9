"""A continued text as JSON and as a line; for the report, a window with the tokens that surprised the model."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from readers.corpus.read import Language
from readers.dataset import Batch, Sample
from readers.errors import some
from readers.text.vocabulary import Vocabulary
from zoo.exhibits import Case, Exhibit
from zoo.nlp.language.architecture import Continuation, spell
from zoo.nlp.language.config import LanguageExperiment
from zoo.nlp.language.metric import perplexity
from zoo.presenter import Presenter

_NUM_SURPRISES = 3


class LanguagePresenter(Presenter[LanguageExperiment, Language]):
    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.description.vocabulary)

    def _spell(self, ids: Sequence[int], line_end: str) -> str:
        return spell(ids, self._vocabulary, self.description.unit, line_end)

    def report(self, prediction: Continuation | Mapping[str, np.ndarray]) -> dict[str, Any]:
        if not isinstance(prediction, Continuation):
            return {"perplexity": perplexity(float(prediction["loss"] / prediction["tokens"]))}
        text = self._spell(prediction.ids, "\n")
        return {"prompt": prediction.prompt.text, "text": text, "unknown": prediction.prompt.unknown}

    def headline(self, report: Mapping[str, Any]) -> str:
        unknown = f" (not in the vocabulary: {some(report['unknown'])})" if report["unknown"] else ""
        return json.dumps(report["text"], ensure_ascii=False) + unknown

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> list[float]:
        return [float(one["loss"] / one["tokens"]) for one in predictions]

    def exhibit(self, case: Case) -> Exhibit:
        count = int(np.count_nonzero(case.sample["mask"]))
        ids = case.sample["targets"][:count].tolist()
        losses = case.prediction["token_losses"][:count]
        surprises = (
            f"“{self._spell([ids[at]], '¶')}” (1 in {math.ceil(perplexity(float(losses[at]))):,})"
            for at in np.argsort(-losses, kind="stable")[:_NUM_SURPRISES]
        )
        return Exhibit(
            notes={
                "Text": self._spell(ids, " ¶ "),
                "Perplexity": f"{perplexity(float(losses.mean())):,.1f}",
                "Least expected": ", ".join(surprises),
            }
        )

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        count = int(np.count_nonzero(sample["mask"]))
        parts = {"Input": sample["tokens"], "Target": sample["targets"]}
        return Exhibit(notes={title: self._spell(ids[:count].tolist(), " ¶ ") for title, ids in parts.items()})
