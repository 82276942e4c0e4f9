"""From a path to checked splits: list, scan, hold out, and match the classes by name."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from readers.classification.dataset import LabelledImages
from readers.classification.layout import EXPECTED, LabelListing, find_layout
from readers.classification.settings import ClassificationDataConfig
from readers.dataset import ClassDescription, Data, Split
from readers.errors import DataError, some
from readers.findings import Findings, with_detail
from readers.images.probe import scan_images
from readers.images.splits import CheckedSplit, part_to_score, train_and_val
from readers.reading import Reading
from readers.scan import Progress
from readers.settings import FromList
from readers.splits import count_by_class, source_of


class Classes(ClassDescription):
    """What a classifier remembers of its data."""

    # A second name for each class, such as ImageNet's WordNet ids, which evaluation data may use instead.
    aliases: Annotated[tuple[str, ...], FromList] = ()


class _LabelledImage(NamedTuple):
    name: str
    label: str
    digest: str
    seal: int
    mark: int

    @property
    def stratum(self) -> str:
        return self.label

    def identity(self) -> str:
        return f"{self.digest} {self.label}"


def read_training_data(path: Path, config: ClassificationDataConfig, progress: Progress | None = None) -> Data[Classes]:
    """The splits `train` (augmented) and `val`."""
    layout = find_layout(path.absolute(), config)
    if "train" not in layout.sources:
        raise DataError(f"{path}: has {some(layout.sources)} but no training split; {EXPECTED}.")
    reading = Reading(config, progress)
    reading.note(layout.describe())
    listings = layout.read([split for split in ("train", "val") if split in layout.sources], reading)
    classes = listings[0].classes
    _check_training_classes(listings, layout.is_lists)
    train, val, held_out_from = train_and_val([_check_images(each, classes, reading) for each in listings], config)
    if not val.images:
        raise DataError(f"{train.source}: no class has two images, so none can be held out; add images.")
    if held_out_from:
        reading.note(
            f"There is no validation split, so {config.val_fraction:.0%} of each class is held out "
            "(data.val_fraction, data.split_seed)."
        )
        if layout.unused:
            reading.note(f"Folders that are not used: {some(layout.unused)}; to validate on one, rename it to val.")
    _warn_of_lookalikes(classes, train.findings)
    splits = {"train": _split(train, classes, config, True), "val": _split(val, classes, config, False)}
    return Data(Classes(classes=tuple(classes), held_out_from=held_out_from), splits, reading.notes)


def read_split(
    path: Path, split: str, known: Classes, config: ClassificationDataConfig, progress: Progress | None = None
) -> Data[Classes]:
    """One split, unaugmented and labelled with a trained model's classes."""
    layout = find_layout(path.absolute(), config)
    reading = Reading(config, progress)
    reading.note(layout.describe())
    source = source_of(path, split, layout.sources, layout.is_unsplit)
    (listing,) = layout.read([source], reading, known.classes)
    _refuse_unknown_classes(listing, known.classes, "the model was not trained on")
    checked = _check_images(listing, known.classes, reading)
    if source == "train" and "val" not in layout.sources:
        checked = part_to_score(checked, path, split, known.held_out_from, reading)
    return Data(known, {split: _split(checked, known.classes, config, False)}, reading.notes)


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


def _check_images(
    listing: LabelListing, classes: Sequence[str], reading: Reading[ClassificationDataConfig]
) -> CheckedSplit[_LabelledImage]:
    findings = listing.findings
    images = []
    missed = list(listing.missed_labels)
    results = scan_images(listing.root, listing.names, reading)
    for name, label, result in zip(listing.names, listing.labels, results, strict=True):
        if cause := result.get("skip"):
            is_sample = cause != "not an image"
            findings.skip(cause, with_detail(name, result["detail"]), sample=is_sample)
            if is_sample:
                missed.append(label)
            continue
        for repair in result["repairs"]:
            findings.repair(repair, name)
        images.append(_LabelledImage(name, label, result["digest"], result["seal"], result["mark"]))
    findings.missed = [classes.index(label) for label in missed]
    findings.enforce(str(listing.source), len(images), reading.config)
    if lost := sorted(listing.listed_classes - {image.label for image in images}):
        raise DataError(
            f"{listing.source}: no usable image is left of class {some(map(repr, lost))} "
            f"({'; '.join(findings.lines())}); repair the files or remove the class."
        )
    return CheckedSplit(listing.source, listing.root, images, findings)


def _split(
    checked: CheckedSplit[_LabelledImage], classes: Sequence[str], config: ClassificationDataConfig, training: bool
) -> Split:
    index_of = {name: index for index, name in enumerate(classes)}
    names = [image.name for image in checked.images]
    labels = [index_of[image.label] for image in checked.images]
    seals = [image.seal for image in checked.images]
    marks = [image.mark for image in checked.images]
    dataset = LabelledImages(checked.root, names, labels, config, training, seals, marks)
    details = {"class_counts": count_by_class(classes, Counter(labels), "images", training, checked.findings)}
    return Split(dataset, checked.fingerprint(), checked.findings, details)
