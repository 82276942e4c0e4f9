"""Labelled images as samples: `image` [height, width, 3] uint8 and `label`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.classification.settings import ClassificationDataConfig
from readers.dataset import Dataset, Sample
from readers.images import transforms
from readers.images.inputs import ImageInputs
from readers.strings import StringTable


def for_evaluation(image: np.ndarray, config: ClassificationDataConfig) -> np.ndarray:
    return transforms.centre_crop(image, config.size, config.eval_crop)


def for_training(image: np.ndarray, config: ClassificationDataConfig, rng: np.random.Generator) -> np.ndarray:
    augment, (height, width) = config.augment, config.size
    if augment.crop_area is None:
        image = for_evaluation(image, config)
    else:
        aspect = (augment.crop_aspect[0] * width / height, augment.crop_aspect[1] * width / height)
        window = transforms.random_window(image.shape[0], image.shape[1], augment.crop_area, aspect, rng)
        image = transforms.resize(image[window], height, width)
    if augment.flip and rng.random() < 0.5:
        image = np.ascontiguousarray(image[:, ::-1])
    if augment.rotation:
        image = transforms.rotate(image, rng.uniform(-augment.rotation, augment.rotation))
    return transforms.jitter_colour(image, augment.color_jitter, augment.hue, rng)


class LabelledImages(Dataset):
    """With mixup, a sample also has `other_label`, and `share`, the part of the image that shows `label`."""

    def __init__(
        self, root: Path, names: Sequence[str], labels: Sequence[int], config: ClassificationDataConfig, augment: bool
    ) -> None:
        self._root = root
        self._names = StringTable(names)
        self.labels = np.asarray(labels, np.int64)
        self._config = config
        self._decoder = config.decoder()
        self._augment = augment

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return str(self._root / self._names[index])

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        sample = {"image": self._image(index, rng), "label": self.labels[index]}
        if self._augment and (alpha := self._config.augment.mixup):
            # A partner from the batch would make the result depend on micro-batches and ranks.
            other, share = int(rng.integers(len(self))), rng.beta(alpha, alpha)
            sample["image"] = transforms.blend(sample["image"], self._image(other, rng), share)
            sample.update(other_label=self.labels[other], share=np.float32(share))
        return sample

    def _image(self, index: int, rng: np.random.Generator) -> np.ndarray:
        image = self._decoder.read(self.name(index))
        return for_training(image, self._config, rng) if self._augment else for_evaluation(image, self._config)


class UnlabelledImages(ImageInputs):
    def __init__(self, inputs: Sequence[Any], config: ClassificationDataConfig) -> None:
        super().__init__(inputs, config.decoder())
        self._config = config

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {"image": for_evaluation(self.image(index), self._config)}
