"""The checked images of one split, and the validation split that is cut from them if the data has none."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from readers.findings import Findings
from readers.images.settings import ImageDataConfig
from readers.reading import Reading
from readers.splits import SCORED_WHOLE, fingerprint, hold_out, no_such_split


class CheckedImage(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str:
        """Of the image's file."""

    @property
    def stratum(self) -> Hashable:
        """Each gives the same share to validation."""

    def identity(self) -> str:
        """Its line in the split's fingerprint."""


ImageT_co = TypeVar("ImageT_co", bound=CheckedImage, covariant=True)
SplitT = TypeVar("SplitT", bound="CheckedSplit[CheckedImage]")


@dataclass(frozen=True)
class CheckedSplit(Generic[ImageT_co]):
    source: Path  # the folder or file that lists them, for messages
    root: Path
    images: Sequence[ImageT_co]
    findings: Findings

    def fingerprint(self) -> str:
        return fingerprint(image.identity() for image in self.images)

    def cut(self: SplitT, config: ImageDataConfig) -> tuple[SplitT, SplitT]:
        """What was found in the whole stays with training."""
        train, val = hold_out(
            self.images, lambda image: image.name, config.val_fraction, config.split_seed, lambda image: image.stratum
        )
        return replace(self, images=train), replace(self, images=val, findings=Findings())


def train_and_val(parts: Sequence[SplitT], config: ImageDataConfig) -> tuple[SplitT, SplitT, str | None]:
    """From both splits, or from one, whose fingerprint is then given too so that evaluation can repeat the cut."""
    held_out_from = parts[0].fingerprint() if len(parts) == 1 else None
    train, val = parts[0].cut(config) if held_out_from else parts
    in_training = {image.digest for image in train.images}
    for image in val.images:
        if image.digest in in_training:
            val.findings.warn("also in training, so the score is inflated", image.name)
    return train, val, held_out_from


def training_splits(parts: Sequence[SplitT], config: ImageDataConfig) -> tuple[dict[str, SplitT], str | None]:
    """As `train_and_val`, by name. With `data.validate_on=none` there is only `train`."""
    if config.validate_on == "none":
        return {"train": parts[0]}, None
    train, val, held_out_from = train_and_val(parts, config)
    return {"train": train, "val": val}, held_out_from


def part_to_score(
    whole: SplitT, path: Path, split: str, held_out_from: str | None, reading: Reading[ImageDataConfig]
) -> SplitT:
    """Data without a validation split is cut as in training, if the run was trained on it."""
    if whole.fingerprint() != held_out_from:
        reading.note(SCORED_WHOLE)
        return whole
    if split not in ("train", "val"):
        raise no_such_split(path, split)
    return whole.cut(reading.config)[split == "val"]
