"""From a path to checked splits: pair, scan, judge the masks' values, and hold out."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

from readers.account import split_result, training_result
from readers.dataset import ClassDescription, Data, Split
from readers.errors import DataError, some
from readers.files import PathResolver
from readers.findings import with_detail
from readers.images.color_tables import Color
from readers.images.list_files import no_training_split
from readers.images.settings import ImageDataConfig
from readers.images.splits import CheckedImage, CheckedSplit, part_to_score, stated_part, training_splits
from readers.reading import Reading
from readers.scan import Progress
from readers.segmentation.colors import class_colors, find_classes, find_color_table
from readers.segmentation.dataset import MaskedImages
from readers.segmentation.layout import EXPECTED, SegmentationLayout, find_layout
from readers.segmentation.lists import PairListing
from readers.segmentation.masks import BY_COLOR, MaskDecoder, PairProbe, count_values
from readers.segmentation.palettes import Palettes
from readers.segmentation.results import pair_predictions
from readers.segmentation.settings import SegmentationDataConfig
from readers.segmentation.values import ValueCounts, ValueMap, count_classes, refuse_one_class, refuse_stray_values
from readers.settings import DataConfig, FromList
from readers.splits import SCORED_WHOLE, count_by_class, no_such_split, source_of, validation_source
from readers.text.class_lists import ClassList


class PixelClasses(ClassDescription):
    colors: Annotated[tuple[Annotated[Color, FromList], ...], FromList]
    pixel_counts: Annotated[tuple[int, ...], FromList]  # in the training masks


class _Pair(NamedTuple):
    name: str  # the image's
    mask: str
    turn_mask: int
    digest: str
    mask_digest: str
    pixels: dict[int, int]  # by class number
    mark: int
    stratum: None = None

    def identity(self) -> str:
        return f"{self.digest} {self.mask_digest} {sorted(self.pixels.items())}"


@dataclass(frozen=True)
class _CheckedPairs(CheckedSplit[_Pair]):
    lone_masks: list[str]
    mask_of: dict[str, str]  # of each image that is unusable
    value_counts: ValueCounts
    decoder: MaskDecoder
    values: ValueMap

    def numbers(self) -> set[int]:
        """Of the classes that the masks hold."""
        return set(self.value_counts.classes(self.values).values())

    def part(self, images: Sequence[CheckedImage], lost: Collection[str] = ()) -> "_CheckedPairs":
        masks = [self.mask_of[name] for name in lost if name in self.mask_of]
        return replace(super().part(images, lost), lone_masks=masks)

    def cut(self, config: ImageDataConfig) -> tuple["_CheckedPairs", "_CheckedPairs"]:
        """A single image goes into both splits, which is enough to check a format."""
        train, val = super().cut(config)
        return train, replace(val, images=val.images or train.images)


def read_training_data(
    path: Path, config: SegmentationDataConfig, progress: Progress | None = None, num_classes: int | None = None
) -> Data[PixelClasses]:
    """The splits `train` (augmented) and `val`. Classes that the data does not name are numbered."""
    layout, reading = _start_reading(path, config, progress)
    if "train" not in layout.sources:
        raise no_training_split(path, layout.sources, config, EXPECTED)
    table = find_color_table(layout.root, reading)
    scored = validation_source(config, layout.sources)
    listings = [layout.read(split, reading) for split in ("train", scored) if split is not None]
    palettes = Palettes(table, reading)
    parts = [_check_pairs(listing, palettes, reading) for listing in listings]
    declared = find_classes(layout.root, listings[0], parts[0].numbers(), table, reading)
    refuse_one_class(parts[0].value_counts, parts[0].values)
    for part in parts:
        part.findings.enforce(str(part.source), len(part.images), config)
    classes = _choose_classes(declared, num_classes, parts[0], reading)
    for part in parts:
        refuse_stray_values(part.value_counts, part.values, classes)
    index = -1 if config.ignore_index is None else config.ignore_index - config.label_offset
    if 0 <= index < len(classes.names):
        reading.note(f"Class {classes.names[index]!r} has the value of data.ignore_index, so it is left out.")
    if len(classes.names) == 2:
        _warn_of_white_masks(parts, reading)
    checked, held_out_from = training_splits(parts, layout.sources, layout.images, reading)
    if held_out_from:
        reading.note(
            f"There is no validation split, so {len(checked['val'].images):,} of the images are held out for "
            "validation (data.val_fraction, data.split_seed)."
        )
    splits = {name: _split(part, classes.names, config, name == "train") for name, part in checked.items()}
    description = PixelClasses(
        classes=tuple(classes.names),
        colors=class_colors(classes, table),
        pixel_counts=tuple(splits["train"].details["pixel_counts"].values()),
        held_out_from=held_out_from,
    )
    remedy = "name it in data.val_list" if held_out_from else None
    return training_result(description, splits, reading, remedy)


def read_split(
    path: Path, split: str, known: PixelClasses, config: SegmentationDataConfig, progress: Progress | None = None
) -> Data[PixelClasses]:
    """One split, unaugmented and labelled with a trained model's classes."""
    layout, reading = _start_reading(path, config, progress)
    source = source_of(path, split, layout.sources)
    table = find_color_table(layout.root, reading)
    listing = layout.read(source, reading)
    checked = _check_pairs(listing, Palettes(table, reading), reading)
    _refuse_other_classes(find_classes(layout.root, listing, range(len(known.classes)), table, reading), known.classes)
    checked.findings.enforce(str(listing.source), len(checked.images), config)
    refuse_stray_values(checked.value_counts, checked.values, ClassList("the model", known.classes))
    if set(checked.value_counts.pixels) == {0, 255} and len(known.classes) == 2:
        refuse_one_class(checked.value_counts, checked.values)
    if source == "train" and "val" not in layout.sources:
        checked = part_to_score(
            checked, split, () if layout.is_unsplit else layout.sources, known.held_out_from, reading
        )
    return split_result(known, {split: _split(checked, known.classes, config, False)}, reading)


def read_predicted_split(
    path: Path, split: str, predicted: Sequence[str], config: SegmentationDataConfig, num_classes: int | None
) -> Data[ClassDescription]:
    """One split in the data's own classes, to score the masks with the names `predicted` against.

    Data without a validation split is split as in training, if all predictions belong to that split. Otherwise all of
    it is scored.
    """
    layout, reading = _start_reading(path, config, None)
    source = source_of(path, split, layout.sources)
    table = find_color_table(layout.root, reading)
    listing = layout.read(source, reading)
    palettes = Palettes(table, reading)
    checked = counted = _check_pairs(listing, palettes, reading)
    checked.findings.enforce(str(listing.source), len(checked.images), config)
    declared = find_classes(layout.root, listing, checked.numbers(), table, reading)
    if declared is None and num_classes is None and source != "train" and "train" in layout.sources:
        counted = _check_pairs(layout.read("train", reading), palettes, reading)  # this split may lack a class
    if set(counted.value_counts.pixels) == {0, 255}:
        refuse_one_class(counted.value_counts, counted.values)
    classes = _choose_classes(declared, num_classes, counted, reading)
    refuse_stray_values(checked.value_counts, checked.values, classes)
    is_settled = source != "train" or "val" in layout.sources
    if not is_settled:
        checked, is_settled = stated_part(checked, split, reading)
    if not is_settled and split not in ("train", "val") and not layout.is_unsplit:
        raise no_such_split(path, split, some(layout.sources))
    if not is_settled:
        part = checked.cut(config)[split == "val"]
        paired = pair_predictions(predicted, [(pair.name, pair.mask) for pair in checked.images])
        if split in ("train", "val") and paired.keys() <= {pair.name for pair in part.images}:
            checked = part
        else:
            reading.note(SCORED_WHOLE)
    description = ClassDescription(classes=tuple(classes.names))
    return split_result(description, {split: _split(checked, classes.names, config, False)}, reading)


def _start_reading(
    path: Path, config: SegmentationDataConfig, progress: Progress | None
) -> tuple[SegmentationLayout, Reading[SegmentationDataConfig]]:
    layout = find_layout(path.absolute(), config)
    reading = Reading(config, progress, path=path if path.is_file() else layout.root)
    reading.note(layout.describe())
    return layout, reading


def _check_pairs(listing: PairListing, palettes: Palettes, reading: Reading[SegmentationDataConfig]) -> _CheckedPairs:
    config = reading.config
    decoder = palettes.decoder
    values = ValueMap(config, listing.raw_cityscapes)
    findings = listing.findings
    if values.is_cityscapes:
        reading.note("Cityscapes' raw ids are mapped to its 19 scored classes (data.value_map).")
    value_counts = ValueCounts(str(listing.source))
    pairs = []
    full_path = PathResolver(listing.root).full
    probe = PairProbe.of(config, decoder)
    results = reading.scan([(full_path(image), full_path(mask)) for image, mask in listing.pairs], probe)
    for (image, mask), result in zip(listing.pairs, results, strict=True):
        if cause := result.get("skip"):
            name = mask if cause.startswith("mask:") else image
            findings.lose(image, cause, with_detail(name, result["detail"]))
            if not cause.startswith("mask:"):
                listing.lone_masks.append(mask)
                listing.mask_of[image] = mask
            continue
        if "palette" in result:
            palettes.add(listing.source, mask, result["palette"], BY_COLOR in result["repairs"])
        value_counts.add(mask, dict(result["counts"]), result["solid"], result["lossy"])
        if not (pixels := _by_class(result["counts"], values)):
            findings.skip("mask entirely ignored", mask)
            continue
        for repair in result["repairs"]:
            findings.repair(repair, image)
        if result["lossy"]:
            findings.warn("JPEG mask, whose edges are unreliable", mask)
        image_digest, mask_digest = result["digests"]
        if image_digest == mask_digest:
            findings.warn("image and mask are the same picture; pair each photo with its own mask", image)
        pairs.append(_Pair(image, mask, result["turn_mask"], image_digest, mask_digest, pixels, result["mark"]))
    return _CheckedPairs(
        listing.source,
        listing.root,
        pairs,
        findings,
        listing.lone_masks,
        listing.mask_of,
        value_counts,
        decoder,
        values,
    )


def _warn_of_white_masks(parts: Sequence[_CheckedPairs], reading: Reading[SegmentationDataConfig]) -> None:
    """In a set of 0 and 1, a mask of 0 and 255 has lost its foreground, unless 255 is used as void elsewhere."""
    white = [name for part in parts for name in part.value_counts.black_and_white]
    num_with_void = sum(part.value_counts.num_with_255 for part in parts)
    if white and len(white) == num_with_void and parts[0].values.class_of(255) is None:
        reading.warn(
            f"the value 255 is ignored, but occurs only in masks of just 0 and 255 ({some(white, 3)}); if 255 is the "
            "foreground there, set data.value_map.255=1."
        )


def _by_class(counts: Iterable[tuple[int, int]], values: ValueMap) -> dict[int, int]:
    """From the pixels of each stored value."""
    pixels: dict[int, int] = {}
    for value, count in counts:
        if (index := values.class_of(value)) is not None:
            pixels[index] = pixels.get(index, 0) + count
    return pixels


def _missed_pixels(checked: _CheckedPairs, num_classes: int) -> Iterator[dict[int, int]]:
    """By class, of each mask that has no usable image."""
    for name in checked.lone_masks:
        try:
            counts = count_values(checked.decoder.decode(str(checked.root / name)).values)
        except DataError:
            continue  # its sample is reported already, and has no truth to count
        pixels = _by_class(counts.items(), checked.values)
        yield {index: count for index, count in pixels.items() if 0 <= index < num_classes}


def _choose_classes(
    declared: ClassList | None, count: int | None, train: _CheckedPairs, reading: Reading[DataConfig]
) -> ClassList:
    if declared is not None:
        if count not in (None, len(declared.names)):
            raise DataError(
                f"{declared.source}: has {len(declared.names)} classes, but model.num_classes is {count}; "
                "set model.num_classes=null to take the count from the data."
            )
        return declared
    source = "model.num_classes" if count else "the training split"
    if count is None:
        count = count_classes(train.value_counts, train.values)
        reading.note(
            f"There is no labels.txt, so the masks' values give {count} classes, 0 to {count - 1}; "
            "if one of them means void, set data.ignore_index."
        )
    return ClassList(source, [str(index) for index in range(count)])


def _refuse_other_classes(declared: ClassList | None, known: Sequence[str]) -> None:
    """A mask's values would mean one thing to the data and another to the model."""
    if declared is None:
        return
    for index, (theirs, ours) in enumerate(zip(declared.names, known, strict=False)):
        if ours not in (theirs, str(index)):
            raise DataError(
                f"{declared.source}: class {index} is {theirs!r}, but the model was trained with {ours!r}; give data "
                "with the model's classes, or set data.value_map to renumber the masks and data.class_list to match."
            )


def _split(checked: _CheckedPairs, classes: Sequence[str], config: SegmentationDataConfig, training: bool) -> Split:
    images: Counter[int] = Counter()
    pixels: Counter[int] = Counter()
    for pair in checked.images:
        images.update(pair.pixels.keys())
        pixels.update(pair.pixels)
    pairs = [(pair.name, pair.mask, pair.turn_mask) for pair in checked.images]
    marks = [pair.mark for pair in checked.images]
    truths = [] if training else [pair.pixels for pair in checked.images]
    root = checked.root
    count = len(classes)
    dataset = MaskedImages(root, pairs, checked.decoder, checked.values, count, config, training, marks, truths)
    if not training:
        checked.findings.missed = list(_missed_pixels(checked, count))
    details = {
        "class_counts": count_by_class(classes, images, "pixels", training, checked.findings),
        "pixel_counts": {name: pixels[index] for index, name in enumerate(classes)},
    }
    return Split(dataset, checked.fingerprint(), checked.findings, details, checked.keys)
