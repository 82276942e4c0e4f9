"""Batched beam search. The bookkeeping is NumPy's; only a few scores of each hypothesis leave the device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from readers.dataset import Batch, num_rows
from readers.translation.tokenizers import END, PAD
from zoo.architecture import Inputs

if TYPE_CHECKING:
    from paddle import Tensor


class Decoder(Protocol):
    """Holds as many hypotheses for each sentence; at first one, which is empty."""

    def advance(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Append a token to each hypothesis. Returns the log-probabilities and ids of its `count` likeliest next."""

    def keep(self, sentences: np.ndarray, hypotheses: np.ndarray) -> None:
        """Go on with only these, by their present positions. A hypothesis may be named more than once."""


class StepDecoder:
    """The `Decoder` over a step that is a function of tensors alone. It keeps the step's state in NumPy.

    `encoded` and `first_past` have a row per sentence. `TranslationArchitecture.decode_step` describes the step.
    """

    def __init__(self, step: Callable[[Inputs], dict[str, Tensor]], encoded: Batch, first_past: np.ndarray) -> None:
        self._step = step
        self._encoded = encoded
        self._past = first_past[:, None]

    def advance(self, tokens: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        import paddle

        tokens = tokens.astype(np.int64).reshape(self._past.shape[:2])
        outputs = self._step(Inputs({**self._encoded, "tokens": tokens, "past": self._past}, paddle.to_tensor))
        self._past = outputs["next_past"].numpy()
        scores = outputs["log_probabilities"].flatten(0, 1)
        values, ids = paddle.topk(scores, min(count, scores.shape[1]))
        return values.numpy(), ids.numpy()

    def keep(self, sentences: np.ndarray, hypotheses: np.ndarray) -> None:
        shape = self._past.shape[2:]
        self._past = self._past.reshape(-1, *shape)[hypotheses].reshape(len(sentences), -1, *shape)
        if len(sentences) < num_rows(self._encoded):
            self._encoded = {name: values[sentences] for name, values in self._encoded.items()}


@dataclass(frozen=True)
class Hypothesis:
    ids: tuple[int, ...]  # without the end token
    score: float  # the log-probability, divided by the length penalty


def length_penalty(length: np.ndarray | int, alpha: float) -> np.ndarray:
    """That of Wu et al. (2016), which the Transformer's paper uses."""
    return ((5 + np.asarray(length)) / 6) ** alpha


def beam_search(decoder: Decoder, limits: np.ndarray, beam_size: int, alpha: float) -> list[Hypothesis]:
    """The best translation of each sentence, of at most its limit of tokens, the end token included.

    Each step keeps a sentence's `beam_size` likeliest extensions, and those that end leave the beam. A sentence is
    done when nothing in its beam can still beat its best ended one, so no sentence depends on another.
    """
    best = [Hypothesis((), -np.inf)] * len(limits)
    active = np.arange(len(limits))
    totals = np.zeros((len(limits), 1))  # log-probabilities, [sentences, hypotheses]
    prefixes = np.full((len(limits), 1, 1), PAD)  # [sentences, hypotheses, tokens]
    while True:
        length = prefixes.shape[2]
        steps, ids = decoder.advance(prefixes[:, :, -1].ravel(), beam_size + 1)  # one of them may be padding
        if not np.isfinite(steps).all():
            raise FloatingPointError("the model's probabilities are not finite")
        candidates = np.where(ids == PAD, -np.inf, totals.reshape(-1, 1) + steps).reshape(len(active), -1)
        chosen = np.argsort(-candidates, axis=1, kind="stable")[:, :beam_size]
        rows = np.arange(len(active))[:, None]
        parents = rows * totals.shape[1] + chosen // ids.shape[1]
        totals = candidates[rows, chosen]
        tokens = ids.reshape(len(active), -1)[rows, chosen]
        prefixes = np.concatenate([prefixes.reshape(-1, length)[parents], tokens[:, :, None]], axis=2)

        ended = (tokens == END) | (length >= limits[active, None])
        for row, place in zip(*np.nonzero(ended), strict=True):
            score = float(totals[row, place] / length_penalty(length, alpha))
            if score > best[active[row]].score:
                words = prefixes[row, place, 1:]
                best[active[row]] = Hypothesis(tuple(words[words != END].tolist()), score)
        totals[ended] = -np.inf

        reachable = totals.max(axis=1) / length_penalty(limits[active], alpha)
        going = np.flatnonzero(reachable > [best[sentence].score for sentence in active])
        if not len(going):
            return best
        decoder.keep(going, parents[going].ravel())
        active = active[going]
        totals = totals[going]
        prefixes = prefixes[going]
