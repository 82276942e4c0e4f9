"""What the models of image-to-image translation share: their pixels, their predictions and their exports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, repeat_sample
from readers.image_translation import Attributes
from zoo.architecture import Architecture, Inputs, ModelT
from zoo.cv.architecture import FREE_SIZE
from zoo.cv.image_translation.config import ImageTranslationExperiment
from zoo.experiment import Experiment
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor

ConfigT = TypeVar("ConfigT", bound=ImageTranslationExperiment)
_HALF_RANGE = 127.5


@dataclass(frozen=True)
class Translation:
    """The images are [height, width, 3] uint8. In a vector of attributes, NaN is one that is not known."""

    original: np.ndarray
    image: np.ndarray
    reconstruction: np.ndarray
    attributes: np.ndarray  # of the original
    target: np.ndarray


def l1_error(images: Tensor, others: Tensor) -> Tensor:
    """Summed over the images, and averaged within each."""
    differences = (images - others).flatten(1)
    return differences.abs().sum() / differences.shape[1]


class TranslatorArchitecture(Architecture[ConfigT, Attributes, ModelT]):
    """A subclass needs `build_model`, its updates, and an `infer` that gives `output` of its generator's result.

    `infer` may read `image`, and the vectors `attributes` and `target`.
    """

    config_type: ClassVar[type[Experiment]] = ImageTranslationExperiment
    learns_in_pairs: ClassVar[bool] = False  # a training sample is an image of each of two domains

    def pixels(self, images: Tensor) -> Tensor:
        """[N, H, W, 3] uint8 -> maps between -1 and 1"""
        from zoo.cv.layers import normalise

        return normalise(images, self.config.data.mean, self.config.data.std)

    def output(self, pixels: Tensor) -> dict[str, Tensor]:
        """Maps between -1 and 1 -> `translated`, [N, H, W, 3] float32 between 0 and 255"""
        from zoo.kernels import layout

        images = pixels if layout.is_channels_last() else pixels.transpose([0, 2, 3, 1])
        return {"translated": images * _HALF_RANGE + _HALF_RANGE}

    def as_bytes(self, outputs: Mapping[str, Tensor]) -> np.ndarray:
        images = outputs["translated"].numpy()
        if not np.isfinite(images).all():
            raise FloatingPointError("the generator's pixels are not finite")
        return np.asarray(np.rint(images).clip(0, 255), np.uint8)

    # Prediction

    def completed(self, model: ModelT, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The images' `attributes` and `target`, with as few unknown values as this model needs."""
        return inputs.host["attributes"], inputs.host["target"]

    def translate(self, model: ModelT, inputs: Inputs) -> np.ndarray:
        """[N, H, W, 3] uint8"""
        return self.as_bytes(self.infer(model, inputs))

    def reconstruction_batch(self, batch: Batch, translated: np.ndarray) -> Batch:
        """What the generator must be given to return the originals. This one translates back."""
        return {"image": translated, "attributes": batch["target"], "target": batch["attributes"]}

    def predict(self, model: ModelT, inputs: Inputs) -> list[Translation]:
        attributes, target = self.completed(model, inputs)
        originals = inputs.host["image"]
        is_known = ~np.isnan(attributes + target)
        batch = {
            "image": originals,
            "attributes": np.where(is_known, attributes, 0).astype(np.float32),
            "target": np.where(is_known, target, 0).astype(np.float32),
        }
        translated = self.translate(model, inputs.with_host(batch))
        reconstructed = self.translate(model, inputs.with_host(self.reconstruction_batch(batch, translated)))
        rows = zip(originals, translated, reconstructed, attributes, target, strict=True)
        return [Translation(*map(np.array, row)) for row in rows]

    # Export

    def generator_graph(self) -> Graph:
        return Graph(self.synthetic_batch(2, training=False), FREE_SIZE, self.config.stride, settings=("model",))

    def graphs(self) -> dict[str, Graph]:
        return {"infer": self.generator_graph()}

    # Synthetic batches

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """Each image gets the last attribute. For domains it comes from the first."""
        data = self.config.data
        shape = data.size if training else data.size_in_evaluation
        last = len(self.description.classes) - 1
        attributes = np.zeros(last + 1, np.float32)
        attributes[0] = self.description.are_domains
        sample = {
            "image": np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8),
            "attributes": attributes,
            "target": self.description.changed(attributes, last, is_added=True),
        }
        return repeat_sample(sample | ({"mix": np.full(1, 0.5, np.float32)} if training else {"edit": last}), size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"image": partial(rng.integers, 256, dtype=np.uint8), "mix": rng.random}
