"""BERT's pretraining as an architecture: its two losses, filling in masks, and its graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, num_rows, repeat_sample
from readers.pretraining import PretrainingText
from readers.pretraining.masking import num_predicted
from zoo.architecture import Architecture, Inputs, LossSum, Shapes, WeightPlan, widened
from zoo.graphs import Graph
from zoo.nlp.encoders.config import BERT_SETTINGS
from zoo.nlp.encoders.relatives import plan_for_encoder
from zoo.nlp.pretraining.config import PretrainingExperiment
from zoo.nlp.pretraining.metric import Filled

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.nlp.pretraining.network import PretrainingBert

_TEXT = ("ids", "segments", "mask")
_HEADS = ("masked_tokens.", "pooler.", "next_sentence.")
_NUM_CANDIDATES = 5


class BertPretraining(Architecture[PretrainingExperiment, PretrainingText, "PretrainingBert"]):
    config_type = PretrainingExperiment
    network_settings = BERT_SETTINGS
    weight_settings = ("model.next_sentence",)

    def build_model(self) -> PretrainingBert:
        from zoo.nlp.encoders.bert import Bert
        from zoo.nlp.pretraining.network import PretrainingBert

        known = self.description
        model = self.config.model
        if known.tokenizer:
            model.check_segments(known.subwords.num_segments(1 + model.next_sentence))
        return PretrainingBert(Bert.of(model, known.vocabulary_size), model.next_sentence)

    def plan_weights(self, model: PretrainingBert, names: Collection[str]) -> WeightPlan:
        return plan_for_encoder(names, _HEADS if self.config.model.next_sentence else _HEADS[:1])

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        """Weights that have only the head for masked tokens stay without the other."""
        ours = set(plan_for_encoder(shapes, _HEADS).rename.values())
        return {"model.next_sentence": "next_sentence.weight" in ours} if "masked_tokens.bias" in ours else {}

    def static_layers(self, model: PretrainingBert) -> Mapping[Layer, Sequence[int]]:
        return {model: (0, 1)}

    # Training

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        weights = {"masked_lm": float(np.count_nonzero(batch["weights"]))}
        return {**weights, "next_sentence": num_rows(batch)} if self.config.model.next_sentence else weights

    def loss(self, model: PretrainingBert, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.kernels import ops

        outputs = model(*(inputs[name] for name in _TEXT), inputs["positions"])
        losses = widened(model.token_losses(outputs["states"], inputs["labels"].flatten()))
        terms = {"masked_lm": (losses * inputs["weights"].flatten()).sum()}
        if self.config.model.next_sentence:
            terms["next_sentence"] = ops.cross_entropy(widened(outputs["next_sentence"]), inputs["is_random"]).sum()
        return terms

    def validation_loss(self, model: PretrainingBert, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        if not self.inherits(BertPretraining, "loss", "loss_weights", "updates", "infer", "predict"):
            return super().validation_loss(model, inputs, predictions)
        totals = {"masked_lm": sum(float(one.losses.sum()) for one in predictions)}
        if self.config.model.next_sentence:
            pairs = zip(predictions, inputs.host["is_random"], strict=True)
            totals["next_sentence"] = -sum(float(one.next_sentence[label]) for one, label in pairs)
        return {name: LossSum(totals[name], weight) for name, weight in self.loss_weights(inputs.host).items()}

    # Prediction

    def infer(self, model: PretrainingBert, inputs: Inputs) -> dict[str, Tensor]:
        """Log-probabilities: `tokens`, [rows, slots, vocabulary], and `next_sentence`, [rows, 2].

        A position beyond its row's text stands for the last token, and never reaches into another row.
        """
        import paddle

        from zoo.kernels import ops

        positions = paddle.minimum(inputs["positions"], inputs["mask"].sum(axis=1, keepdim=True) - 1)
        outputs = model(*(inputs[name] for name in _TEXT), positions)
        tokens = ops.log_softmax(widened(model.token_logits(outputs["states"])))
        results = {"tokens": tokens.reshape([-1, positions.shape[1], tokens.shape[1]])}
        if self.config.model.next_sentence:
            results["next_sentence"] = ops.log_softmax(widened(outputs["next_sentence"]))
        return results

    def predict(self, model: PretrainingBert, inputs: Inputs) -> list[Filled]:
        """Of the vocabulary, only the likeliest tokens and the labels leave the device."""
        import paddle

        outputs = self.infer(model, inputs)
        tokens = widened(outputs.pop("tokens"))
        outputs["best"], outputs["ids"] = paddle.topk(tokens, _NUM_CANDIDATES)
        if "labels" in inputs:
            outputs["labels"] = paddle.take_along_axis(tokens, inputs["labels"].unsqueeze(2), 2).squeeze(2)
        arrays = {name: widened(tensor).numpy() for name, tensor in outputs.items()}
        if not all(np.isfinite(values).all() for values in arrays.values()):
            raise FloatingPointError("the model's probabilities are not finite")
        return [_filled(arrays, inputs.host, row) for row in range(num_rows(arrays))]

    # Export

    def graphs(self) -> dict[str, Graph]:
        batch = self.synthetic_batch(2, training=False)
        example = {**{name: batch[name][:, :5] for name in _TEXT}, "positions": np.array([[1, 2, 3]] * 2, np.int64)}
        axes = {**{name: {1: "length"} for name in _TEXT}, "positions": {1: "slots"}}
        return {"infer": Graph(example, axes, settings=("model",), max_sizes={"length": self.config.model.positions})}

    def export_files(self) -> dict[str, bytes]:
        return self.description.vocabulary_files()

    # Synthetic batches

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        length = self.config.data.max_length
        slots = num_predicted(length, self.config.data.mask_rate)
        ids = np.random.default_rng(0).integers(self.description.vocabulary_size, size=length)
        positions = np.arange(slots) * length // slots
        sample = {
            "ids": ids,
            "segments": (np.arange(length) >= length // 2).astype(np.int64) * self.config.model.next_sentence,
            "mask": np.ones(length, np.int64),
            "positions": positions,
            "labels": ids[positions],
            "weights": np.ones(slots, np.float32),
            "is_random": np.int64(0),
        }
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        token = partial(rng.integers, self.description.vocabulary_size)
        return {"ids": token, "labels": token, "is_random": partial(rng.integers, 2)}

    def smaller_input(self) -> dict[str, Any]:
        return {"data.max_length": max(self.config.data.max_length // 2, 8)}


def _filled(arrays: Mapping[str, np.ndarray], batch: Batch, row: int) -> Filled:
    is_token = batch["mask"][row] > 0
    is_used = batch["weights"][row] > 0
    return Filled(
        ids=batch["ids"][row, is_token],
        segments=batch["segments"][row, is_token],
        positions=batch["positions"][row, is_used],
        tokens=arrays["ids"][row, is_used],
        probabilities=np.exp(arrays["best"][row, is_used]),
        losses=-arrays["labels"][row, is_used] if "labels" in arrays else None,
        next_sentence=arrays["next_sentence"][row] if "next_sentence" in arrays else None,
    )
