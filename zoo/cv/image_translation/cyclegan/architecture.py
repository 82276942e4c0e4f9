"""A step of CycleGAN: the generators are updated, then the discriminators, on the images made before that update."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, num_rows, repeat_sample
from readers.image_translation import Attributes
from zoo.architecture import Inputs, Update, WeightPlan
from zoo.cv.image_translation.architecture import TranslatorArchitecture, l1_error
from zoo.cv.image_translation.config import CycleGANExperiment
from zoo.cv.image_translation.cyclegan.pool import ImagePool
from zoo.cv.image_translation.relatives import plan_for_generator
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.cv.image_translation.cyclegan.network import CycleGAN

_TERMS = ("generator", "cycle", "identity", "discriminator")


def _squared_error(scores: Tensor, target: float) -> Tensor:
    """Summed over the images, and averaged over each one's patches."""
    return (scores - target).square().sum() / scores.shape[1]


class CycleGANArchitecture(TranslatorArchitecture[CycleGANExperiment, "CycleGAN"]):
    config_type = CycleGANExperiment
    learns_in_pairs = True

    def __init__(self, config: CycleGANExperiment, description: Attributes) -> None:
        super().__init__(config, description)
        self._pools = {"pool_a": ImagePool(config.model.pool_size), "pool_b": ImagePool(config.model.pool_size)}
        # What the generators made of the latest samples, by their `pool_draws`. A step fills it before it reads it.
        self._latest: dict[bytes, tuple[Tensor, Tensor]] = {}

    def build_model(self) -> CycleGAN:
        from zoo.cv.image_translation.cyclegan.network import CycleGAN

        return CycleGAN(self.config.model)

    def plan_weights(self, model: CycleGAN, names: Collection[str]) -> WeightPlan:
        return plan_for_generator(model, "generator_a_to_b", names)

    def static_layers(self, model: CycleGAN) -> Mapping[Layer, Sequence[int]]:
        return dict.fromkeys(model.children(), ())

    # Training

    def updates(self) -> list[Update]:
        return [
            Update("generator", ("generator_a_to_b", "generator_b_to_a"), self.generator_loss),
            Update("discriminator", ("discriminator_a", "discriminator_b"), self.discriminator_loss),
        ]

    def training_state(self) -> dict[str, ImagePool]:
        return self._pools

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {term: num_rows(batch) for term in _TERMS if term != "identity" or self.config.loss.identity}

    def generator_loss(self, model: CycleGAN, inputs: Inputs) -> dict[str, Tensor]:
        weights = self.config.loss
        real_a = self.pixels(inputs["image_a"])
        real_b = self.pixels(inputs["image_b"])
        fake_b = model.generator_a_to_b(real_a)
        cycle = l1_error(model.generator_b_to_a(fake_b), real_a)
        fake_a = model.generator_b_to_a(real_b)
        cycle = cycle + l1_error(model.generator_a_to_b(fake_a), real_b)
        self._remember(inputs, fake_a, fake_b)
        adversarial = _squared_error(model.discriminator_a(fake_a), 1) + _squared_error(
            model.discriminator_b(fake_b), 1
        )
        terms = {"generator": adversarial, "cycle": weights.cycle * cycle}
        if weights.identity:
            change = l1_error(model.generator_a_to_b(real_b), real_b) + l1_error(model.generator_b_to_a(real_a), real_a)
            terms["identity"] = weights.identity * change
        return terms

    def discriminator_loss(self, model: CycleGAN, inputs: Inputs) -> dict[str, Tensor]:
        import paddle

        real = [self.pixels(inputs["image_a"]), self.pixels(inputs["image_b"])]
        shown = self._pooled(model, inputs) if paddle.in_dynamic_mode() else real  # a memory trace has no values
        errors = [
            _squared_error(discriminator(true), 1) + _squared_error(discriminator(false), 0)
            for discriminator, true, false in zip(
                (model.discriminator_a, model.discriminator_b), real, shown, strict=True
            )
        ]
        return {"discriminator": 0.5 * (errors[0] + errors[1])}

    def _remember(self, inputs: Inputs, fake_a: Tensor, fake_b: Tensor) -> None:
        """They stay on the device, so that this pass need not wait for it."""
        import paddle

        if not paddle.in_dynamic_mode():
            return
        rows = zip(inputs.host["pool_draws"], fake_a.detach().unbind(), fake_b.detach().unbind(), strict=True)
        for draws, one_a, one_b in rows:
            self._latest.pop(draws.tobytes(), None)
            self._latest[draws.tobytes()] = (one_a, one_b)
        while len(self._latest) > max(self.config.train.batch_size, num_rows(inputs.host)):
            del self._latest[next(iter(self._latest))]

    def _pooled(self, model: CycleGAN, inputs: Inputs) -> list[Tensor]:
        """For each domain, what its pool gives for the images that were made before the generators' update."""
        import paddle

        from zoo.kernels import layout

        draws = inputs.host["pool_draws"]
        if any(row.tobytes() not in self._latest for row in draws):  # this loss was called by itself
            with paddle.no_grad():
                fake_a = model.generator_b_to_a(self.pixels(inputs["image_b"]))
                self._remember(inputs, fake_a, model.generator_a_to_b(self.pixels(inputs["image_a"])))
        made = paddle.stack([fake for row in draws for fake in self._latest[row.tobytes()]]).numpy()
        axis = layout.channel_axis()
        made = np.moveaxis(made, axis, 3)  # a pool has one layout, since it goes into checkpoints
        shown = {}
        for domain, (name, pool) in enumerate(self._pools.items()):
            images = np.stack(list(map(pool.exchange, made[domain::2], draws[:, domain].tolist())))
            shown[name] = np.ascontiguousarray(np.moveaxis(images, 3, axis))
        uploaded = inputs.with_host(shown)
        return [uploaded[name] for name in shown]

    # Prediction

    def a_to_b(self, model: CycleGAN, inputs: Inputs) -> dict[str, Tensor]:
        return self.output(model.generator_a_to_b(self.pixels(inputs["image"])))

    def b_to_a(self, model: CycleGAN, inputs: Inputs) -> dict[str, Tensor]:
        return self.output(model.generator_b_to_a(self.pixels(inputs["image"])))

    def infer(self, model: CycleGAN, inputs: Inputs) -> dict[str, Tensor]:
        return self.a_to_b(model, inputs)

    def translate(self, model: CycleGAN, inputs: Inputs) -> np.ndarray:
        images = inputs.host["image"]
        results = np.empty_like(images)
        for method, is_chosen in zip((self.b_to_a, self.a_to_b), inputs.host["target"].T == 1, strict=True):
            if is_chosen.any():
                results[is_chosen] = self.as_bytes(method(model, inputs.with_host({"image": images[is_chosen]})))
        return results

    def graphs(self) -> dict[str, Graph]:
        return dict.fromkeys(("a_to_b", "b_to_a"), self.generator_graph())

    def exported_layers(self, model: CycleGAN) -> list[Layer]:
        return [model.generator_a_to_b, model.generator_b_to_a]

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        if not training:
            return super().synthetic_batch(size, training)
        first, second = np.random.default_rng(0).integers(256, size=(2, *self.config.data.size, 3), dtype=np.uint8)
        return repeat_sample({"image_a": first, "image_b": second, "pool_draws": np.full(2, 0.75, np.float32)}, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        image = super().random_values(rng)["image"]
        return {"image": image, "image_a": image, "image_b": image, "pool_draws": rng.random}
