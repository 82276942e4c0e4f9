"""The settings of the encoders. Pretrained weights override those that decide the network's shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from readers.settings import FractionBelowOne
from zoo.errors import ConfigError
from zoo.experiment import ModelConfig
from zoo.nlp.settings import check_heads

if TYPE_CHECKING:
    from zoo.nlp.layers import LayerSpec

_SHAPE = ("layers", "width", "heads", "ffn_width", "vocabulary_size", "activation", "norm_epsilon")
XLNET_SETTINGS = tuple(f"model.{key}" for key in _SHAPE)
BERT_SETTINGS = (*XLNET_SETTINGS, "model.positions", "model.segments", "model.task_types")


class EncoderConfig(ModelConfig):
    layers: PositiveInt = Field(12, description="Number of encoder layers.")
    width: PositiveInt = Field(768, description="Hidden size.")
    heads: PositiveInt = Field(12, description="Number of attention heads. It must divide `model.width`.")
    ffn_width: PositiveInt = Field(3072, description="Intermediate size of the feed-forward sub-layers.")
    vocabulary_size: int = Field(
        30522,
        ge=8,
        description="Size of the word embedding, unless the vocabulary is larger. Also the maximum size of a learned "
        "vocabulary.",
    )
    activation: Literal["gelu", "gelu_tanh", "relu"] = Field(
        "gelu",
        description="The activation function. `gelu` is exact, as in transformers. `gelu_tanh` is the approximation "
        "in Google's code.",
    )
    norm_epsilon: PositiveFloat = Field(1e-12, le=1e-3, description="Epsilon of every LayerNorm.")
    dropout: FractionBelowOne = Field(
        0.1, description="Dropout on the embeddings, on each sub-layer's output, and before the head."
    )
    attention_dropout: FractionBelowOne = Field(0.1, description="Dropout on the attention weights.")

    @model_validator(mode="after")
    def _check_heads(self) -> EncoderConfig:
        check_heads(self.width, self.heads)
        return self

    def layer_spec(self, ffn_dropout: float = 0.0) -> LayerSpec:
        from zoo.nlp.layers import LayerSpec

        shared = {"width", "ffn_width", "heads", "dropout", "attention_dropout", "activation", "norm_epsilon"}
        return LayerSpec(**self.model_dump(include=shared), pre_norm=False, ffn_dropout=ffn_dropout, init_std=0.02)


class BertConfig(EncoderConfig):
    name: str = "bert"
    positions: PositiveInt = Field(
        512, description="Number of position embeddings, which is the longest possible input."
    )
    segments: PositiveInt = Field(2, description="Number of segment (token type) embeddings.")
    task_types: NonNegativeInt = Field(
        0, description="Number of ERNIE 3.0's task type embeddings. The first is added to every token."
    )

    def check_length(self, max_length: int) -> None:
        """For a validator."""
        if max_length > self.positions:
            raise ValueError(
                f"data.max_length ({max_length}) is over model.positions ({self.positions}); lower data.max_length"
            )

    def check_segments(self, needed: int) -> None:
        """`needed` is how many the vocabulary marks in an input."""
        if needed > self.segments:
            raise ConfigError(
                f"The vocabulary needs {needed} segments (token types), but model.segments is {self.segments}; use a "
                f"BERT vocabulary, or set model.segments={needed} if you train from random weights. To fine-tune "
                "XLNet's weights, use the config xlnet."
            )


class XLNetConfig(EncoderConfig):
    name: str = "xlnet"
