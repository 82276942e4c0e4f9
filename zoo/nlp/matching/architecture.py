"""PyramidDNN, trained to put a query's match a margin ahead of its negatives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, repeat_sample
from readers.matching import PairDescription
from zoo.architecture import Architecture, Inputs
from zoo.graphs import Graph
from zoo.nlp.matching.config import MatchingExperiment
from zoo.nlp.matching.ranking import VectorRows

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.nlp.matching.network import PyramidDNN

_SIDES = ("query", "match", "negative")
_SHAPE = ("width", "term_rows", "ngram_rows", "hashes", "longest_ngram", "phrases", "symmetric")
_INPUTS = ("query_terms", "query_ngrams", "match_terms", "match_ngrams")


class PyramidArchitecture(Architecture[MatchingExperiment, PairDescription, "PyramidDNN"]):
    """A prediction has the vectors `query` and `match`, their `similarity`, and `is_cut`.

    In an evaluation, that of a query's best match may have `rival_id` and `rival_similarity`: a wrong candidate of the
    same micro-batch that is ahead of it. Only the report reads those.
    """

    config_type = MatchingExperiment
    network_settings = tuple(f"model.{key}" for key in _SHAPE)

    def build_model(self) -> PyramidDNN:
        from zoo.nlp.matching.network import PyramidDNN

        return PyramidDNN(self.config.model)

    def static_layers(self, model: PyramidDNN) -> Mapping[Layer, Sequence[int]]:
        """The tables stay outside, and so keep their sparse updates."""
        return dict.fromkeys(model.projections, (0,))

    def encode(self, model: PyramidDNN, inputs: Inputs, side: str) -> Tensor:
        """Vectors of length 1, [texts, width]. `side` is query, match or negative."""
        return model(inputs[f"{side}_terms"], inputs[f"{side}_ngrams"], side == "query")

    # Training

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {"hinge": float(batch["is_match"].sum()) * batch["negative_terms"].shape[1]}

    def loss(self, model: PyramidDNN, inputs: Inputs) -> dict[str, Tensor]:
        from paddle.nn.functional import relu

        query, match, negatives = (self.encode(model, inputs, side) for side in _SIDES)
        differences = negatives.reshape([query.shape[0], -1, query.shape[1]]) - match.unsqueeze(1)
        excess = (differences * query.unsqueeze(1)).sum(2) + self.config.loss.margin
        hinge = relu(excess) + 0 * excess  # the CPU's ReLU would hide a NaN
        return {"hinge": (hinge.sum(1) * inputs["is_match"]).sum()}

    # Prediction

    def infer(self, model: PyramidDNN, inputs: Inputs) -> dict[str, Tensor]:
        query = self.encode(model, inputs, "query")
        match = self.encode(model, inputs, "match")
        return {"similarity": (query * match).sum(1), "query": query, "match": match}

    def predict(self, model: PyramidDNN, inputs: Inputs) -> Sequence[Any]:
        batch = inputs.host
        predictions = super().predict(model, inputs)
        for prediction, is_cut in zip(predictions, batch.get("is_cut", ()), strict=False):
            prediction["is_cut"] = is_cut
        if "query_id" in batch:
            ranks = VectorRows.of(predictions, batch).ranks(self.config.data.max_candidates)
            for at in np.flatnonzero(ranks.rank > 1).tolist():
                rival = {"rival_id": batch["match_id"][ranks.rival[at]], "rival_similarity": ranks.rival_similarity[at]}
                predictions[ranks.row[at]].update(rival)
        return predictions

    # Export

    def graphs(self) -> dict[str, Graph]:
        batch = self.synthetic_batch(2, training=False)
        example = {name: batch[name][..., :5] for name in _INPUTS}
        free_axes = {name: {example[name].ndim - 1: f"num_{name}"} for name in _INPUTS}
        return {"infer": Graph(example, free_axes, settings=("model",))}

    # Synthetic batches

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        model = self.config.model
        draws = self.random_values(np.random.default_rng(0))
        limit = self.config.data.max_length * (1 + model.phrases)
        sample = {"is_match": np.ones((), np.float32)}
        for side in _SIDES:
            longest = self.description.longest_query if side == "query" else self.description.longest_match
            length = min(longest, limit) if training else limit
            texts = (self.config.data.negatives,) if side == "negative" else ()
            shapes = {"terms": (length,), "ngrams": (model.hashes, (model.longest_ngram - 1) * length)}
            for kind, shape in shapes.items():
                sample[f"{side}_{kind}"] = draws[f"{side}_{kind}"](size=(*texts, *shape))
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> Mapping[str, Callable[..., Any]]:
        rows = {"terms": self.config.model.term_rows, "ngrams": self.config.model.ngram_rows}
        return {f"{side}_{kind}": partial(rng.integers, rows[kind], dtype=np.int32) for side in _SIDES for kind in rows}

    def smaller_input(self) -> dict[str, Any]:
        return {"data.max_length": max(self.config.data.max_length // 2, 1)}
