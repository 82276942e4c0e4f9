"""Images and masks as samples: `image` [height, width, 3] uint8 and `mask` [height, width] int16."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from readers.dataset import Batch, Dataset, Sample
from readers.errors import DataError
from readers.hook import CallsHook
from readers.images.decode import orient
from readers.images.inputs import ImageInputs
from readers.scan import Watch
from readers.segmentation.augment import augment
from readers.segmentation.masks import MaskDecoder, PairProbe
from readers.segmentation.settings import SegmentationDataConfig
from readers.segmentation.values import IGNORED, ValueMap
from readers.strings import StringTable


def _collate(samples: Sequence[Sample]) -> Batch:
    """Images of different sizes go into arrays of objects, unpadded."""
    if len(samples) == 1:
        return {key: value[None] for key, value in samples[0].items()}
    if len({sample["image"].shape for sample in samples}) == 1:
        return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}
    return {key: np.fromiter((sample[key] for sample in samples), object) for key in samples[0]}


class MaskedImages(CallsHook, Dataset):
    """Random crops for training; otherwise whole upright images, with their masks at full size.

    A pair is the image's path, the mask's path, and the EXIF orientation that turns the mask upright.
    `marks` come from the scan, and `truths` are each mask's pixel counts by class.
    """

    def __init__(
        self,
        root: Path,
        pairs: Sequence[tuple[str, str, int]],
        decoder: MaskDecoder,
        values: ValueMap,
        num_classes: int,
        config: SegmentationDataConfig,
        training: bool,
        marks: Sequence[int] = (),
        truths: Sequence[dict[int, int]] = (),
    ) -> None:
        self._root = root
        self._images = StringTable(image for image, _, _ in pairs)
        self._masks = StringTable(mask for _, mask, _ in pairs)
        self._turns = bytes(turn for _, _, turn in pairs)
        self.decoder = decoder
        self.values = values
        self.num_classes = num_classes
        self._config = config
        self._training = training
        self._watch = Watch(PairProbe.of(config, decoder), marks or [0] * len(pairs))
        self._truths = truths

    def __len__(self) -> int:
        return len(self._images)

    def name(self, index: int) -> str:
        return str(self._root / self._images[index])

    def truth(self, index: int) -> dict[int, int] | None:
        return self._truths[index] if self._truths else None

    def pairs(self) -> list[tuple[str, str]]:
        """Each image and its mask, by their paths from the data's folder."""
        return [(self._images[index], self._masks[index]) for index in range(len(self))]

    def mask(self, index: int) -> np.ndarray:
        """Upright, as class numbers."""
        path = str(self._root / self._masks[index])
        return self.values.apply(orient(self.decoder.decode(path).values, self._turns[index]), self.num_classes, path)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        image = self._config.decoder().read(self.name(index))
        mask_path = str(self._root / self._masks[index])
        mask = self.mask(index)
        if mask.shape != image.shape[:2]:
            raise DataError(
                f"{self.name(index)}: this image or its mask {mask_path} changed size after the check; restore the "
                "file."
            )
        self._watch.verify(index, self.name(index), mask_path)
        if self._training:
            image, mask = augment(image, mask, self._config, rng)
        if self._hook is None:
            return {"image": image, "mask": mask}
        sample = self._hook({"image": image.copy(), "mask": mask.copy()}, rng, self.name(index))
        values = sample["mask"][sample["mask"] != IGNORED]
        if ((values < 0) | (values >= self.num_classes)).any():
            remedy = f"give classes from 0 to {self.num_classes - 1}, and {IGNORED} where pixels are ignored"
            raise self._hook.error(self.name(index), f"a `mask` from {values.min()} to {values.max()}", remedy)
        return sample

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return _collate(samples)


class SegmentationInputs(ImageInputs):
    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {"image": self.image(index)}

    def collate(self, samples: Sequence[Sample]) -> Batch:
        return _collate(samples)
