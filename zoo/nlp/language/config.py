"""The settings that every language model shares."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from readers.corpus.settings import StreamDataConfig
from readers.settings import Config
from zoo.experiment import Experiment, NetworkConfig


class GenerateConfig(Config):
    length: PositiveInt = Field(50, description="Tokens that `predict` adds to a prompt.")
    temperature: NonNegativeFloat = Field(1.0, description="Lower is more predictable; 0 takes the likeliest token.")
    top_k: PositiveInt | None = Field(None, description="Draw only from this many of the likeliest tokens.")
    allow_unknown: bool = Field(False, description="Let `<unk>` be drawn.")


class LanguageExperiment(Experiment):
    model: NetworkConfig
    data: StreamDataConfig = StreamDataConfig()
    generate: GenerateConfig = GenerateConfig()
