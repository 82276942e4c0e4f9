"""The LSTM language model."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat, PositiveInt

from zoo.architecture import WeightPlan
from zoo.experiment import ModelConfig
from zoo.nlp.language.architecture import LanguageArchitecture
from zoo.nlp.language.config import LanguageExperiment

if TYPE_CHECKING:
    from zoo.recurrent import LSTMLanguageModel


class LSTMLanguageConfig(ModelConfig):
    name: str = "lstm"
    hidden: PositiveInt = Field(200, description="Width of the embedding and of every layer.")
    num_layers: PositiveInt = Field(2, description="LSTM layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="On the embedding and on each layer's output.")
    init_scale: PositiveFloat = Field(0.1, description="Weights start uniform within plus and minus this.")


class LSTMLanguageExperiment(LanguageExperiment):
    model: LSTMLanguageConfig = LSTMLanguageConfig()  # type: ignore[assignment]  # it has no `args`


class LSTMLanguageArchitecture(LanguageArchitecture[LSTMLanguageExperiment, "LSTMLanguageModel"]):
    config_type = LSTMLanguageExperiment

    def build_model(self) -> LSTMLanguageModel:
        from zoo.recurrent import LSTMLanguageModel

        config = self.config.model
        return LSTMLanguageModel(
            len(self.vocabulary), config.hidden, config.num_layers, config.dropout, config.init_scale
        )

    def plan_weights(self, model: LSTMLanguageModel, names: Collection[str]) -> WeightPlan:
        return WeightPlan(head=("embedding.", "output."))

    def state_name(self, index: int) -> str:
        layer, is_cell = divmod(index, 2)
        return f"cell_{layer}" if is_cell else f"hidden_{layer}"
