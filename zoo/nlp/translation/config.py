"""The settings that every model of translation shares."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, model_validator

from readers.settings import Config, NoneAsText
from readers.translation import TranslationDataConfig
from zoo.experiment import Experiment, NetworkConfig


class TranslationLossConfig(Config):
    label_smoothing: float = Field(
        0.1,
        ge=0,
        lt=1,
        description="Label smoothing: the share of probability that is spread over the whole vocabulary.",
    )
    per: Literal["token", "sentence"] = Field(
        "token", description="Whether the loss is averaged over the batch's target tokens or over its sentences."
    )


class DecodeConfig(Config):
    beam_size: int = Field(4, ge=1, le=1000, description="Beam size. 1 is greedy decoding.")
    length_penalty: NonNegativeFloat = Field(
        0.6, le=10, description="Length penalty: log-probabilities are divided by ((5 + length) / 6) to this power."
    )
    extra_length: int = Field(
        50, ge=1, le=1 << 15, description="A translation may be at most this many tokens longer than its source."
    )


class BleuConfig(Config):
    tokenize: Annotated[Literal["auto", "13a", "intl", "zh", "char", "none"], NoneAsText] = Field(
        "auto",
        description="sacreBLEU's tokeniser. `auto` is `zh` for Chinese, `char` for other scripts without spaces, "
        "`none` for pre-tokenised text, and otherwise `13a`.",
    )
    lowercase: bool = Field(False, description="Compute case-insensitive BLEU.")


class TranslationExperiment(Experiment):
    takes_two_vocabularies: ClassVar[bool] = False  # its model embeds the source by a table of its own size
    model: NetworkConfig
    data: TranslationDataConfig = TranslationDataConfig()
    loss: TranslationLossConfig = TranslationLossConfig()
    decode: DecodeConfig = DecodeConfig()
    metric: BleuConfig = BleuConfig()

    @model_validator(mode="after")
    def _check_drop_last(self) -> "TranslationExperiment":
        if self.train.drop_last:
            raise ValueError("train.drop_last does not apply to batches that are sized in tokens; remove it")
        return self

    @model_validator(mode="after")
    def _check_vocabularies(self) -> "TranslationExperiment":
        if self.data.has_two_vocabularies and not self.takes_two_vocabularies:
            raise ValueError(
                f"{self.model.name} has one vocabulary for both languages; "
                "remove data.source_vocabulary and data.source_vocabulary_size"
            )
        return self
