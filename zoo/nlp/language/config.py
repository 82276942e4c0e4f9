"""Settings of the language modelling task."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from readers.corpus.settings import StreamDataConfig
from readers.settings import Config
from zoo.experiment import Experiment, ModelConfig


class LanguageModelConfig(ModelConfig):
    name: Literal["lstm"] = "lstm"
    hidden: PositiveInt = Field(200, description="Width of the embedding and of every layer.")
    num_layers: PositiveInt = Field(2, description="LSTM layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="On the embedding and on each layer's output.")
    init_scale: PositiveFloat = Field(0.1, description="Weights start uniform within plus and minus this.")


class GenerateConfig(Config):
    length: PositiveInt = Field(50, description="Tokens that `predict` adds to a prompt.")
    temperature: NonNegativeFloat = Field(1.0, description="Lower is more predictable; 0 takes the likeliest token.")
    top_k: PositiveInt | None = Field(None, description="Draw only from this many of the likeliest tokens.")
    allow_unknown: bool = Field(False, description="Let `<unk>` be drawn.")


class LanguageExperiment(Experiment):
    model: LanguageModelConfig = LanguageModelConfig()
    data: StreamDataConfig = StreamDataConfig()
    generate: GenerateConfig = GenerateConfig()
