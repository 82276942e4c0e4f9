"""The checked images of one split, and their division into splits: as the user states, or else automatically."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np

from readers.account import leave_split
from readers.errors import some
from readers.files import PathResolver
from readers.findings import Findings
from readers.images.decode import has_image_suffix
from readers.images.list_files import ignores_lists
from readers.images.probe import DigestProbe
from readers.images.settings import ImageDataConfig
from readers.overlap import MAY_BE_COPY, NO_KEY, Keys, KeySet, keys_of, original_of
from readers.reading import Reading
from readers.splits import SCORED_WHOLE, fingerprint, hold_out_related, no_such_split, no_test_split, split_of_name
from readers.text.split_files import splits_in_names, stated_splits

ImageConfigT = TypeVar("ImageConfigT", bound=ImageDataConfig)

_SPLIT_FOLDER = re.compile(
    r"(?i)(?:train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|dev)[_-]?(?:\d*|set|data|im(?:age|g)s)"
)


class CheckedImage(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str:
        """Of the image's file."""

    @property
    def stratum(self) -> Hashable:
        """The validation split takes the same fraction of each stratum."""

    def identity(self) -> str:
        """Its line in the split's fingerprint."""


ImageT_co = TypeVar("ImageT_co", bound=CheckedImage, covariant=True)
SplitT = TypeVar("SplitT", bound="CheckedSplit[CheckedImage]")


def _original(image: CheckedImage) -> str:
    return original_of(image.name.rpartition(".")[0] or image.name)[0]


@lru_cache(maxsize=1 << 16)
def _without_splits(folder: str) -> str:
    return "/".join(part for part in folder.split("/") if not _SPLIT_FOLDER.fullmatch(part))


def _split_folder(name: str) -> str:
    return next(filter(_SPLIT_FOLDER.fullmatch, name.split("/")[:-1]), "")


def _copy_keys(names: Sequence[str]) -> Keys:
    """Equal names prove nothing, since each split may have a 1.jpg. A copy whose original is elsewhere does."""
    parts = (name.lower().rpartition("/") for name in names)
    stems = [f"{_without_splits(folder)}/{base.rpartition('.')[0] or base}" for folder, _, base in parts]
    is_copy = np.zeros(len(names), bool)
    if MAY_BE_COPY.search("\n".join(stems)):
        for index, stem in enumerate(stems):
            stems[index], is_copy[index] = original_of(stem)
    keys = keys_of(stems)
    plain = np.where(is_copy, NO_KEY, keys).astype(np.uint64)
    lone = np.zeros_like(keys)
    lone[is_copy] = np.where(np.isin(keys[is_copy], plain), NO_KEY, keys[is_copy])
    name = names.__getitem__
    return (
        KeySet("training has a copy of this photo by its name, so the score may be inflated", keys, name, learned=lone),
        KeySet("named as a copy of a training image, so the score may be inflated", lone, name, learned=plain),
    )


def image_keys(names: Sequence[str], digests: Iterable[str]) -> Keys:
    contents = np.frombuffer(bytes.fromhex("".join(digests)), "<u8")
    return (KeySet("also in training, so the score is inflated", contents, names.__getitem__), *_copy_keys(names))


@dataclass(frozen=True)
class CheckedSplit(Generic[ImageT_co]):
    source: Path  # the folder or file that lists them, for messages
    root: Path
    images: Sequence[ImageT_co]
    findings: Findings

    def fingerprint(self) -> str:
        return fingerprint(image.identity() for image in self.images)

    @cached_property
    def keys(self) -> Keys:
        return image_keys([image.name for image in self.images], (image.digest for image in self.images))

    def subsets(self) -> Mapping[str, str]:
        """The split of each image, by name, where the annotations state it."""
        return {}

    def part(self: SplitT, images: Sequence[CheckedImage], lost: Collection[str] = ()) -> SplitT:
        """Some of the images as an evaluated split, with its `lost` ones. Other findings stay with training."""
        return replace(self, images=images, findings=self.findings.take(lost))

    def cut(self: SplitT, config: ImageDataConfig) -> tuple[SplitT, SplitT]:
        """Copies of a photo, by their content or their names, stay on one side."""
        relations: list[Callable[[CheckedImage], str]] = [lambda image: image.digest, _original]
        train, val = hold_out_related(
            self.images,
            lambda image: image.name,
            () if config.has_first_rules else relations,
            config.val_fraction,
            config.split_seed,
            lambda image: image.stratum,
        )
        return replace(self, images=train), self.part(val)

    def _elsewhere(self, reading: Reading[ImageDataConfig]) -> set[str]:
        """The splits with folders of other images. What is called training as a whole holds no test split."""
        folders = (inner for inner, files in reading.files.items() if any(map(has_image_suffix, files)))
        found = {split_of_name(_split_folder(inner)) or "" for inner in folders}
        start = f"{reading.short(self.root)}/" if self.root != reading.folder else ""
        homes = {image.name.rpartition("/")[0] for image in self.images} if found - {"", "train"} else set()
        found -= {split_of_name(_split_folder(f"{start}{home}/")) or "" for home in homes}
        return found - {"", "train"} | ({"test"} if split_of_name(self.source.name) == "train" else set())

    def divide(self: SplitT, reading: Reading[ImageDataConfig]) -> dict[str, SplitT]:
        """By split, if the user has divided these images."""
        if reading.config.split_files is None and ignores_lists(reading.folder, reading.config):
            return {}
        lost = list(self.findings.lost)
        names = [*(image.name for image in self.images), *lost]
        # A source that is named as a split may join several folders on purpose.
        by_folder = {} if split_of_name(self.source.name) else splits_in_names(names, _split_folder)
        own = (self.source, self.subsets())
        stated = stated_splits(names, reading.config.split_files, reading, own, by_folder, self._elsewhere(reading))
        groups = {
            split: [image for image in self.images if stated.get(image.name) == split]
            for split in dict.fromkeys(stated.values())
        }
        parts = {
            split: self.part(images, [name for name in lost if stated.get(name) == split])
            for split, images in groups.items()
            if images and split != "train"
        }
        return parts | ({"train": replace(self, images=groups["train"])} if groups.get("train") else {})


def training_splits(
    parts: Sequence[SplitT],
    sources: Collection[str],
    list_images: Callable[[str, Reading[ImageConfigT]], tuple[Path, Sequence[str]]],
    reading: Reading[ImageConfigT],
) -> tuple[dict[str, SplitT], str | None]:
    """`train` and, unless `data.validate_on` is none, `val`; and the fingerprint of what `val` was cut from, if it was.

    `parts` are the training split on disk, and the one that it is scored on if there is one. `sources` are the names of
    all splits on disk, and `list_images` gives the folder and the images of one that is not among the parts.
    """
    config = reading.config
    found = ({} if "val" in sources else parts[0].divide(reading)) or {"train": parts[0]}
    if len(parts) > 1:
        found[config.validate_on] = parts[1]
    splits = {"train": found.pop("train", parts[0])}
    held_out_from = None
    if config.validate_on in found:
        splits["val"] = found.pop(config.validate_on)
    elif config.validate_on == "test":
        raise no_test_split(reading.path)
    elif config.validate_on == "val":
        held_out_from = splits["train"].fingerprint()
        splits["train"], splits["val"] = splits["train"].cut(config)

    def keys(split: str, own: Reading[ImageConfigT]) -> Keys:
        return _file_keys(*list_images(split, own), own) if split in sources else found[split].keys

    for split in ("val", "test"):
        if split in (*sources, *found) and split != config.validate_on:
            leave_split(split, partial(keys, split), splits["train"].keys, reading)
    return splits, held_out_from


def _file_keys(root: Path, names: Sequence[str], reading: Reading[ImageDataConfig]) -> Keys:
    """Without decoding the images."""
    full_path = PathResolver(root).full
    results = reading.scan([(full_path(name),) for name in names], DigestProbe(), is_sample=False)
    digests = [(name, result["digest"]) for name, result in zip(names, results, strict=True) if "digest" in result]
    return image_keys([name for name, _ in digests], (digest for _, digest in digests))


def stated_part(whole: SplitT, split: str, reading: Reading[ImageDataConfig]) -> tuple[SplitT, bool]:
    """The user's own split of these images, and True; or else those that a hold-out would come from, and False."""
    if not (stated := whole.divide(reading)):
        return whole, False
    if split in stated and (split != "train" or "val" in stated):
        return stated[split], True
    if split not in ("train", "val") or "train" not in stated:
        raise no_such_split(reading.path, split, some(stated))
    return stated["train"], False


def part_to_score(
    whole: SplitT, split: str, sources: Collection[str], held_out_from: str | None, reading: Reading[ImageDataConfig]
) -> SplitT:
    """Of data without a validation split on disk. `sources` are the splits there, and empty if it has no named one.

    It is cut as in training, if the run was trained on it.
    """
    whole, is_stated = stated_part(whole, split, reading)
    if is_stated:
        return whole
    is_own = whole.fingerprint() == held_out_from
    if split not in ("train", "val") and (sources or is_own):
        raise no_such_split(reading.path, split, "train and val" if is_own else some(sources))
    if not is_own:
        reading.note(SCORED_WHOLE)
        return whole
    return whole.cut(reading.config)[split == "val"]
