"""From a path to checked splits: list, scan the images, check the objects, and take a validation split."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from readers.account import split_result, training_result
from readers.dataset import Data, Split
from readers.detection.anchors import Anchors
from readers.detection.choice import Layout, find_layout
from readers.detection.coco import ObjectClasses, ObjectListing, classes_of, match_categories
from readers.detection.dataset import AnnotatedImages, StoredImage, Targets
from readers.detection.images import Usable, check_images
from readers.detection.layout import EXPECTED
from readers.detection.objects import ObjectChecker, judge_boxes
from readers.detection.pairing import UNSPLIT, FileLayout
from readers.detection.parsing import NO_MASK
from readers.detection.settings import DetectionDataConfig
from readers.detection.truth import Id, Truth, TruthStore
from readers.errors import DataError, some
from readers.findings import ALWAYS_SKIPPABLE, Findings
from readers.images.settings import ImageDataConfig
from readers.images.splits import CheckedImage, CheckedSplit, stated_part, training_splits
from readers.reading import Reading
from readers.scan import Progress
from readers.splits import SCORED_WHOLE, count_by_class, no_such_split, validation_source


@dataclass(frozen=True)
class Needs:
    """What a model asks of its data. Training samples get `targets`, or else those of `anchors`, or else none."""

    masks: bool = True
    anchors: Anchors | None = field(default_factory=Anchors)
    num_classes: int | None = None
    max_detections: int = 100
    targets: Targets | None = None


class _AnnotatedImage(NamedTuple):
    entry: StoredImage
    id: Id
    digest: str
    objects_digest: str
    counts: Counter[int]  # of objects by class, without crowds
    scored: bytes  # the packed truth for an evaluation, if that has more objects than the entry's
    skipped: list[str]  # the image and the id of each skipped object

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def stratum(self) -> bool:
        """Whether it has objects, so that training and validation both get such images."""
        return bool(self.counts)

    def identity(self) -> str:
        return f"{self.digest} {self.entry.orientation} {self.objects_digest}"


@dataclass(frozen=True)
class _CheckedObjects(CheckedSplit[_AnnotatedImage]):
    known: ObjectClasses
    category_ids: tuple[Id | None, ...]
    only_scored: list[_AnnotatedImage]  # none of their objects is usable, but what is detected in them counts
    stated: dict[str, str]  # the split of each image whose record names one
    unread: dict[str, Truth]  # of the images whose files cannot be used

    def subsets(self) -> Mapping[str, str]:
        return self.stated

    def part(self, images: Sequence[CheckedImage], lost: Collection[str] = ()) -> "_CheckedObjects":
        part = replace(super().part(images, lost), only_scored=[])
        part.findings.missed = [self.unread[name] for name in lost]
        return part

    def cut(self, config: ImageDataConfig) -> tuple["_CheckedObjects", "_CheckedObjects"]:
        """If only one image has objects, it is used for both training and validation."""
        train, val = super().cut(config)
        annotated = {image.name for image in self.images if image.counts}
        if len(annotated) == 1:
            scored = annotated | {image.name for image in val.images}
            val = replace(val, images=[image for image in self.images if image.name in scored])
        return train, val


@dataclass(frozen=True)
class _Reader:
    layout: Layout
    reading: Reading[DetectionDataConfig]
    needs: Needs

    def check(self, split: str, known: ObjectClasses | None, training: bool = False) -> _CheckedObjects:
        """With the classes of `known`, or else the split's own."""
        config = self.reading.config
        listing, root = self.layout.read(split, self.reading)
        known = known or classes_of(listing, self.needs.num_classes)
        labels, category_ids = match_categories(listing, known)
        self._reject_boxes_only(listing)
        usable, unusable = check_images(listing, root, self.reading)
        sized = [(record, image.size) for image in usable for record in image.listed.annotations]
        box_format = listing.box_format or config.box_format
        if box_format == "auto":
            box_format = judge_boxes(listing, sized, self.reading)
        checker = ObjectChecker(listing, labels, box_format, self.needs.masks)
        images, only_scored = self._check_objects(usable, checker)
        unread = [(image.name, checker.unread(image, config.max_pixels)) for image in unusable]
        if not training:
            listing.findings.missed = [truth for _, truth in unread]
        listing.findings.enforce(str(listing.source), len(images), config)
        if (lost := checker.invalid.total()) > max(ALWAYS_SKIPPABLE, config.max_skipped * len(sized)):
            boxes_only = "train on boxes only with -o model.masks=false, " if NO_MASK in checker.invalid else ""
            raise DataError(
                f"{listing.source}: {lost:,} of {len(sized):,} objects are unusable ({_skips(listing.findings)}); "
                f"{boxes_only}fix them or raise data.max_skipped from {config.max_skipped:g}."
            )
        if training and config.max_skipped < 1:
            _reject_lost_classes(listing, labels, images)
        stated = {image.name: image.subset for image in listing.images if image.subset}
        return _CheckedObjects(
            listing.source, root, images, listing.findings, known, category_ids, only_scored, stated, dict(unread)
        )

    def images(self, split: str, reading: Reading[DetectionDataConfig]) -> tuple[Path, list[str]]:
        """Of a split that is only compared with training."""
        listing, folder = self.layout.read(split, reading)
        return folder, [image.name for image in listing.images]

    def training_classes(self) -> ObjectClasses:
        listing, _ = self.layout.read("train", replace(self.reading.trial(), fields=Counter()))
        return classes_of(listing, self.needs.num_classes)

    def _check_objects(
        self, usable: list[Usable], checker: ObjectChecker
    ) -> tuple[list[_AnnotatedImage], list[_AnnotatedImage]]:
        images = []
        only_scored = []
        for done, (listed, size, orientation, digest, mark) in enumerate(usable, 1):
            truth, objects_digest, scored, skipped = checker.check(listed, size)
            entry = StoredImage(listed.name, orientation, size[0] > size[1], TruthStore.pack(truth), mark)
            counts = Counter(truth.labels[~truth.is_crowd].tolist())
            image = _AnnotatedImage(
                entry, listed.id, digest, objects_digest, counts, TruthStore.pack(scored) if skipped else b"", skipped
            )
            if len(truth.labels) or not listed.annotations:
                images.append(image)
            else:
                checker.listing.findings.skip("image whose objects are all unusable", listed.name)
                if skipped:
                    only_scored.append(image)
            if self.reading.progress is not None:
                self.reading.progress(done, len(usable))
        return images, only_scored

    def _reject_boxes_only(self, listing: ObjectListing) -> None:
        records = [record for image in listing.images for record in image.annotations]
        are_boxes = (record.get("is_box", record.get("segmentation") in (None, [], [[]], {}, "")) for record in records)
        if self.needs.masks and records and all(are_boxes):
            raise DataError(
                f"{listing.source}: has boxes but no masks; train on boxes only with -o model.masks=false "
                "(or -c small/faster_rcnn), or export the masks too."
            )

    def split(self, checked: _CheckedObjects, training: bool) -> Split:
        counts: Counter[int] = Counter()
        names: set[str] = set()
        for image in checked.images:
            counts.update(image.counts)
            if not training and image.counts.total() > self.needs.max_detections:
                example = f"{image.name} ({image.counts.total():,})"
                checked.findings.warn("more objects than detect.max_detections, so some cannot be found", example)
            if image.name in names:
                checked.findings.warn("image listed more than once", image.name)
            names.add(image.name)
        entries = [image.entry for image in checked.images] if training else _scored_entries(checked)
        details = {
            "objects": counts.total(),
            "images_without_objects": sum(not image.counts for image in checked.images),
            "class_counts": count_by_class(checked.known.classes, counts, "objects", training, checked.findings),
        }
        targets = self.needs.targets
        if targets is None and self.needs.anchors is not None:
            targets = self.needs.anchors.targets
        dataset = AnnotatedImages(
            checked.root, entries, checked.category_ids, self.reading.config, training, targets, self.needs.masks
        )
        return Split(dataset, checked.fingerprint(), checked.findings, details, checked.keys)


def read_training_data(
    path: Path, config: DetectionDataConfig, needs: Needs, progress: Progress | None = None
) -> Data[ObjectClasses]:
    """The splits `train` (augmented) and `val`. Data with a single split, whatever its name, is divided in two."""
    wanted = ("train",) if config.validate_on == "none" else ("train", config.validate_on)
    reading = Reading(config, progress, path=path)
    layout = find_layout(path.absolute(), reading, wanted, needs.masks)
    if "train" not in layout.sources and len(layout.sources) > 1:
        raise DataError(f"{path}: has {some(layout.sources)} but no training split; {EXPECTED}.")
    reader = _Reader(layout, reading, needs)
    learned = "train" if "train" in layout.sources else next(iter(layout.sources))
    others = layout.sources.keys() - {learned}
    scored = validation_source(config, others)
    parts = [reader.check(learned, None, training=True)]
    if scored is not None:
        parts.append(reader.check(scored, parts[0].known))
    checked, held_out_from = training_splits(parts, others, reader.images, reader.reading)
    if held_out_from:
        reader.reading.note(
            f"There is no separate validation split, so {len(checked['val'].images):,} of the training images are "
            "used for validation (data.val_fraction, data.split_seed)."
        )
    for part, purpose in zip(checked.values(), ("train on", "evaluate on"), strict=False):
        if not any(image.counts for image in part.images):
            raise DataError(f"{part.source}: has no object to {purpose}; annotate some, or give other data.")
    splits = {name: reader.split(part, training=name == "train") for name, part in checked.items()}
    description = parts[0].known.model_copy(update={"held_out_from": held_out_from})
    remedy = "name it in data.val_annotations" if held_out_from else None
    return training_result(description, splits, reader.reading, remedy)


def read_split(
    path: Path,
    split: str,
    known: ObjectClasses | None,
    config: DetectionDataConfig,
    needs: Needs,
    progress: Progress | None = None,
    scored_ids: Collection[str] = (),
) -> Data[ObjectClasses]:
    """One split without augmentation, with a trained model's classes or else with its own.

    Data without a validation split is divided as in training if it is the model's own data, or if `scored_ids`, the
    images of a results file, all lie in the wanted part. Otherwise all of it is used.
    """
    reading = Reading(config, progress, path=path)
    layout = find_layout(path.absolute(), reading, (split,), needs.masks)
    sources = layout.sources
    is_cuttable = split in ("train", "val")
    source = split
    if split not in sources and (UNSPLIT in sources or (is_cuttable and len(sources) == 1)):
        source = next(iter(sources))
    elif split not in sources and "val" not in sources:
        source = "train"
    if source not in sources:
        raise no_such_split(path, split, some(sources))
    reader = _Reader(layout, reading, needs)
    if known is None and isinstance(layout, FileLayout) and source != "train" and "train" in sources:
        known = reader.training_classes()  # a class that this split lacks would shift the ids of the others
    checked = reader.check(source, known)
    is_settled = sources.keys() >= {"train", "val"}
    if not is_settled and (source == "train" or len(sources) == 1):
        checked, is_settled = stated_part(checked, split, reader.reading)
    if not is_settled and not is_cuttable and source == "train":
        raise no_such_split(path, split, some(sources))
    if not is_settled:
        part = checked.cut(config)[split == "val"]
        is_own = checked.fingerprint() == checked.known.held_out_from
        if is_own and not is_cuttable:
            raise no_such_split(path, split)
        if is_own or (is_cuttable and scored_ids and {str(image.id) for image in part.images} >= set(scored_ids)):
            checked = part
        elif source != split:
            reader.reading.note(SCORED_WHOLE)
    return split_result(checked.known, {split: reader.split(checked, training=False)}, reader.reading)


def _scored_entries(checked: _CheckedObjects) -> list[StoredImage]:
    images = [*checked.images, *checked.only_scored]
    for image in images:
        for place in image.skipped:
            checked.findings.score_anyway(place)
    checked.findings.num_scored_anyway = len(checked.only_scored)
    return [image.entry._replace(record=image.scored or image.entry.record) for image in images]


def _skips(findings: Findings) -> str:
    return "; ".join(line.removeprefix("skipped: ") for line in findings.lines() if line.startswith("skipped"))


def _reject_lost_classes(listing: ObjectListing, labels: dict[Id, int], images: list[_AnnotatedImage]) -> None:
    kept = {label for image in images for label in image.counts}
    records = (record for image in listing.images for record in image.annotations)
    listed = {record["category_id"] for record in records if not record["iscrowd"]}
    if lost := [listing.categories[own] for own, label in labels.items() if own in listed and label not in kept]:
        raise DataError(
            f"{listing.source}: every object of {some(map(repr, lost))} would be skipped ({_skips(listing.findings)}); "
            "fix or remove them, or set data.max_skipped=1."
        )
