"""The settings that every model of translation shares."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, model_validator

from readers.settings import Config, NoneAsText
from readers.translation import TranslationDataConfig
from zoo.experiment import Experiment, NetworkConfig


class TranslationLossConfig(Config):
    label_smoothing: float = Field(
        0.1, ge=0, lt=1, description="Share of each label that is spread over the whole vocabulary."
    )
    per: Literal["token", "sentence"] = Field(
        "token", description="The loss is divided by the batch's target tokens, or by its sentences."
    )


class DecodeConfig(Config):
    beam_size: int = Field(4, ge=1, le=1000, description="Hypotheses kept for each sentence; 1 is greedy.")
    length_penalty: NonNegativeFloat = Field(
        0.6, le=10, description="Log-probabilities are divided by ((5 + length) / 6) to this power."
    )
    extra_length: int = Field(50, ge=1, le=1 << 15, description="Tokens by which a translation may exceed its source.")


class BleuConfig(Config):
    tokenize: Annotated[Literal["auto", "13a", "intl", "zh", "char", "none"], NoneAsText] = Field(
        "auto", description="sacreBLEU's tokeniser; `auto` is 13a, but zh or char if unspaced, and none if ready."
    )
    lowercase: bool = Field(False, description="Score without regard to case.")


class TranslationExperiment(Experiment):
    takes_two_vocabularies: ClassVar[bool] = False  # its model embeds the source by a table of its own size
    model: NetworkConfig
    data: TranslationDataConfig = TranslationDataConfig()
    loss: TranslationLossConfig = TranslationLossConfig()
    decode: DecodeConfig = DecodeConfig()
    metric: BleuConfig = BleuConfig()

    @model_validator(mode="after")
    def _keeps_every_batch(self) -> "TranslationExperiment":
        if self.train.drop_last:
            raise ValueError("train.drop_last does not apply to batches that are sized in tokens; remove it")
        return self

    @model_validator(mode="after")
    def _suits_its_vocabularies(self) -> "TranslationExperiment":
        if self.data.has_two_vocabularies and not self.takes_two_vocabularies:
            raise ValueError(
                f"{self.model.name} has one vocabulary for both languages; "
                "remove data.source_vocabulary and data.source_vocabulary_size"
            )
        return self
