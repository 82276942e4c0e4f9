"""From a path to checked splits: list, scan, hold out, and match the classes by name."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from readers.classification.dataset import LabelledImages
from readers.classification.layout import find_layout
from readers.classification.listing import EXPECTED, LabelListing
from readers.classification.settings import ClassificationDataConfig
from readers.dataset import ClassDescription, Data, Split
from readers.errors import DataError, some
from readers.files import PathResolver
from readers.findings import Findings, with_detail
from readers.images.probe import ImageProbe
from readers.scan import Progress, scan
from readers.splits import count_by_class, fingerprint, hold_out, repeats_cut, source_of, warn_of_overlap


class Classes(ClassDescription):
    """What a classifier remembers of its data."""


class _LabelledImage(NamedTuple):
    name: str
    label: str
    digest: str
    seal: int
    mark: int


@dataclass(frozen=True)
class _CheckedImages:
    listing: LabelListing
    images: list[_LabelledImage]
    findings: Findings


def read_training_data(path: Path, config: ClassificationDataConfig, progress: Progress | None = None) -> Data[Classes]:
    """The splits `train` (augmented) and `val`."""
    layout = find_layout(path.absolute(), config)
    if "train" not in layout.sources:
        raise DataError(f"{path}: has {some(layout.sources)} but no training split; {EXPECTED}.")
    detected = [layout.describe()]
    listings = layout.read([split for split in ("train", "val") if split in layout.sources], config, detected)
    classes = listings[0].classes
    _check_training_classes(listings, layout.is_lists)
    train = _check_images(listings[0], config, progress)
    held_out_from = None
    if len(listings) == 2:
        val = _check_images(listings[1], config, progress)
    else:
        held_out_from = _fingerprint(train.images)
        train, val = _hold_out(train, config)
        detected.append(
            f"There is no validation split, so {config.val_fraction:.0%} of each class is held out "
            "(data.val_fraction, data.split_seed)."
        )
        if layout.unused:
            detected.append(f"Folders that are not used: {some(layout.unused)}; to validate on one, rename it to val.")
    _warn_of_lookalikes(classes, train.findings)
    warn_of_overlap((i.digest for i in train.images), ((i.digest, i.name) for i in val.images), val.findings)
    splits = {"train": _split(train, classes, config, True), "val": _split(val, classes, config, False)}
    return Data(Classes(classes=tuple(classes), held_out_from=held_out_from), splits, detected)


def read_split(
    path: Path, split: str, known: Classes, config: ClassificationDataConfig, progress: Progress | None = None
) -> Data[Classes]:
    """One split, unaugmented and labelled with a trained model's classes."""
    layout = find_layout(path.absolute(), config)
    detected = [layout.describe()]
    source = source_of(path, split, layout.sources, layout.is_unsplit)
    (listing,) = layout.read([source], config, detected, known.classes)
    _refuse_unknown_classes(listing, known.classes, "the model was not trained on")
    checked = _check_images(listing, config, progress)
    is_whole = source == "train" and "val" not in layout.sources
    if is_whole and repeats_cut(path, split, _fingerprint(checked.images) == known.held_out_from, detected):
        checked = _hold_out(checked, config)[split == "val"]
    return Data(known, {split: _split(checked, known.classes, config, False)}, detected)


def _refuse_unknown_classes(listing: LabelListing, classes: Iterable[str], reason: str) -> None:
    if unknown := sorted(listing.listed_classes.difference(classes)):
        raise DataError(
            f"{listing.source}: has classes that {reason}: {some(map(repr, unknown))}; rename or remove them. "
            f"Every split needs the classes of training, as in DIR/train/<class> and DIR/val/<class>."
        )


def _check_training_classes(listings: Sequence[LabelListing], is_lists: bool) -> None:
    train = listings[0]
    for name in train.classes:
        if name not in train.listed_classes and not is_lists:
            raise DataError(f"{train.source / name}: this class folder is empty; add images or remove it ({EXPECTED}).")
    for other in listings[1:]:
        _refuse_unknown_classes(other, train.listed_classes, "training lacks")
    if len(train.listed_classes) < 2:
        raise DataError(
            f"{train.source}: {some(train.listed_classes)!r} is the only class, and two are needed; {EXPECTED}."
        )


def _warn_of_lookalikes(classes: Iterable[str], findings: Findings) -> None:
    first: dict[str, str] = {}
    for name in classes:
        key = re.sub(r"[\s_.,;'\"-]+", " ", name.casefold()).strip()
        if (other := first.setdefault(key, name)) != name:
            findings.warn("separate classes that differ only in case or punctuation", f"{other!r} and {name!r}")


def _check_images(listing: LabelListing, config: ClassificationDataConfig, progress: Progress | None) -> _CheckedImages:
    full_path, findings, images = PathResolver(listing.root).full, listing.findings, []
    results = scan([(full_path(name),) for name in listing.names], ImageProbe(config.decoder()), config, progress)
    for name, label, result in zip(listing.names, listing.labels, results, strict=True):
        if cause := result.get("skip"):
            is_sample = cause != "not an image"
            findings.skip(
                cause, with_detail(name, result["detail"]), sample=is_sample, truth=label if is_sample else None
            )
            continue
        for repair in result["repairs"]:
            findings.repair(repair, name)
        images.append(_LabelledImage(name, label, result["digest"], result["seal"], result["mark"]))
    findings.enforce(str(listing.source), len(images), config)
    if lost := sorted(listing.listed_classes - {image.label for image in images}):
        raise DataError(
            f"{listing.source}: no usable image is left of class {some(map(repr, lost))} "
            f"({'; '.join(findings.lines())}); repair the files or remove the class."
        )
    return _CheckedImages(listing, images, findings)


def _hold_out(whole: _CheckedImages, config: ClassificationDataConfig) -> tuple[_CheckedImages, _CheckedImages]:
    """A stratified cut by a seeded hash of the names, so it is the same on every machine.

    A path that is listed twice stays on one side. Every class keeps an image for training.
    """
    by_class: dict[str, set[str]] = {}
    for image in whole.images:
        by_class.setdefault(image.label, set()).add(image.name)
    held_out: set[str] = set()
    for names in by_class.values():
        held_out.update(hold_out(names, config.val_fraction, config.split_seed))
    if not held_out:
        raise DataError(f"{whole.listing.source}: no class has two images, so none can be held out; add images.")
    train = [image for image in whole.images if image.name not in held_out]
    val = [image for image in whole.images if image.name in held_out]
    return replace(whole, images=train), _CheckedImages(whole.listing, val, Findings())


def _fingerprint(images: Sequence[_LabelledImage]) -> str:
    return fingerprint(f"{image.digest} {image.label}" for image in images)


def _split(checked: _CheckedImages, classes: Sequence[str], config: ClassificationDataConfig, training: bool) -> Split:
    index_of = {name: index for index, name in enumerate(classes)}
    names = [image.name for image in checked.images]
    labels = [index_of[image.label] for image in checked.images]
    seals = [image.seal for image in checked.images]
    marks = [image.mark for image in checked.images]
    dataset = LabelledImages(checked.listing.root, names, labels, config, training, seals, marks)
    checked.findings.missed = [index_of[label] for label in checked.findings.missed]
    details = {"class_counts": count_by_class(classes, Counter(labels), "images", training, checked.findings)}
    return Split(dataset, _fingerprint(checked.images), checked.findings, details)
