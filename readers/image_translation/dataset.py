"""Images as samples. An `image` is [height, width, 3] uint8, and a vector of attributes is float32.

Every random value that a loss needs is drawn here, for each sample. So gradient accumulation and distributed
training do not change a loss.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from readers.dataset import Dataset, Sample
from readers.files import PathResolver
from readers.image_translation.description import Attributes
from readers.image_translation.settings import ImageTranslationDataConfig
from readers.images import transforms
from readers.images.inputs import ImageInputs
from readers.images.probe import ImageProbe
from readers.scan import Watch
from readers.strings import StringTable


def fitted(image: np.ndarray, size: tuple[int, int], config: ImageTranslationDataConfig) -> np.ndarray:
    """Cropped or stretched to (height, width)."""
    if config.centre_crop is not None:
        image = image[transforms.centre_window(image.shape[0], image.shape[1], size, config.centre_crop)]
    return np.array(Image.fromarray(image).resize(size[::-1], Image.Resampling[config.interpolation.upper()]))


class ImageFiles:
    """A split's checked images. `attributes` is [images, attributes] bool."""

    def __init__(
        self,
        root: Path,
        names: Sequence[str],
        marks: Sequence[int],
        attributes: np.ndarray,
        config: ImageTranslationDataConfig,
    ) -> None:
        self.attributes = attributes
        self._full_path = PathResolver(root).full
        self._names = StringTable(names)
        self._config = config
        self._decoder = config.decoder()
        self._watch = Watch(ImageProbe(self._decoder), marks)

    def __len__(self) -> int:
        return len(self.attributes)

    def path(self, index: int) -> str:
        return self._full_path(self._names[index])

    def vector(self, index: int) -> np.ndarray:
        return np.asarray(self.attributes[index], np.float32)

    def _read(self, index: int, size: tuple[int, int]) -> np.ndarray:
        image = self._decoder.read(self.path(index))
        self._watch.verify(index, self.path(index))
        return fitted(image, size, self._config)

    def for_evaluation(self, index: int) -> np.ndarray:
        return self._read(index, self._config.size_in_evaluation)

    def for_training(self, index: int, rng: np.random.Generator) -> np.ndarray:
        augment = self._config.augment
        height, width = self._config.size
        image = self._read(index, (round(height * augment.zoom), round(width * augment.zoom)))
        top = rng.integers(image.shape[0] - height + 1)
        left = rng.integers(image.shape[1] - width + 1)
        image = np.ascontiguousarray(image[top : top + height, left : left + width])
        if augment.flip and rng.random() < 0.5:
            image = transforms.mirror(image)
        return transforms.jitter_colour(image, augment.color_jitter, augment.hue, rng, augment.color_chance)


class _EachImage(Dataset):
    is_uniform = True

    def __init__(self, files: ImageFiles) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return self._files.path(index)


class RandomEdits(_EachImage):
    """For training. The `target` is the attributes of any image, and `mix` places the gradient penalty's point."""

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {
            "image": self._files.for_training(index, rng),
            "attributes": self._files.vector(index),
            "target": self._files.vector(int(rng.integers(len(self)))),
            "mix": rng.random(1, np.float32),
        }


class HeldOutEdits(_EachImage):
    """For evaluation. The images take the `edited` attributes in turn: each has one added or removed, its `edit`.

    An attribute that excludes others is not removed. One of those is added in its place.
    """

    def __init__(self, files: ImageFiles, description: Attributes, edited: Sequence[int]) -> None:
        super().__init__(files)
        self._description = description
        self._edited = edited

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        attributes = self._files.vector(index)
        turn, position = divmod(index, len(self._edited))
        edit = self._edited[position]
        if attributes[edit] and (rivals := self._description.rivals(edit)):
            edit = rivals[turn % len(rivals)]
        return {
            "image": self._files.for_evaluation(index),
            "attributes": attributes,
            "target": self._description.changed(attributes, edit, not attributes[edit]),
            "edit": np.int64(edit),
        }


class ImagePairs(Dataset):
    """For training on two domains: the first one's images in turn, each with any image of the second.

    An epoch is as long as the larger domain. `pool_draws` decide what each domain's pool of images gives back.
    """

    is_uniform = True

    def __init__(self, files: ImageFiles) -> None:
        self._files = files
        self._first, self._second = map(np.flatnonzero, files.attributes.T)

    def __len__(self) -> int:
        return max(len(self._first), len(self._second))

    def name(self, index: int) -> str:
        return self._files.path(int(self._first[index % len(self._first)]))

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {
            "image_a": self._files.for_training(int(self._first[index % len(self._first)]), rng),
            "image_b": self._files.for_training(int(rng.choice(self._second)), rng),
            "pool_draws": rng.random(2, np.float32),
        }


class TranslationInputs(ImageInputs):
    """The inputs of `predict`, all with the same vectors. In those, NaN is an attribute that nobody has stated."""

    def __init__(
        self, inputs: Sequence[Any], config: ImageTranslationDataConfig, attributes: np.ndarray, target: np.ndarray
    ) -> None:
        super().__init__(inputs, config.decoder())
        self._config = config
        self._vectors = {"attributes": attributes, "target": target}

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {"image": fitted(self.image(index), self._config.size_in_evaluation, self._config), **self._vectors}
