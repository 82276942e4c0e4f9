"""A folder of predicted masks, paired with a split's images by name and read as class numbers."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from readers.errors import DataError, some
from readers.files import contents, walk
from readers.findings import Findings
from readers.images.decode import has_image_suffix
from readers.reading import Reading
from readers.segmentation.dataset import MaskedImages
from readers.segmentation.masks import MaskDecoder, count_values
from readers.segmentation.settings import SegmentationDataConfig
from readers.segmentation.values import IGNORED, ValueMap
from readers.side_files import peek
from readers.text.split_files import SampleNames

PREDICTED_MARK = "paddle-zoo predict"  # in the masks that we write, whose values are class numbers

_ENDING = re.compile(r"(?i)[-_.](?:mask|pred(?:iction|icted)?|seg|result)$")
_PICTURE = re.compile(r"(?:^|/)(?:[0-9]{5,}-[^/]*\.(?:mask|overlay)\.png$|added_prediction/)")  # ours, PaddleSeg's


def list_predictions(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise DataError(
            f"{folder}: is not a folder; give a folder with a predicted mask for each image, named like the image."
        )
    if not (names := [name for name in walk(folder) if has_image_suffix(name) and not _PICTURE.search(name)]):
        raise DataError(f"{folder}: holds {contents(folder)}, but no masks; give what `predict --out` writes.")
    return names


def pair_predictions(names: Sequence[str], pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """The prediction of each image that has one. It is named as the image or as its mask, perhaps with an ending."""
    image_of = {name: image for image, mask in pairs for name in (image, mask)}
    finders = [SampleNames([pair[side] for pair in pairs]) for side in (0, 1)]
    found: dict[str, str] = {}
    for shorten in (str, lambda stem: _ENDING.sub("", stem)):
        claimed: dict[str, str] = {}
        for name in names:
            parts = shorten(posixpath.splitext(name)[0]).split("/")
            tails = ["/".join(parts[at:]) + ".png" for at in range(len(parts))]
            match = next(filter(None, (finder.find(tails) for finder in finders)), None)
            if match is None or (image := image_of[match]) in found:
                continue
            if claimed.setdefault(image, name) != name:
                raise DataError(f"{claimed[image]} and {name} could each be the prediction for {image}; keep one.")
        found |= claimed
    return found


class Predictions:
    """The predicted masks of one split. Masks for other images are reported in `findings`."""

    def __init__(
        self,
        folder: Path,
        names: Sequence[str],
        dataset: MaskedImages,
        findings: Findings,
        reading: Reading[SegmentationDataConfig],
    ) -> None:
        self._folder = folder
        self._dataset = dataset
        self._findings = findings
        self._config = reading.config
        self._names = pair_predictions(names, dataset.pairs())
        if not self._names:
            raise DataError(
                f"{folder}: its masks, such as {some(names, 2)}, match the name of none of the split's images, such "
                f"as {some((image for image, _ in dataset.pairs()), 2)}; check --split, or rename them."
            )
        paired = set(self._names.values())
        for name in names:
            if name not in paired:
                findings.warn("prediction for an image that is skipped or not in this split", name)
        self._are_ours = all(PREDICTED_MARK.encode() in peek(folder / name, 2048) for name in paired)
        self._decoder = MaskDecoder(self._config.max_pixels) if self._are_ours else dataset.decoder
        self._values = self._value_map(reading)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each image's predicted and true classes. The prediction is `IGNORED` where there is none."""
        for index, (image, _) in enumerate(self._dataset.pairs()):
            true = self._dataset.mask(index)
            if image in self._names:
                yield self._read(self._names[image], true.shape), true
            else:
                self._findings.warn("image without a prediction, whose pixels count as missed", image)
                yield np.full_like(true, IGNORED), true

    def _read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        path = str(self._folder / name)
        mask = self._decoder.decode(path)
        if mask.values.shape != shape:
            raise DataError(
                f"{path}: is {mask.values.shape[1]}x{mask.values.shape[0]}, but its image is {shape[1]}x{shape[0]}; "
                "write each mask at the size of its upright image."
            )
        count = self._dataset.num_classes
        if stray := _stray(count_values(mask.values), self._values, count):
            raise DataError(
                f"{path}: holds {some(stray)}, but the classes are 0 to {count - 1}; save a class number for each "
                "pixel, as PNG and without smoothing."
            )
        if mask.is_lossy:
            self._findings.warn("JPEG prediction, whose edges are unreliable", name)
        return self._values.apply(mask.values, count, path)

    def _value_map(self, reading: Reading[SegmentationDataConfig]) -> ValueMap:
        """Where the true masks are renumbered, a prediction may hold class numbers or such values as theirs."""
        count = self._dataset.num_classes
        void = self._config.ignore_index
        is_renumbered = self._dataset.values.renumbers
        plain = {"value_map": None, "label_offset": 0, "ignore_index": None if void in range(count) else void}
        ways = {"classes": ValueMap(self._config.model_copy(update=plain)), "stored": self._dataset.values}
        if self._config.results_values != "auto":
            return ways[self._config.results_values]
        if self._are_ours or not is_renumbered:
            return ways["classes"]
        masks = (self._decoder.decode(str(self._folder / name)) for name in self._names.values())
        held = {value for mask in masks for value in count_values(mask.values)}
        fitting = [way for way, values in ways.items() if not _stray(held, values, count)] or ["classes"]
        if len(fitting) > 1 and any(
            ways["classes"].class_of(value) != ways["stored"].class_of(value) for value in held
        ):
            raise DataError(
                f"{self._folder}: the values {some(sorted(held))} could be class numbers from 0, or raw values like "
                "those in the ground-truth masks; set data.results_values=classes for the first, or "
                "data.results_values=stored."
            )
        meaning = "class numbers from 0" if fitting[0] == "classes" else "raw values, like the ground-truth masks"
        reading.note(f"The predictions are read as {meaning} (data.results_values).")
        return ways[fitting[0]]


def _stray(held: Collection[int], values: ValueMap, count: int) -> list[int]:
    return [value for value in held if (index := values.class_of(value)) is not None and not 0 <= index < count]
