"""The LSTM language model."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat, PositiveInt

from zoo.architecture import Inputs, WeightPlan
from zoo.experiment import ModelConfig
from zoo.nlp.language.architecture import LanguageArchitecture
from zoo.nlp.language.config import LanguageExperiment

if TYPE_CHECKING:
    from paddle import Tensor

    from zoo.recurrent import LSTMLanguageModel


class LSTMLanguageConfig(ModelConfig):
    name: str = "lstm"
    hidden: PositiveInt = Field(200, description="Size of the embedding and of every hidden state.")
    num_layers: PositiveInt = Field(2, description="Number of LSTM layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on the embedding and on each layer's output.")
    init_scale: PositiveFloat = Field(
        0.1, description="Weights are initialised uniformly between minus and plus this value."
    )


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

    def token_losses(self, model: LSTMLanguageModel, inputs: Inputs) -> Tensor:
        """The output layer and the loss are quicker together, unless something of the user's expects the logits."""
        from zoo.recurrent import LSTMLanguageModel
        from zoo.runtime import layer_internals, patching

        is_plain = type(model) is LSTMLanguageModel and not (
            layer_internals.hooks(model) or patching.has_own_forward(model)
        )
        if not (is_plain and self.inherits(LanguageArchitecture, "next_tokens")):
            return super().token_losses(model, inputs)
        losses, states = model(inputs["tokens"], self._states(inputs), inputs["targets"])
        self._carry(inputs, states)
        return losses

    def plan_weights(self, model: LSTMLanguageModel, names: Collection[str]) -> WeightPlan:
        return WeightPlan(head=("embedding.", "output."))

    def state_name(self, index: int) -> str:
        layer, is_cell = divmod(index, 2)
        return f"cell_{layer}" if is_cell else f"hidden_{layer}"
