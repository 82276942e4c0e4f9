"""A text with its masks filled in: as JSON, as a line, and beside what was hidden."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from readers.dataset import Batch, Sample
from readers.pretraining import PretrainingText
from zoo.exhibits import Case, Exhibit
from zoo.nlp.pretraining.config import PretrainingExperiment
from zoo.nlp.pretraining.metric import Filled
from zoo.presenter import Presenter

_NUM_IN_A_LINE = 3  # candidates for a mask
_SECOND_TEXT = ("follows the first", "is random")


class PretrainingPresenter(Presenter[PretrainingExperiment, PretrainingText]):
    def _token(self, index: int) -> str:
        """The embedding may have more rows than the vocabulary has tokens."""
        tokens = self.description.subwords.tokens
        return tokens[index] if index < len(tokens) and tokens[index] else f"[row {index}]"

    def _text(self, prediction: Filled) -> str:
        """Without the special token at the start, and that at the end of each text."""
        ids = prediction.ids.copy()
        ids[prediction.positions] = prediction.tokens[:, 0]
        texts = np.split(ids[1:], np.flatnonzero(np.diff(prediction.segments[1:])) + 1)
        return " ||| ".join(self.description.subwords.decode(text[:-1].tolist()) for text in texts)

    def report(self, prediction: Filled) -> dict[str, Any]:
        masks = [
            [{"token": self._token(index), "score": score} for index, score in zip(ids, scores, strict=True)]
            for ids, scores in zip(prediction.tokens.tolist(), prediction.probabilities.tolist(), strict=True)
        ]
        report: dict[str, Any] = {"text": self._text(prediction), "masks": masks}
        if prediction.next_sentence is not None and prediction.segments.any():
            report["follows"] = float(np.exp(prediction.next_sentence[0]))
        return report

    def headline(self, report: Mapping[str, Any]) -> str:
        parts = [
            ", ".join(f"{one['token']} {one['score']:.3f}" for one in candidates[:_NUM_IN_A_LINE])
            for candidates in report["masks"]
        ]
        if "follows" in report:
            parts.append(f"the second text follows the first: {report['follows']:.3f}")
        return f"{report['text']}  ({'; '.join(parts)})"

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> list[float]:
        """The mean loss of the masks, where those that are filled in rightly count as 0."""
        pairs = zip(predictions, batch["labels"], strict=True)
        return [float(np.mean(one.losses * (one.tokens[:, 0] != labels[: len(one.losses)]))) for one, labels in pairs]

    def _spelt(self, ids: Iterable[int], marks: Mapping[int, str]) -> str:
        return " ".join(f"⟦{marks[at]}⟧" if at in marks else self._token(index) for at, index in enumerate(ids))

    def _notes(self, sample: Sample) -> dict[str, str]:
        ids = sample["ids"][sample["mask"] > 0].tolist()
        is_used = sample["weights"] > 0
        positions = sample["positions"][is_used].tolist()
        notes = {
            "Input": self._spelt(ids, {at: self._token(ids[at]) for at in positions}),
            "Masked tokens": " ".join(map(self._token, sample["labels"][is_used].tolist())),
        }
        if self.config.model.next_sentence:
            notes["Second text"] = _SECOND_TEXT[sample["is_random"]]
        return notes

    def exhibit(self, case: Case) -> Exhibit:
        prediction: Filled = case.prediction
        notes = self._notes(case.sample)
        notes["Predicted tokens"] = " ".join(map(self._token, prediction.tokens[:, 0].tolist()))
        if prediction.next_sentence is not None:
            said = int(prediction.next_sentence.argmax())
            notes["Predicted second text"] = f"{_SECOND_TEXT[said]} ({np.exp(prediction.next_sentence[said]):.3f})"
        return Exhibit(notes=notes)

    def exhibit_sample(self, sample: Sample) -> Exhibit:
        return Exhibit(notes=self._notes(sample))
