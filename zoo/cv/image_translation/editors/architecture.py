"""A step of StarGAN or STGAN: the discriminator is trained as in WGAN-GP, and the generator every few steps."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from readers.dataset import Batch, num_rows
from readers.errors import some
from readers.images.transforms import resize
from zoo.architecture import Inputs, Update, WeightPlan
from zoo.cv.image_translation.architecture import TranslatorArchitecture, l1_error
from zoo.cv.image_translation.config import EditorExperiment, StarGANExperiment, STGANExperiment
from zoo.cv.image_translation.relatives import plan_for_generator
from zoo.graphs import Exported

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.cv.image_translation.editors.network import Editor

_ConfigT = TypeVar("_ConfigT", bound=EditorExperiment)
_TERMS = ("critic", "penalty", "real_attributes", "generator", "fake_attributes", "reconstruction")
_TINY = 1e-12  # under the penalty's root, whose gradient is infinite at 0
_log = logging.getLogger(__name__)


def _summed_means(realness: Tensor) -> Tensor:
    return realness.sum() / realness.shape[1]


def _summed_cross_entropy(logits: Tensor, attributes: Tensor) -> Tensor:
    from paddle.nn import functional as F

    return F.binary_cross_entropy_with_logits(logits, attributes, reduction="none").sum()


class EditorArchitecture(TranslatorArchitecture[_ConfigT, "Editor"]):
    def condition(self, inputs: Inputs) -> Tensor:
        """What the generator is told besides the image, [N, attributes]."""
        raise self._lacks("condition")

    def edit_and_reconstruct(self, model: Editor, real: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        raise self._lacks("edit_and_reconstruct")

    def attribute_loss(self, logits: Tensor, attributes: Tensor) -> Tensor:
        """Summed over the images."""
        raise self._lacks("attribute_loss")

    def static_layers(self, model: Editor) -> Mapping[Layer, Sequence[int]]:
        return dict.fromkeys(model.children(), ())

    def updates(self) -> list[Update]:
        return [
            Update("discriminator", ("discriminator",), self.discriminator_loss),
            Update("generator", ("generator",), self.generator_loss, every=self.config.model.critic_steps),
        ]

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return dict.fromkeys((*_TERMS, "identity") if self.config.loss.identity else _TERMS, num_rows(batch))

    def discriminator_loss(self, model: Editor, inputs: Inputs) -> dict[str, Tensor]:
        import paddle

        from zoo.kernels import ops

        weights = self.config.loss
        count = num_rows(inputs.host)
        real = self.pixels(inputs["image"])
        with paddle.no_grad():
            fake = model.generator(real, self.condition(inputs)).detach()
        realness, logits = model.discriminator(ops.concat([real, fake], 0))  # it treats each image by itself
        between = fake + inputs["mix"].reshape([count, 1, 1, 1]) * (real - fake)
        gradient = model.discriminator.input_gradient(between)
        lengths = ((gradient * gradient).sum(axis=1) + _TINY).sqrt()
        return {
            "critic": _summed_means(realness[count:]) - _summed_means(realness[:count]),
            "penalty": weights.penalty * (lengths - 1).square().sum(),
            "real_attributes": weights.real_attributes * self.attribute_loss(logits[:count], inputs["attributes"]),
        }

    def generator_loss(self, model: Editor, inputs: Inputs) -> dict[str, Tensor]:
        weights = self.config.loss
        real = self.pixels(inputs["image"])
        fake, reconstructed = self.edit_and_reconstruct(model, real, inputs)
        realness, logits = model.discriminator(fake)
        terms = {
            "generator": -_summed_means(realness),
            "fake_attributes": weights.fake_attributes * self.attribute_loss(logits, inputs["target"]),
            "reconstruction": weights.reconstruction * l1_error(reconstructed, real),
        }
        if weights.identity:
            is_kept = (inputs["target"] - inputs["attributes"]).abs().sum(axis=1) == 0
            kept = is_kept.astype("float32").reshape([-1, 1, 1, 1])
            terms["identity"] = weights.identity * l1_error(kept * fake, kept * real)
        return terms

    def infer(self, model: Editor, inputs: Inputs) -> dict[str, Tensor]:
        return self.output(model.generator(self.pixels(inputs["image"]), self.condition(inputs)))

    def exported_layers(self, model: Editor) -> list[Layer]:
        return [model.generator]


class StarGANArchitecture(EditorArchitecture[StarGANExperiment]):
    config_type = StarGANExperiment

    def build_model(self) -> Editor:
        from zoo.cv.image_translation.editors.stargan import build_stargan

        return build_stargan(self.config, len(self.description.classes))

    def plan_weights(self, model: Editor, names: Collection[str]) -> WeightPlan:
        """With other attributes, the layers that take or predict them are randomly initialised."""
        plan = plan_for_generator(model, "generator", names)
        return WeightPlan(plan.rename, plan.unused, plan.new, ("generator.layers.0.conv.", "discriminator.attributes."))

    def condition(self, inputs: Inputs) -> Tensor:
        return inputs["target"]

    def edit_and_reconstruct(self, model: Editor, real: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        fake = model.generator(real, inputs["target"])
        return fake, model.generator(fake, inputs["attributes"])

    def attribute_loss(self, logits: Tensor, attributes: Tensor) -> Tensor:
        """Over domains it is a softmax's, as in the original's recipe for RaFD."""
        from zoo.kernels import ops

        if self.description.are_domains:
            return -(ops.log_softmax(logits) * attributes).sum()
        return _summed_cross_entropy(logits, attributes)

    def completed(self, model: Editor, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """To keep an attribute, the generator must be told its value. The discriminator guesses those not stated."""
        attributes, target = super().completed(model, inputs)
        if not np.isnan(attributes).any():
            return attributes, target
        if isinstance(model, Exported):
            guesses = np.zeros_like(attributes)
            self._warn_of_absence(attributes[0])
        else:
            guesses = self._guesses(model, inputs)
        attributes = np.where(np.isnan(attributes), guesses, attributes)
        return attributes, np.where(np.isnan(target), attributes, target)

    def _guesses(self, model: Editor, inputs: Inputs) -> np.ndarray:
        images = np.stack([resize(image, *self.config.data.size) for image in inputs.host["image"]])
        logits = model.discriminator(self.pixels(inputs.with_host({"image": images})["image"]))[1].numpy()
        if not self.description.are_domains:
            return np.asarray(logits > 0, np.float32)
        possible = np.where(inputs.host["attributes"] == 0, -np.inf, logits)
        return np.eye(logits.shape[1], dtype=np.float32)[possible.argmax(axis=1)]

    @cached_property
    def _warned(self) -> set[str]:
        return set()

    def _warn_of_absence(self, attributes: np.ndarray) -> None:
        names = some(name for name, value in zip(self.description.classes, attributes, strict=True) if np.isnan(value))
        if names not in self._warned:
            self._warned.add(names)
            _log.warning(
                "An export has no discriminator to detect whether the inputs have %s, so these are assumed absent; "
                "list all the inputs' attributes in translate.source.",
                names,
            )


class STGANArchitecture(EditorArchitecture[STGANExperiment]):
    config_type = STGANExperiment

    def build_model(self) -> Editor:
        from zoo.cv.image_translation.editors.stgan import build_stgan

        return build_stgan(self.config, len(self.description.classes))

    def plan_weights(self, model: Editor, names: Collection[str]) -> WeightPlan:
        """With other attributes, the layers that take or predict them are randomly initialised."""
        return WeightPlan(head=("generator.decoder.", "discriminator.attributes.1."))

    def static_layers(self, model: Editor) -> Mapping[Layer, Sequence[int]]:
        return dict.fromkeys((*model.generator.children(), model.discriminator), ())

    def condition(self, inputs: Inputs) -> Tensor:
        return inputs["target"] - inputs["attributes"]

    def edit_and_reconstruct(self, model: Editor, real: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        import paddle

        change = self.condition(inputs)
        maps = model.generator.encoder(real)
        return model.generator.decoder(maps, change), model.generator.decoder(maps, paddle.zeros_like(change))

    def attribute_loss(self, logits: Tensor, attributes: Tensor) -> Tensor:
        return _summed_cross_entropy(logits, attributes) / logits.shape[1]

    def reconstruction_batch(self, batch: Batch, translated: np.ndarray) -> Batch:
        """The originals, with no change."""
        return batch | {"target": batch["attributes"]}
