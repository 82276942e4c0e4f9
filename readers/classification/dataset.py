"""Labelled images as samples: `image` [height, width, 3] uint8 and `label`.

`label` is a class's number, or in multi-label data a float32 0 or 1 for each class.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from readers.classification.augment import augment_crop, draw_mix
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


class LabelSets:
    """The classes of each image of multi-label data. Only those that are present take memory."""

    def __init__(self, labels: Sequence[Sequence[int]], num_classes: int) -> None:
        self._num_classes = num_classes
        self._starts = np.cumsum([0, *map(len, labels)])
        self._classes = np.fromiter(chain.from_iterable(labels), np.int32)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return multi_hot(self._classes[self._starts[index] : self._starts[index + 1]], self._num_classes)

    def groups(self) -> list[np.ndarray]:
        """The images of each class, and those of none."""
        counts = np.diff(self._starts)
        images = np.repeat(np.arange(len(self)), counts)
        return [*(images[group] for group in _positions_by_value(self._classes)), np.flatnonzero(counts == 0)]


def multi_hot(classes: Sequence[int] | np.ndarray, num_classes: int) -> np.ndarray:
    vector = np.zeros(num_classes, np.float32)
    vector[np.asarray(classes, np.intp)] = 1
    return vector


def _positions_by_value(values: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values))[:-1])


class LabelledImages(Dataset):
    """With mixup or CutMix, a sample also has `other_label`, and `share`, the part of the image that shows `label`.

    `seals` are JPEG checksums from the scan (`readers.images.partial`). Without them every file is decoded whole.
    `marks` also come from the scan, and reveal a file that was replaced since.
    An index past the end is a repeat of a sample (`readers.classification.sampling`).
    """

    is_uniform = True

    def __init__(
        self,
        root: Path,
        names: Sequence[str],
        labels: Sequence[int] | LabelSets,
        config: ClassificationDataConfig,
        augment: bool,
        seals: Sequence[int] | None = None,
        marks: Sequence[int] | None = None,
    ) -> None:
        self._root = root
        self._full_path = PathResolver(root).full
        self._names = StringTable(names)
        self.labels = labels if isinstance(labels, LabelSets) else np.asarray(labels, np.int64)
        self._seals = np.zeros(len(labels), np.int64) if seals is None else np.asarray(seals, np.int64)
        self._config = config
        self._decoder = config.decoder()
        self._watch = Watch(ImageProbe(self._decoder), marks or [0] * len(labels))
        self._augment = augment

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return str(self._root / self._names[index % len(self)])

    def truth(self, index: int) -> int | np.ndarray:
        return self.labels[index] if isinstance(self.labels, LabelSets) else int(self.labels[index])

    def groups(self) -> list[np.ndarray]:
        """The samples of each class, for balanced sampling."""
        return self.labels.groups() if isinstance(self.labels, LabelSets) else _positions_by_value(self.labels)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        index %= len(self)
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
            return image, index, share  # this sample is fine; the partner is reported when it is loaded itself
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
        elif config.interpolation == "area":  # exactly the pixels that `predict` sees
            choose = partial(transforms.centre_window, size=size, fraction=config.eval_crop)
            image = transforms.resize(self._window(index, choose), *size)
        else:
            image = _centre(self._window(index, _whole), size, config)
        return augment_crop(image, config, rng) if self._augment else image

    def _window(
        self, index: int, choose: Callable[[int, int], Window], least: tuple[int, int] | None = None
    ) -> np.ndarray:
        path = self._full_path(self._names[index])
        sealed = int(self._seals[index])
        if sealed and (pixels := read_window(path, sealed, choose, least)) is not None:
            return pixels  # the file has not changed since the scan
        image = self._decoder.read(self.name(index))
        self._watch.verify(index, path)
        return image[choose(image.shape[0], image.shape[1])]


class ClassificationInputs(ImageInputs):
    def __init__(self, inputs: Sequence[Any], config: ClassificationDataConfig) -> None:
        super().__init__(inputs, config.decoder())
        self._config = config

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {"image": for_evaluation(self.image(index), self._config)}
