"""Images and their objects as samples and batches.

Every sample has `image` [height, width, 3] uint8, scaled and padded, and its `size` before the padding. For training
it has `objects` and the model's targets; otherwise its `file_size`, and `truth` and `category_ids` if labelled.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.detection import boxes as geometry
from readers.detection.hook import hooked
from readers.detection.masks import column_runs
from readers.detection.sampling import Objects
from readers.detection.settings import DetectionDataConfig
from readers.detection.truth import Id, Truth, TruthStore
from readers.errors import DataError
from readers.hook import CallsHook
from readers.images.decode import orient
from readers.images.inputs import ImageInputs
from readers.images.probe import ImageProbe
from readers.images.transforms import jitter_colour, mirror, resize
from readers.order import Stream, generator
from readers.scan import Watch
from readers.strings import StringTable

MIN_SIDE = 0.25  # in the network's pixels. A thinner object is ignored in training, like a crowd.
PAD_TO = 32  # images are padded to a multiple of this, a backbone's largest stride

# A model's training targets for one image: (objects, height, width before padding, rng) -> arrays of fixed shapes.
# The workers call it, so it must be picklable.
Targets = Callable[[Objects, int, int, np.random.Generator], dict[str, np.ndarray]]


class StoredImage(NamedTuple):
    """A checked image."""

    name: str
    orientation: int  # the EXIF turn that gives the image on which the objects were drawn
    is_tall: bool
    record: bytes  # its packed `Truth`
    mark: int = 0  # from the scan, for `Watch` to notice a changed file


def padded(side: int) -> int:
    return -(-side // PAD_TO) * PAD_TO


def _pad(image: np.ndarray, height: int, width: int, config: DetectionDataConfig) -> np.ndarray:
    if image.shape[:2] == (height, width):
        return image
    canvas = np.empty((height, width, 3), np.uint8)
    canvas[:] = np.tile(config.mean_colour, (width, 1))
    canvas[: image.shape[0], : image.shape[1]] = image
    return canvas


def _framed(image: np.ndarray, config: DetectionDataConfig) -> Sample:
    height, width = image.shape[:2]
    return {"image": _pad(image, padded(height), padded(width), config), "size": np.array([height, width], np.float32)}


def plain_sample(image: np.ndarray, config: DetectionDataConfig) -> Sample:
    scaled = resize(image, *config.scaled(*image.shape[:2]))
    return {**_framed(scaled, config), "file_size": np.array(image.shape[:2])}


def objects_of(truth: Truth, height: int, width: int, is_mirrored: bool = False, seed: int = 0) -> Objects:
    """The training objects of an image that is scaled to this size."""
    file_height, file_width = truth.size
    scale = (width / file_width, height / file_height)
    boxes = geometry.clip(truth.boxes * np.tile(scale, 2), height, width)
    is_learned = ~truth.is_crowd & (geometry.sides(boxes) >= MIN_SIDE).all(axis=1)
    runs = [column_runs(truth.masks[index], *truth.size) for index in np.flatnonzero(is_learned) if truth.masks]
    if is_mirrored:
        boxes = geometry.mirror(boxes, width)
        runs = [(own[::-1] * [-1, 1, 1] + [file_width - 1, 0, 0]).astype(np.int32) for own in runs]
    return Objects(boxes[is_learned], truth.labels[is_learned], boxes[~is_learned], runs, truth.size, scale, seed)


def training_sample(
    image: np.ndarray, truth: Truth, targets: Targets | None, config: DetectionDataConfig, rng: np.random.Generator
) -> Sample:
    augment = config.augment
    height, width = config.scaled(*truth.size, rng.choice(augment.scales))
    image = jitter_colour(resize(image, height, width), augment.color_jitter, augment.hue, rng, augment.color_chance)
    is_mirrored = augment.flip and rng.random() < 0.5
    if is_mirrored:
        image = mirror(image)
    objects = objects_of(truth, height, width, is_mirrored, seed=int(rng.integers(2**63)))
    sample = {**_framed(image, config), "objects": objects}
    if targets is not None:
        sample.update(targets(objects, height, width, rng))
    return sample


def collate(samples: Sequence[Sample], config: DetectionDataConfig) -> Batch:
    """Training images are padded to the largest. Others stay apart, so that no result depends on its batch."""
    columns: dict[str, list[Any]] = {key: [sample[key] for sample in samples] for key in samples[0]}
    is_training = "objects" in columns
    if is_training:
        height, width, _ = np.max([image.shape for image in columns["image"]], axis=0)
        columns["image"] = [_pad(image, height, width, config) for image in columns["image"]]
    return {
        key: np.stack(values)
        if isinstance(values[0], np.ndarray) and (is_training or key != "image")
        else np.fromiter(values, object)
        for key, values in columns.items()
    }


class AnnotatedImages(CallsHook, Dataset):
    """With `training`, samples are augmented and get their `targets`. `category_ids` is the file's id of each class.

    The hook gets the original image and objects, before the built-in augmentation and the targets.
    """

    def __init__(
        self,
        root: Path,
        entries: Sequence[StoredImage],
        category_ids: tuple[Id | None, ...],
        config: DetectionDataConfig,
        training: bool = False,
        targets: Targets | None = None,
        has_masks: bool = False,
    ) -> None:
        self._root = root
        self._config = config
        self._training = training
        self._targets = targets
        self._has_masks = has_masks
        self._names = StringTable(entry.name for entry in entries)
        self._orientations = bytes(entry.orientation for entry in entries)
        self.truths = TruthStore([entry.record for entry in entries])
        self.is_tall = np.array([entry.is_tall for entry in entries], bool)
        self.category_ids = category_ids
        self._watch = Watch(ImageProbe(config.decoder()), [entry.mark for entry in entries])

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        return str(self._root / self._names[index])

    def truth(self, index: int) -> Truth:
        return self.truths[index]

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        image = orient(self._config.decoder().decode(self.name(index)).pixels, self._orientations[index])
        truth = self.truths[index]
        if image.shape[:2] != truth.size:
            raise DataError(f"{self.name(index)}: changed size after the data was checked; restore the file.")
        self._watch.verify(index, self.name(index))
        if self._hook is not None:
            num_classes = len(self.category_ids)
            image, truth = hooked(self._hook, image, truth, self._has_masks, num_classes, rng, self.name(index))
        if self._training:
            return training_sample(image, truth, self._targets, self._config, rng)
        return {**plain_sample(image, self._config), "truth": truth, "category_ids": self.category_ids}

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return collate(samples, self._config)


class DetectionInputs(ImageInputs):
    def __init__(self, inputs: Sequence[Any], config: DetectionDataConfig) -> None:
        super().__init__(inputs, config.decoder())
        self._config = config

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return plain_sample(self.image(index), self._config)

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return collate(samples, self._config)


class ByAspect:
    """Aspect ratio grouping: a batch has only wide or only tall images, in a new order every epoch.

    Each of the two groups may end in a short batch, which `drop_last` leaves out.
    """

    def __init__(self, is_tall: np.ndarray, batch_size: int, seed: int, drop_last: bool = False) -> None:
        self._is_tall = is_tall
        self._batch_size = batch_size
        self._seed = seed
        self._drop_last = drop_last
        self._cached = (0, self._batches(0))

    def __len__(self) -> int:
        return len(self._cached[1])

    def indices(self, epoch: int, step: int) -> np.ndarray:
        if self._cached[0] != epoch:
            self._cached = (epoch, self._batches(epoch))
        return self._cached[1][step]

    def _batches(self, epoch: int) -> list[np.ndarray]:
        rng = generator(Stream.ORDER, self._seed, epoch)
        size = self._batch_size
        batches = []
        for is_member in (~self._is_tall, self._is_tall):
            group = rng.permutation(np.flatnonzero(is_member))
            end = len(group) - (len(group) % size if self._drop_last and len(group) > size else 0)
            batches += [group[start : start + size] for start in range(0, end, size)]
        return [batches[index] for index in rng.permutation(len(batches))]
