"""The settings of pretraining."""

from pydantic import Field, model_validator

from readers.pretraining import PretrainingDataConfig
from zoo.experiment import Experiment
from zoo.nlp.encoders.config import BertConfig


class BertPretrainingConfig(BertConfig):
    next_sentence: bool = Field(
        True, description="Also tell whether the second text follows the first. Without it, an input is one text."
    )


class PretrainingExperiment(Experiment):
    model: BertPretrainingConfig = BertPretrainingConfig()
    data: PretrainingDataConfig = PretrainingDataConfig()

    @model_validator(mode="after")
    def _fits_the_embeddings(self) -> "PretrainingExperiment":
        self.model.check_length(self.data.max_length)
        return self
