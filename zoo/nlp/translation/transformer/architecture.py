"""The Transformer as an architecture: its settings, its loss, its decoders and its graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from readers.dataset import Batch
from readers.settings import FractionBelowOne
from readers.translation.tokenizers import UNKNOWN
from zoo.architecture import Inputs
from zoo.experiment import ModelConfig
from zoo.graphs import Graph
from zoo.nlp.settings import check_heads
from zoo.nlp.translation.architecture import TranslationArchitecture
from zoo.nlp.translation.config import TranslationExperiment
from zoo.nlp.translation.search import Decoder

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.nlp.translation.transformer.network import Transformer


class TransformerConfig(ModelConfig):
    name: str = "transformer"
    encoder_layers: PositiveInt = Field(6, description="Number of encoder layers.")
    decoder_layers: PositiveInt = Field(6, description="Number of decoder layers.")
    width: PositiveInt = Field(
        512, description="Model dimension (d_model). It is also the default of `schedule.model_width`."
    )
    ffn_width: PositiveInt = Field(2048, description="Inner size of the feed-forward sub-layers.")
    heads: PositiveInt = Field(8, description="Number of attention heads. It must divide `model.width`.")
    norm: Literal["pre", "post"] = Field(
        "pre",
        description="Pre-norm has a LayerNorm before each sub-layer and after each stack. Post-norm has one after "
        "each residual sum.",
    )
    share_embeddings: bool = Field(
        True, description="Tie the source embedding, the target embedding and the output layer."
    )
    attention_bias: bool = Field(True, description="Use biases in the four attention projections.")
    ffn_bias: bool = Field(True, description="Use biases in the feed-forward sub-layers.")
    dropout: FractionBelowOne = Field(0.1, description="Dropout on the embeddings and on each sub-layer's output.")
    attention_dropout: FractionBelowOne = Field(0.1, description="Dropout on the attention weights.")
    ffn_dropout: FractionBelowOne = Field(0.1, description="Dropout after the feed-forward ReLU.")

    @model_validator(mode="after")
    def _check_heads(self) -> TransformerConfig:
        check_heads(self.width, self.heads)
        return self


class TransformerExperiment(TranslationExperiment):
    model: TransformerConfig = TransformerConfig()  # type: ignore[assignment]  # it has no `args`

    @model_validator(mode="before")
    @classmethod
    def _noam_follows_the_width(cls, values: Any) -> Any:
        model = values.get("model")
        schedule = values.get("schedule", {})
        width = model.get("width") if isinstance(model, dict) else None
        if type(width) is int and width > 0 and isinstance(schedule, dict):
            return {**values, "schedule": {"model_width": width, **schedule}}
        return values


class TransformerArchitecture(TranslationArchitecture[TransformerExperiment, "Transformer"]):
    config_type = TransformerExperiment

    def build_model(self) -> Transformer:
        from zoo.nlp.layers import LayerSpec
        from zoo.nlp.translation.transformer.network import Transformer

        config = self.config.model
        spec = LayerSpec(
            width=config.width,
            ffn_width=config.ffn_width,
            heads=config.heads,
            pre_norm=config.norm == "pre",
            attention_bias=config.attention_bias,
            ffn_bias=config.ffn_bias,
            dropout=config.dropout,
            attention_dropout=config.attention_dropout,
            ffn_dropout=config.ffn_dropout,
        )
        return Transformer(
            self.description.vocabulary_size,
            spec,
            config.encoder_layers,
            config.decoder_layers,
            config.share_embeddings,
        )

    def static_layers(self, model: Transformer) -> Mapping[Layer, Sequence[int]]:
        return {model: (0, 1)}

    def loss(self, model: Transformer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.next_tokens import smoothed_cross_entropy

        states = model(self.trimmed(inputs, "source"), self.trimmed(inputs, "prefix"))
        labels = self.trimmed(inputs, "target").flatten()
        smoothing = self.config.loss.label_smoothing
        return {"cross_entropy": smoothed_cross_entropy(model.output_embedding, states, labels, smoothing)}

    def infer(self, model: Transformer, inputs: Inputs) -> dict[str, Tensor]:
        """The encoder, and the search's last step, whose past is the longest."""
        from zoo.nlp.translation.transformer.decoding import CachedDecoder

        decode = self.config.decode
        source = inputs["source"]
        return CachedDecoder(model, source).last_step(decode.beam_size, source.shape[1] + decode.extra_length)

    def decoder(self, model: Transformer, inputs: Inputs) -> Decoder:
        from zoo.nlp.translation.transformer.cpu_decoding import CPUDecoder
        from zoo.nlp.translation.transformer.decoding import CachedDecoder

        if self._uses_graphs:
            return super().decoder(model, inputs)
        return (CPUDecoder if CPUDecoder.suits(model) else CachedDecoder)(model, inputs["source"])

    def encode(self, model: Transformer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.transformer.decoding import encode

        return encode(model, inputs["source"])

    def first_past(self, encoded: Mapping[str, np.ndarray]) -> np.ndarray:
        """One blank position."""
        sentences, slots, heads, _, head_width = encoded["memory"].shape
        return np.zeros((sentences, slots, heads, 1, head_width), np.float32)

    def decode_step(self, model: Transformer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.transformer.decoding import decode_step

        return decode_step(model, inputs["source"], inputs["memory"], inputs["tokens"], inputs["past"])

    def graphs(self) -> dict[str, Graph]:
        config = self.config.model
        source = np.full((2, 5), UNKNOWN, np.int64)
        slots = (2 * config.decoder_layers, config.heads)
        head_width = config.width // config.heads
        example: Batch = {
            "source": source,
            "memory": np.zeros((2, *slots, 5, head_width), np.float32),
            "tokens": np.full((2, 3), UNKNOWN, np.int64),
            "past": np.zeros((2, 3, *slots, 4, head_width), np.float32),
        }
        axes = {"source": {1: "length"}, "memory": {3: "length"}, "tokens": {1: "beam"}, "past": {1: "beam", 4: "step"}}
        return {
            "encode": Graph({"source": source}, axes, settings=("model",)),
            "decode_step": Graph(example, axes, settings=("model",)),
        }
