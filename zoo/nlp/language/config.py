"""The settings that every language model shares."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from readers.corpus.settings import StreamDataConfig
from readers.settings import Config
from zoo.experiment import Experiment, NetworkConfig


class GenerateConfig(Config):
    length: PositiveInt = Field(50, description="Number of tokens that `predict` generates after a prompt.")
    temperature: NonNegativeFloat = Field(
        1.0, description="Sampling temperature. Lower is more predictable, and 0 is greedy decoding."
    )
    top_k: PositiveInt | None = Field(
        None, description="Top-k sampling: sample only from this many of the most likely tokens."
    )
    allow_unknown: bool = Field(False, description="Allow `<unk>` to be generated.")


class LanguageExperiment(Experiment):
    model: NetworkConfig
    data: StreamDataConfig = StreamDataConfig()
    generate: GenerateConfig = GenerateConfig()
