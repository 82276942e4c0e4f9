"""From a path to checked splits: list, scan, hold out, and give each image its vector of attributes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from readers.account import split_result, training_result
from readers.classification.listing import LabelListing
from readers.classification.read import LabelledImage, check_images, refuse_unknown_classes
from readers.dataset import Data, Dataset, Split
from readers.errors import DataError, some
from readers.image_translation.dataset import HeldOutEdits, ImageFiles, ImagePairs, RandomEdits
from readers.image_translation.description import Attributes, positions_of
from readers.image_translation.layout import EXPECTED, Layout, celeba_partition, find_layout
from readers.image_translation.listing import list_split, list_training
from readers.image_translation.settings import ImageTranslationDataConfig
from readers.images.splits import CheckedSplit, part_to_score, training_splits
from readers.reading import Reading
from readers.scan import Progress
from readers.splits import count_by_class, source_of, split_of_name, validation_source

_Reading = Reading[ImageTranslationDataConfig]
_OWN_SPLIT = "list each split's images in files for data.split_files"


@dataclass(frozen=True)
class _Checked(CheckedSplit[LabelledImage]):
    partition: Mapping[str, str] = field(default_factory=dict)

    def subsets(self) -> Mapping[str, str]:
        return self.partition


def read_training_data(
    path: Path,
    config: ImageTranslationDataConfig,
    progress: Progress | None = None,
    in_pairs: bool = False,
    edited: Sequence[str] | None = None,
) -> Data[Attributes]:
    """The splits `train` and, unless `validate_on` is `none`, `val`.

    With `in_pairs`, a training sample is an image of each of two domains. `edited` are the attributes that validation
    changes, by default all.
    """
    reading = Reading(config, progress, path=path)
    layout = find_layout(path.absolute(), in_pairs, reading)
    if "train" not in layout.sources:
        raise DataError(f"{path}: has {some(layout.sources)} but no training split; {EXPECTED}.")
    reading.note(layout.describe())
    listing, attributes = list_training(layout, in_pairs, reading)
    reading.note(f"The {'domains' if attributes.are_domains else 'attributes'} are {some(attributes.classes, 40)}.")
    checked = [_check(listing, layout, attributes, reading)]
    if scored := validation_source(config, layout.sources):
        checked.append(_check(list_split(layout, scored, attributes, reading), layout, attributes, reading))

    def images(split: str, own: _Reading) -> tuple[Path, Sequence[str]]:
        other = list_split(layout, split, attributes, own)
        return other.root, other.names

    parts, held_out_from = training_splits(checked, layout.sources, images, reading)
    if held_out_from and not parts["val"].images:
        raise DataError(
            f"{listing.source}: has too few images to take a validation split from; add some, or set "
            "data.validate_on=none."
        )
    if held_out_from:
        reading.note(
            f"There is no validation split, so {config.val_fraction:.0%} of the images are held out for validation "
            "(data.val_fraction, data.split_seed)."
        )
    splits = {"train": _training_split(parts["train"], attributes, config, in_pairs)}
    if "val" in parts:
        splits["val"] = _evaluated_split(parts["val"], attributes, config, edited)
    description = attributes.model_copy(update={"held_out_from": held_out_from})
    return training_result(description, splits, reading, _OWN_SPLIT if held_out_from else None)


def read_split(
    path: Path,
    split: str,
    known: Attributes,
    config: ImageTranslationDataConfig,
    progress: Progress | None = None,
    edited: Sequence[str] | None = None,
) -> Data[Attributes]:
    """One split for evaluation, with a trained model's attributes."""
    reading = Reading(config, progress, path=path)
    layout = find_layout(path.absolute(), not known.columns, reading)
    reading.note(layout.describe())
    source = source_of(path, split, layout.sources)
    checked = _check(list_split(layout, source, known, reading), layout, known, reading)
    if source == "train" and "val" not in layout.sources:
        is_named = len(layout.sources) > 1 or split_of_name(checked.source.name) == "train"
        checked = part_to_score(checked, split, layout.sources if is_named else (), known.held_out_from, reading)
    return split_result(known, {split: _evaluated_split(checked, known, config, edited)}, reading)


def _check(listing: LabelListing, layout: Layout, attributes: Attributes, reading: _Reading) -> _Checked:
    refuse_unknown_classes(listing, attributes.classes, "training lacks", "")
    checked = check_images(listing, attributes.classes, reading)
    partition = celeba_partition(listing.source, layout.root, reading) if layout.kind == "table" else None
    source, stated = partition if partition and "val" not in layout.sources else (checked.source, {})
    by_name = {one.name: stated[base] for one in checked.images if (base := one.name.rpartition("/")[2]) in stated}
    return _Checked(source, checked.root, checked.images, checked.findings, by_name)


def _files(checked: _Checked, attributes: Attributes, config: ImageTranslationDataConfig) -> ImageFiles:
    position = {name: index for index, name in enumerate(attributes.classes)}
    vectors = np.zeros((len(checked.images), len(position)), bool)
    for vector, image in zip(vectors, checked.images, strict=True):
        vector[[position[label] for label in image.labels]] = True
    names = [image.name for image in checked.images]
    return ImageFiles(checked.root, names, [image.mark for image in checked.images], vectors, config)


def _split(dataset: Dataset, checked: _Checked, attributes: Attributes, training: bool) -> Split:
    named = Counter(label for image in checked.images for label in image.labels)
    by_position = dict(enumerate(named[name] for name in attributes.classes))
    counts = count_by_class(attributes.classes, by_position, "images", training, checked.findings)
    details = {"images": len(checked.images), "class_counts": counts}
    return Split(dataset, checked.fingerprint(), checked.findings, details, checked.keys)


def _training_split(
    checked: _Checked, attributes: Attributes, config: ImageTranslationDataConfig, in_pairs: bool
) -> Split:
    files = _files(checked, attributes, config)
    for name, column in zip(attributes.classes, files.attributes.T, strict=True):
        if attributes.are_domains and not column.any():
            raise DataError(f"{checked.source}: the domain {name} has no training image; add some.")
        if column.all() and not attributes.are_domains:
            checked.findings.warn("attribute that every image has is never removed", name)
    return _split(ImagePairs(files) if in_pairs else RandomEdits(files), checked, attributes, training=True)


def _evaluated_split(
    checked: _Checked, attributes: Attributes, config: ImageTranslationDataConfig, edited: Sequence[str] | None
) -> Split:
    """Images with rare attributes come first, so that the report's evenly spaced examples include some."""
    sizes = Counter(image.stratum for image in checked.images)
    checked = replace(checked, images=sorted(checked.images, key=lambda image: sizes[image.stratum]))
    chosen = positions_of(edited or attributes.classes, attributes.classes, "eval.attributes", "the model")
    dataset = HeldOutEdits(_files(checked, attributes, config), attributes, chosen)
    return _split(dataset, checked, attributes, training=False)
