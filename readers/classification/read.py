"""From a path to checked splits: list, scan, hold out, and match the classes by name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import model_validator

from readers.account import split_result, training_result
from readers.classification.dataset import LabelledImages, LabelSets, multi_hot
from readers.classification.layout import ClassificationLayout, find_layout
from readers.classification.listing import EXPECTED, LabelListing, uses_aliases
from readers.classification.multilabel import Labels
from readers.classification.settings import ClassificationDataConfig
from readers.dataset import ClassDescription, Data, Split
from readers.errors import DataError, some
from readers.findings import with_detail
from readers.formats import unrecognised
from readers.images.list_files import no_training_split
from readers.images.probe import scan_images
from readers.images.settings import ImageDataConfig
from readers.images.splits import CheckedSplit, part_to_score, training_splits
from readers.reading import Reading
from readers.scan import Progress
from readers.settings import FromList
from readers.splits import count_by_class, source_of, validation_source


class Classes(ClassDescription):
    """What a classifier remembers of its data."""

    # A second name for each class, such as ImageNet's WordNet ids, which evaluation data may use instead.
    aliases: Annotated[tuple[str, ...], FromList] = ()
    multi_label: bool = False
    # Of the training split, for `loss.class_weights=auto`.
    class_counts: Annotated[tuple[int, ...], FromList] = ()
    num_images: int = 0

    @model_validator(mode="after")
    def _one_for_each_class(self) -> "Classes":
        if {len(self.aliases), len(self.class_counts)} - {0, len(self.classes)}:
            raise ValueError("expected aliases and counts for every class or for none")
        return self

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), **({"multi_label": True} if self.multi_label else {})}


class LabelledImage(NamedTuple):
    name: str
    labels: Labels
    digest: str
    seal: int
    mark: int
    stratum: str | None = None  # its rarest class

    def identity(self) -> str:
        return f"{self.digest} " + "\t".join(self.labels)


_OWN_SPLIT = "name it in data.val_list, or list each split's images in files for data.split_files"
_AS_FOLDERS = ", as in DIR/train/<class> and DIR/val/<class>"
_MIN_RARE_CLASSES = 20
_FEW_IMAGES = 20  # so few cannot be expected to meet data.val_fraction
_Checked = CheckedSplit[LabelledImage]


def read_training_data(path: Path, config: ClassificationDataConfig, progress: Progress | None = None) -> Data[Classes]:
    """The splits `train` (augmented) and, unless `validate_on` is `none`, `val`."""
    layout = find_layout(path.absolute(), config)
    if "train" not in layout.sources:
        raise no_training_split(path, layout.sources, config, EXPECTED)
    wanted = [split for split in ("train", validation_source(config, layout.sources)) if split]
    reading = Reading(config, progress, path=path)
    listings = layout.read(wanted, reading, None if config.multi_label == "auto" else config.multi_label)
    _check_training_classes(listings, layout.is_lists)
    classes = Classes(classes=tuple(listings[0].classes), multi_label=listings[0].multi_label)
    checked = [check_images(listing, classes.classes, reading) for listing in listings]
    parts, held_out_from = training_splits(checked, layout.sources, partial(layout.images, like=listings[0]), reading)
    if held_out_from:
        _note_validation_split(parts["train"], parts["val"], layout, reading)
    _warn_of_rare_classes(listings[0], reading)
    splits = {name: _split(part, classes.classes, classes, config, name == "train") for name, part in parts.items()}
    learned = {
        "held_out_from": held_out_from,
        "class_counts": tuple(splits["train"].details["class_counts"].values()),
        "num_images": len(parts["train"].images),
    }
    remedy = _OWN_SPLIT if held_out_from else None
    return training_result(classes.model_copy(update=learned), splits, reading, remedy)


def _note_validation_split(
    train: _Checked, val: _Checked, layout: ClassificationLayout, reading: Reading[ClassificationDataConfig]
) -> None:
    if not val.images:
        raise DataError(f"{val.source}: no class has two images, so none can be held out for validation; add images.")
    reading.note(
        f"There is no validation split, so {reading.config.val_fraction:.0%} of each class is held out for validation "
        "(data.val_fraction, data.split_seed)."
    )
    total = len(train.images) + len(val.images)
    if total > _FEW_IMAGES and abs(len(val.images) / total - reading.config.val_fraction) > 0.1:
        reading.note(f"The validation split has {len(val.images):,} of {total:,} images.")
    if layout.unused:
        reading.note(f"Folders that are not used: {some(layout.unused)}; to validate on one, name it in data.val_list.")


def read_split(
    path: Path, split: str, known: Classes, config: ClassificationDataConfig, progress: Progress | None = None
) -> Data[Classes]:
    """One split, unaugmented and labelled with a trained model's classes, which it may call by their aliases."""
    layout = find_layout(path.absolute(), config)
    reading = Reading(config, progress, path=path)
    source = source_of(path, split, layout.sources)
    (listing,) = layout.read([source], reading, known.multi_label, known.classes, known.aliases)
    names = known.aliases if uses_aliases(listing.listed_classes, known.classes, known.aliases) else known.classes
    refuse_unknown_classes(listing, names, "the model was not trained on")
    checked = check_images(listing, names, reading)
    if source == "train" and "val" not in layout.sources:
        checked = part_to_score(
            checked, split, () if layout.is_unsplit else layout.sources, known.held_out_from, reading
        )
    return split_result(known, {split: _split(checked, names, known, config, False)}, reading)


def refuse_unknown_classes(
    listing: LabelListing, classes: Iterable[str], reason: str, example: str = _AS_FOLDERS
) -> None:
    if unknown := sorted(listing.listed_classes.difference(classes)):
        raise DataError(
            f"{listing.source}: has classes that {reason}: {some(map(repr, unknown))}; rename or remove them. Every "
            f"split must use the classes of the training split{example}."
        )


def _check_training_classes(listings: Sequence[LabelListing], is_lists: bool) -> None:
    train = listings[0]
    for name in train.classes:
        if name not in train.listed_classes and not is_lists:
            raise DataError(f"{train.source / name}: this class folder is empty; add images or remove it ({EXPECTED}).")
    for other in listings[1:]:
        refuse_unknown_classes(other, train.listed_classes, "training lacks")
    if len(train.listed_classes) < 2:
        only = f"{train.source}: {some(train.listed_classes)!r} is the only class, and two are needed; {EXPECTED}."
        raise unrecognised(train.source, only)


def _warn_of_rare_classes(train: LabelListing, reading: Reading[ClassificationDataConfig]) -> None:
    counts = Counter(label for labels in train.labels for label in labels)
    single = [label for label, count in counts.items() if count == 1]
    if train.source.is_file() and len(single) >= max(_MIN_RARE_CLASSES, len(train.names) / 2):
        reading.warn(
            f"{len(single):,} of the {len(train.names):,} images of {train.source.name} have a class of their own, "
            f"such as {some(repr(label[:40]) for label in single[:2])}, so the labels look like texts, ids or "
            "measurements; if another column gives the class, name it `label` in the header."
        )


def check_images(
    listing: LabelListing, classes: Sequence[str], reading: Reading[ImageDataConfig]
) -> CheckedSplit[LabelledImage]:
    findings = listing.findings
    images = []
    lost = list(listing.skipped)
    results = scan_images(listing.root, listing.names, reading)
    for name, labels, result in zip(listing.names, listing.labels, results, strict=True):
        if cause := result.get("skip"):
            if cause == "not an image":
                findings.skip(cause, with_detail(name, result["detail"]), sample=False)
            else:
                lost.append((name, cause, with_detail(name, result["detail"]), labels))
            continue
        for repair in result["repairs"]:
            findings.repair(repair, name)
        images.append(LabelledImage(name, labels, result["digest"], result["seal"], result["mark"]))
    for name, cause, example, labels in lost:
        indices = [classes.index(label) for label in labels]
        findings.lose(name, cause, example, multi_hot(indices, len(classes)) if listing.multi_label else indices[0])
    findings.enforce(str(listing.source), len(images), reading.config)
    if gone := sorted(listing.listed_classes - {label for image in images for label in image.labels}):
        raise unrecognised(
            listing.source,
            f"{listing.source}: no usable image is left of class {some(map(repr, gone))} "
            f"({'; '.join(findings.lines())}); repair the files or remove the class.",
        )
    return CheckedSplit(listing.source, listing.root, _with_strata(images), findings)


def _with_strata(images: list[LabelledImage]) -> list[LabelledImage]:
    counts = Counter(label for image in images for label in image.labels)
    for at, image in enumerate(images):
        images[at] = image._replace(stratum=min(image.labels, key=counts.__getitem__, default=None))
    return images


def _split(
    checked: _Checked, spellings: Sequence[str], classes: Classes, config: ClassificationDataConfig, training: bool
) -> Split:
    """`spellings` are what the images' labels call the classes."""
    index_of = {name: index for index, name in enumerate(spellings)}
    names = [image.name for image in checked.images]
    indices = [index_of[label] for image in checked.images for label in image.labels]
    details: dict[str, Any] = {
        "class_counts": count_by_class(classes.classes, Counter(indices), "images", training, checked.findings)
    }
    labels: list[int] | LabelSets = indices
    if classes.multi_label:
        labels = LabelSets([[index_of[label] for label in image.labels] for image in checked.images], len(spellings))
        details["without_labels"] = sum(not image.labels for image in checked.images)
    seals = [image.seal for image in checked.images]
    marks = [image.mark for image in checked.images]
    dataset = LabelledImages(checked.root, names, labels, config, training, seals, marks)
    return Split(dataset, checked.fingerprint(), checked.findings, details, checked.keys)
