"""What every classifier of text shares, and the built-in ones: BERT, which is also ERNIE, and XLNet."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, num_rows, repeat_sample
from readers.labelled_text import TextLabels
from zoo.architecture import Architecture, Inputs, LossSum, ModelT, WeightPlan, widened
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.graphs import LINEAR_LAYERS, Graph
from zoo.nlp.classification.config import BertExperiment, TextExperiment, XLNetExperiment
from zoo.nlp.encoders.config import BERT_SETTINGS, XLNET_SETTINGS
from zoo.nlp.encoders.relatives import plan_for_encoder
from zoo.runtime.imports import construct, import_class

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.nlp.classification.network import TextClassifier

_ConfigT = TypeVar("_ConfigT", bound=TextExperiment)
_INPUTS = ("ids", "segments", "mask")


class TextArchitecture(Architecture[_ConfigT, TextLabels, ModelT]):
    """A prediction is `{"probabilities": [classes]}` or `{"value": [1]}`, with `is_cut`.

    A subclass needs only `build_model`, for a network from `ids`, `segments` and `mask` to [rows, `num_outputs`].
    """

    config_type: ClassVar[type[Experiment]] = TextExperiment

    @property
    def num_outputs(self) -> int:
        return len(self.description.classes) or 1

    @property
    def _term(self) -> str:
        return "squared_error" if self.description.is_regression else "cross_entropy"

    def logits(self, model: ModelT, inputs: Inputs) -> Tensor:
        logits = model(*(inputs[name] for name in _INPUTS))
        if list(logits.shape[1:]) != [self.num_outputs]:
            raise ConfigError(
                f"model.name: {self.config.model.name} gave the shape {list(logits.shape)}; it must return [batch, "
                f"{self.num_outputs}]."
            )
        return widened(logits)

    def static_layers(self, model: ModelT) -> Mapping[Layer, Sequence[int]]:
        return {model: (0, 1)}

    # Training

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {self._term: num_rows(batch)}

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return {self._term: self._loss_of(self.logits(model, inputs), inputs)}

    def _loss_of(self, logits: Tensor, inputs: Inputs) -> Tensor:
        from zoo.kernels import ops

        known = self.description
        if not known.is_regression:
            return ops.cross_entropy(logits, inputs["label"]).sum()
        errors = logits.squeeze(1) - (inputs["label"] - known.target_mean) / known.target_std
        return (errors * errors).sum()

    # Prediction

    def _outputs(self, logits: Tensor) -> dict[str, Tensor]:
        from paddle.nn.functional import softmax

        known = self.description
        if known.is_regression:
            return {"value": logits * known.target_std + known.target_mean}
        return {"probabilities": softmax(logits, axis=1)}

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return self._outputs(self.logits(model, inputs))

    def predict(self, model: ModelT, inputs: Inputs) -> Sequence[Any]:
        return _by_row(self.infer(model, inputs), inputs.host)

    def predict_with_loss(self, model: ModelT, inputs: Inputs) -> tuple[Sequence[Any], dict[str, LossSum]]:
        """From the logits of one pass."""
        if not self.inherits(
            TextArchitecture, "loss", "loss_weights", "updates", "validation_loss", "infer", "predict"
        ):
            return super().predict_with_loss(model, inputs)
        logits = self.logits(model, inputs)
        predictions = _by_row(self._outputs(logits), inputs.host)
        return predictions, {self._term: LossSum(self._loss_of(logits, inputs).numpy().item(), len(predictions))}

    def embedding_layer(self, model: ModelT) -> Layer | None:
        """The last one with parameters."""
        return [layer for layer in model.sublayers(include_self=True) if layer.parameters(include_sublayers=False)][-1]

    # Export

    def graphs(self) -> dict[str, Graph]:
        example = {name: array[:, :5] for name, array in self.synthetic_batch(2, False).items() if name in _INPUTS}
        axes = {name: {1: "length"} for name in _INPUTS}
        limits = {"length": positions} if (positions := getattr(self.config.model, "positions", None)) else {}
        return {"infer": Graph(example, axes, settings=("model",), int8=LINEAR_LAYERS, max_sizes=limits)}

    def export_files(self) -> dict[str, bytes]:
        return self.description.vocabulary_files()

    # Synthetic batches

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        known = self.description
        length = min(known.longest, self.config.data.max_length) if training else self.config.data.max_length
        sample = {
            "ids": np.random.default_rng(0).integers(known.vocabulary_size, size=length),
            "segments": np.zeros(length, np.int64),
            "mask": np.ones(length, np.int64),
            "label": np.float32(known.target_mean) if known.is_regression else np.int64(0),
        }
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        label = rng.standard_normal if self.description.is_regression else partial(rng.integers, self.num_outputs)
        return {"ids": partial(rng.integers, self.description.vocabulary_size), "label": label}

    def smaller_input(self) -> dict[str, Any]:
        return {"data.max_length": max(min(self.description.longest, self.config.data.max_length) // 2, 8)}


def _by_row(outputs: Mapping[str, Tensor], batch: Batch) -> list[dict[str, np.ndarray]]:
    arrays = {name: widened(tensor).numpy() for name, tensor in outputs.items()}
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise FloatingPointError(f"the model's {name} are not finite")
    arrays["is_cut"] = batch.get("is_cut", np.zeros(num_rows(arrays), bool))
    return [{name: values[row] for name, values in arrays.items()} for row in range(num_rows(arrays))]


class _FineTuned(TextArchitecture[_ConfigT, "TextClassifier"]):
    def plan_weights(self, model: TextClassifier, names: Collection[str]) -> WeightPlan:
        return plan_for_encoder(names, ("pooler.", "classifier."))

    def sizes_of_weights(self, head: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {"model.num_classes": head["classifier.bias"].size} if "classifier.bias" in head else {}


class BertArchitecture(_FineTuned[BertExperiment]):
    config_type = BertExperiment
    network_settings = BERT_SETTINGS

    def build_model(self) -> TextClassifier:
        from zoo.nlp.classification.network import TextClassifier
        from zoo.nlp.encoders.bert import Bert

        known = self.description
        if known.tokenizer:
            self.config.model.check_segments(known.subwords.num_segments(known.num_texts or 1))
        return TextClassifier(Bert.of(self.config.model, known.vocabulary_size), self.num_outputs)


class XLNetArchitecture(_FineTuned[XLNetExperiment]):
    config_type = XLNetExperiment
    network_settings = XLNET_SETTINGS

    def build_model(self) -> TextClassifier:
        from zoo.nlp.classification.network import TextClassifier
        from zoo.nlp.encoders.xlnet import XLNet

        return TextClassifier(XLNet.of(self.config.model, self.description.vocabulary_size), self.num_outputs)


class OwnTextClassifier(TextArchitecture[TextExperiment, "Layer"]):
    """A user's `paddle.nn.Layer`, made from `vocabulary_size`, `num_classes` and `model.args`."""

    def build_model(self) -> Layer:
        from paddle.nn import Layer

        model = self.config.model
        sizes = {"vocabulary_size": self.description.vocabulary_size, "num_classes": self.num_outputs}
        return construct(import_class(model.name, Layer, "model.name"), model.name, sizes, model.args)
