"""Labelled images as samples: `image` [height, width, 3] uint8 and `label`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from readers.classification.augment import draw_mix, vary
from readers.classification.settings import ClassificationDataConfig
from readers.dataset import Dataset, Sample
from readers.errors import DataError
from readers.files import PathResolver
from readers.images import transforms
from readers.images.inputs import ImageInputs
from readers.images.partial import Window, read_window
from readers.images.probe import ImageProbe
from readers.scan import Watch
from readers.strings import StringTable


def for_evaluation(image: np.ndarray, config: ClassificationDataConfig) -> np.ndarray:
    return _centre(image, config.size_in_evaluation, config)


def _centre(image: np.ndarray, size: tuple[int, int], config: ClassificationDataConfig) -> np.ndarray:
    if config.interpolation == "area":
        return transforms.centre_crop(image, size, config.eval_crop)
    round_down = config.crop_rounding == "down"
    return transforms.resize_and_crop(image, size, config.eval_crop, config.interpolation, round_down)


def _whole(height: int, width: int) -> Window:
    return slice(0, height), slice(0, width)


class LabelledImages(Dataset):
    """With mixup or CutMix, a sample also has `other_label`, and `share`, the part of the image that shows `label`.

    `seals` are the scan's (`readers.images.partial`); without them every file is decoded whole.
    So are `marks`, without which a replaced file goes unnoticed.
    """

    is_uniform = True

    def __init__(
        self,
        root: Path,
        names: Sequence[str],
        labels: Sequence[int],
        config: ClassificationDataConfig,
        augment: bool,
        seals: Sequence[int] | None = None,
        marks: Sequence[int] | None = None,
    ) -> None:
        self._root = root
        self._full_path = PathResolver(root).full
        self._names = StringTable(names)
        self.labels = np.asarray(labels, np.int64)
        self._seals = np.zeros(len(labels), np.int64) if seals is None else np.asarray(seals, np.int64)
        self._config = config
        self._decoder = config.decoder()
        self._watch = Watch(ImageProbe(self._decoder), marks or [0] * len(labels))
        self._augment = augment

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return str(self._root / self._names[index])

    def truth(self, index: int) -> int:
        return int(self.labels[index])

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        sample = {"image": self._image(index, rng), "label": self.labels[index]}
        if self._augment and self._config.augment.mixes:
            image, other, share = self._mix(sample["image"], index, rng)
            sample.update(image=image, other_label=self.labels[other], share=np.float32(share))
        return sample

    def _mix(self, image: np.ndarray, index: int, rng: np.random.Generator) -> tuple[np.ndarray, int, float]:
        """The mixed image, its partner's index, and its own share."""
        augment = self._config.augment
        if augment.mix_chance < 1 and rng.random() >= augment.mix_chance:
            return image, index, 1.0
        # A partner from the batch would make the result depend on micro-batches and ranks.
        other = int(rng.integers(len(self)))
        is_cutmix, share = draw_mix(augment, rng)
        try:
            partner = self._image(other, rng)
        except DataError:
            if self._config.strict:
                raise
            return image, index, share  # this sample is sound, and the partner is reported in its own turn
        if is_cutmix:
            image, share = transforms.cutmix(image, partner, share, rng)
            return image, other, share
        return transforms.blend(image, partner, share), other, share

    def _image(self, index: int, rng: np.random.Generator) -> np.ndarray:
        config = self._config
        augment = config.augment
        size = config.size if self._augment else config.size_in_evaluation
        if self._augment and augment.crop_area is not None:
            aspect = (augment.crop_aspect[0] * size[1] / size[0], augment.crop_aspect[1] * size[1] / size[0])
            choose = partial(transforms.random_window, area=augment.crop_area, aspect=aspect, rng=rng)
            image = transforms.blur_and_resize(self._window(index, choose, least=size), *size)
        elif config.interpolation == "area":  # to the bit what `predict` sees
            choose = partial(transforms.centre_window, size=size, fraction=config.eval_crop)
            image = transforms.resize(self._window(index, choose), *size)
        else:
            image = _centre(self._window(index, _whole), size, config)
        return vary(image, config, rng) if self._augment else image

    def _window(
        self, index: int, choose: Callable[[int, int], Window], least: tuple[int, int] | None = None
    ) -> np.ndarray:
        path = self._full_path(self._names[index])
        sealed = int(self._seals[index])
        if sealed and (pixels := read_window(path, sealed, choose, least)) is not None:
            return pixels  # its checksum is still the scan's
        image = self._decoder.read(self.name(index))
        self._watch.verify(index, path)
        return image[choose(image.shape[0], image.shape[1])]


class ClassificationInputs(ImageInputs):
    def __init__(self, inputs: Sequence[Any], config: ClassificationDataConfig) -> None:
        super().__init__(inputs, config.decoder())
        self._config = config

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {"image": for_evaluation(self.image(index), self._config)}
