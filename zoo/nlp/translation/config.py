"""Settings of the translation task."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from readers.settings import Config
from readers.translation import TranslationDataConfig
from zoo.experiment import Experiment, ModelConfig

_Rate = Annotated[float, Field(ge=0, lt=1)]


class TransformerConfig(ModelConfig):
    name: Literal["transformer"] = "transformer"
    encoder_layers: PositiveInt = Field(6, description="Layers of the encoder.")
    decoder_layers: PositiveInt = Field(6, description="Layers of the decoder.")
    width: PositiveInt = Field(512, description="Of embeddings and states. `schedule.model_width` follows it.")
    ffn_width: PositiveInt = Field(2048, description="Hidden units of a feed-forward sub-layer.")
    heads: PositiveInt = Field(8, description="Attention heads; they must divide the width.")
    norm: Literal["pre", "post"] = Field(
        "pre", description="LayerNorm ahead of each sub-layer and after each stack, or after each residual sum."
    )
    share_embeddings: bool = Field(True, description="One matrix for source, target and output, instead of three.")
    attention_bias: bool = Field(True, description="Biases in attention's four projections.")
    ffn_bias: bool = Field(True, description="Biases in the feed-forward sub-layers.")
    dropout: _Rate = Field(0.1, description="On embeddings, and on each sub-layer's output.")
    attention_dropout: _Rate = Field(0.1, description="On attention weights.")
    ffn_dropout: _Rate = Field(0.1, description="After the feed-forward ReLU.")

    @model_validator(mode="after")
    def _divides(self) -> "TransformerConfig":
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"model.width ({self.width}) must be even and a multiple of model.heads ({self.heads})")
        return self


class LossConfig(Config):
    label_smoothing: _Rate = Field(0.1, description="Share of each label that is spread over the whole vocabulary.")


class DecodeConfig(Config):
    beam_size: int = Field(4, ge=1, le=1000, description="Hypotheses kept for each sentence; 1 is greedy.")
    length_penalty: NonNegativeFloat = Field(
        0.6, le=10, description="Log-probabilities are divided by ((5 + length) / 6) to this power."
    )
    extra_length: int = Field(50, ge=1, le=1 << 15, description="Tokens by which a translation may exceed its source.")


class MetricConfig(Config):
    tokenize: Literal["auto", "13a", "intl", "zh", "char", "none"] = Field(
        "auto", description="sacreBLEU's tokeniser; `auto` is 13a, but zh or char if unspaced, and none if ready."
    )
    lowercase: bool = Field(False, description="Score without regard to case.")


class TranslationExperiment(Experiment):
    model: TransformerConfig = TransformerConfig()
    data: TranslationDataConfig = TranslationDataConfig()
    loss: LossConfig = LossConfig()
    decode: DecodeConfig = DecodeConfig()
    metric: MetricConfig = MetricConfig()

    @model_validator(mode="before")
    @classmethod
    def _noam_follows_the_width(cls, values: Any) -> Any:
        model, schedule = values.get("model"), values.get("schedule", {})
        width = model.get("width") if isinstance(model, dict) else None
        if type(width) is int and width > 0 and isinstance(schedule, dict):
            return {**values, "schedule": {"model_width": width, **schedule}}
        return values

    @model_validator(mode="after")
    def _keeps_every_batch(self) -> "TranslationExperiment":
        if self.train.drop_last:
            raise ValueError("train.drop_last does not apply to batches that are sized in tokens; remove it")
        return self
