"""The architecture: what a training step does. Paddle is imported only inside methods."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from readers.dataset import Batch, Description, num_rows, repeat_sample
from zoo.architecture import Architecture, Inputs, Update
from zoo.experiment import Experiment, ModelConfig, OptimizerConfig

if TYPE_CHECKING:
    from paddle import Tensor

    from adversarial.nets import Pair


class WGANConfig(ModelConfig):
    name: str = "wgan_gp"
    noise_size: PositiveInt = Field(4, description="Size of the generator's noise vector.")
    hidden: PositiveInt = Field(64, description="Width of both networks.")
    critic_steps: PositiveInt = Field(3, description="Updates of the critic for each one of the generator.")
    penalty: NonNegativeFloat = Field(0.1, description="Weight of the gradient penalty.")
    pool_size: NonNegativeInt = Field(64, description="Earlier generated points that the critic is shown again.")


class WGANExperiment(Experiment):
    model: WGANConfig = WGANConfig()
    generator_optimizer: OptimizerConfig  # `optimizer` is the critic's


class Pool:
    """The generator's latest points. `state` and `load_state` put it into checkpoints."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._points = np.zeros((0, 2), np.float32)

    def mix(self, points: np.ndarray) -> np.ndarray:
        """Replaces up to a quarter of the points by the oldest of the pool."""
        older = self._points[: len(points) // 4]
        both = np.concatenate([self._points, points])
        self._points = both[max(len(both) - self._size, 0) :]
        return np.concatenate([older, points[len(older) :]])

    def state(self) -> dict[str, np.ndarray]:
        return {"points": self._points}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._points = state["points"]


class WGAN(Architecture[WGANExperiment, Description, "Pair"]):
    config_type = WGANExperiment
    logged_terms = ("radius",)

    def __init__(self, config: WGANExperiment, description: Description) -> None:
        super().__init__(config, description)
        self._pool = Pool(config.model.pool_size)

    def build_model(self) -> Pair:
        from adversarial.nets import Pair

        return Pair(self.config.model.noise_size, self.config.model.hidden)

    def updates(self) -> list[Update]:
        return [
            Update("critic", ("critic",), self.critic_loss, second_order=True),
            Update(
                "generator",
                ("generator",),
                self.generator_loss,
                every=self.config.model.critic_steps,
                optimizer=self.config.generator_optimizer,
            ),
        ]

    def training_state(self) -> dict[str, Pool]:
        return {"pool": self._pool}

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return dict.fromkeys(("critic", "penalty", "generator", "radius"), num_rows(batch))

    def critic_loss(self, model: Pair, inputs: Inputs) -> dict[str, Tensor]:
        import paddle

        from adversarial.nets import gradient_penalty

        real = inputs["point"]
        fake = paddle.to_tensor(self._pool.mix(self._generate(model, len(real)).numpy()))
        return {
            "critic": (model.critic(fake) - model.critic(real)).sum(),
            "penalty": self.config.model.penalty * gradient_penalty(model.critic, real, fake).sum(),
        }

    def generator_loss(self, model: Pair, inputs: Inputs) -> dict[str, Tensor]:
        fake = self._generate(model, num_rows(inputs.host))
        return {"generator": -model.critic(fake).sum(), "radius": fake.detach().norm(axis=1).sum()}

    def _generate(self, model: Pair, count: int) -> Tensor:
        import paddle

        return model.generator(paddle.randn([count, self.config.model.noise_size]))

    def infer(self, model: Pair, inputs: Inputs) -> dict[str, Tensor]:
        return {"realness": model.critic(inputs["point"])}

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        return repeat_sample({"point": np.ones(2, np.float32)}, size)
