"""The attention seq2seq as an architecture: its settings, its loss, its decoders and its graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from readers.dataset import Batch
from readers.settings import FractionBelowOne
from readers.translation.tokenizers import PAD, UNKNOWN
from zoo.architecture import Inputs
from zoo.experiment import ModelConfig
from zoo.graphs import Graph
from zoo.nlp.translation.architecture import TranslationArchitecture
from zoo.nlp.translation.config import TranslationExperiment
from zoo.nlp.translation.search import Decoder

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.nlp.translation.seq2seq.network import Seq2Seq


class Seq2SeqConfig(ModelConfig):
    name: str = "seq2seq"
    hidden: PositiveInt = Field(512, description="Size of the embeddings and of every hidden state.")
    num_layers: PositiveInt = Field(2, description="Number of LSTM layers in the encoder, and in the decoder.")
    dropout: FractionBelowOne = Field(0.2, description="Dropout on each LSTM layer's output.")
    embedding_dropout: FractionBelowOne = Field(
        0.0, description="Dropout on both embeddings, and before the output layer."
    )
    tie_output: bool = Field(False, description="Tie the output layer's weights to the target embedding.")
    init_scale: PositiveFloat = Field(
        0.1, description="Weights are initialised uniformly between minus and plus this value."
    )


class Seq2SeqExperiment(TranslationExperiment):
    takes_two_vocabularies: ClassVar[bool] = True
    model: Seq2SeqConfig = Seq2SeqConfig()  # type: ignore[assignment]  # it has no `args`


class Seq2SeqArchitecture(TranslationArchitecture[Seq2SeqExperiment, "Seq2Seq"]):
    config_type = Seq2SeqExperiment

    def build_model(self) -> Seq2Seq:
        from zoo.nlp.translation.seq2seq.network import Seq2Seq

        config = self.config.model
        return Seq2Seq(
            *self.description.vocabulary_sizes,
            width=config.hidden,
            num_layers=config.num_layers,
            dropout=config.dropout,
            embedding_dropout=config.embedding_dropout,
            tie_output=config.tie_output,
            init_scale=config.init_scale,
        )

    def recompute_blocks(self, model: Seq2Seq) -> list[Layer]:
        return [model.encoder, model.decoder]

    def static_layers(self, model: Seq2Seq) -> Mapping[Layer, Sequence[int]]:
        """The decoder's number of steps varies, so its loop stays in Python."""
        return {model.decoder.step.cells: (0,)}

    def loss(self, model: Seq2Seq, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.next_tokens import smoothed_cross_entropy

        states = model(self.trimmed(inputs, "source"), self.trimmed(inputs, "prefix"))
        labels = self.trimmed(inputs, "target").transpose([1, 0]).flatten()
        smoothing = self.config.loss.label_smoothing
        return {"cross_entropy": smoothed_cross_entropy(model.output_embedding, states, labels, smoothing)}

    def infer(self, model: Seq2Seq, inputs: Inputs) -> dict[str, Tensor]:
        """The encoder, and one step of the search."""
        from zoo.nlp.translation.seq2seq.decoding import DeviceDecoder

        return DeviceDecoder(model, inputs["source"]).full_step(self.config.decode.beam_size)

    def decoder(self, model: Seq2Seq, inputs: Inputs) -> Decoder:
        from zoo.nlp.translation.seq2seq.decoding import DeviceDecoder

        return super().decoder(model, inputs) if self._uses_graphs else DeviceDecoder(model, inputs["source"])

    def encode(self, model: Seq2Seq, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.seq2seq.decoding import encode

        return encode(model, inputs["source"])

    def decode_step(self, model: Seq2Seq, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.seq2seq.decoding import decode_step

        return decode_step(model, inputs["source"], inputs["memory"], inputs["tokens"], inputs["past"])

    def graphs(self) -> dict[str, Graph]:
        config = self.config.model
        source = np.full((2, 5), UNKNOWN, np.int64)
        source[0, 3:] = PAD  # so that an export's check sees whether padding changes the last states
        example: Batch = {
            "source": source,
            "memory": np.zeros((2, 5, config.hidden), np.float32),
            "tokens": np.full((2, 3), UNKNOWN, np.int64),
            "past": np.zeros((2, 3, 1 + 2 * config.num_layers, config.hidden), np.float32),
        }
        axes = {"source": {1: "length"}, "memory": {1: "length"}, "tokens": {1: "beam"}, "past": {1: "beam"}}
        return {
            "encode": Graph({"source": source}, axes, settings=("model",)),
            "decode_step": Graph(example, axes, settings=("model",)),
        }
