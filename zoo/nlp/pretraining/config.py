"""The settings of pretraining."""

from pydantic import Field, model_validator

from readers.pretraining import PretrainingDataConfig
from zoo.experiment import Experiment
from zoo.nlp.encoders.config import BertConfig


class BertPretrainingConfig(BertConfig):
    next_sentence: bool = Field(
        True, description="Also train next sentence prediction (NSP). Without it, each input is a single text."
    )


class PretrainingExperiment(Experiment):
    model: BertPretrainingConfig = BertPretrainingConfig()
    data: PretrainingDataConfig = PretrainingDataConfig()

    @model_validator(mode="after")
    def _check_length(self) -> "PretrainingExperiment":
        self.model.check_length(self.data.max_length)
        return self
