"""Settings of classification data."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from readers.images.randaugment import MAX_MAGNITUDE
from readers.images.settings import ImageAugmentation, ImageListConfig, Size, height_and_width
from readers.settings import Fraction, FromList, PathText


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("expected [low, high]")
    return pair


_Share = Annotated[float, Field(gt=0, le=1)]


class Augmentation(ImageAugmentation):
    crop_area: Annotated[tuple[_Share, _Share], FromList, AfterValidator(_ordered)] | None = Field(
        (0.08, 1.0), description="Share of the image that a random crop keeps. Unset: crop as in evaluation."
    )
    crop_aspect: Annotated[tuple[PositiveFloat, PositiveFloat], FromList, AfterValidator(_ordered)] = Field(
        (0.75, 4 / 3), description="Range of a random crop's aspect, relative to that of `image_size`."
    )
    rotation: float = Field(0.0, ge=0, le=180, description="Largest rotation either way, in degrees.")
    mixup: NonNegativeFloat = Field(
        0.0, description="Mixup's alpha; 0 is off. Each sample is mixed with a second one, read for it."
    )
    cutmix: NonNegativeFloat = Field(0.0, description="CutMix's alpha; 0 is off. With mixup, each mixes half.")
    mix_chance: Fraction = Field(1.0, description="Share of the samples that mixup or CutMix mixes.")
    vertical_flip: bool = Field(False, description="Turn half of the samples upside down.")
    pad: NonNegativeInt = Field(0, description="Pad the crop with so many black pixels, and crop it again at random.")
    randaugment: NonNegativeInt = Field(0, description="RandAugment's operations per sample, usually 2; 0 is off.")
    randaugment_magnitude: float = Field(
        9.0, ge=0, le=MAX_MAGNITUDE, description="RandAugment's strength, on torchvision's scale from 0 to 30."
    )
    erase: Fraction = Field(0.0, description="Random erasing: share of the samples in which a box is blanked.")
    erase_area: Annotated[tuple[_Share, _Share], FromList, AfterValidator(_ordered)] = Field(
        (0.02, 1 / 3), description="Share of the image that an erased box covers."
    )

    @property
    def mixes(self) -> bool:
        return bool(self.mixup or self.cutmix)


class ClassificationDataConfig(ImageListConfig):
    image_size: Size = Field(224, description="The crop that the model sees: one side, or [height, width].")
    eval_crop: _Share = Field(0.875, description="Central share of the short side that evaluation keeps.")
    eval_size: Size | None = Field(None, description="The crop in evaluation and `predict`. Unset: `image_size`.")
    interpolation: Literal["area", "bilinear", "bicubic"] = Field(
        "area", description="How evaluation resizes. `bilinear` and `bicubic` are Pillow's, as in timm."
    )
    crop_rounding: Literal["even", "down"] = Field(
        "even", description="With those two, where a crop between two pixels goes: timm's way, or transformers'."
    )
    augment: Augmentation = Augmentation()
    layout: Literal["auto", "folders", "lists"] = Field("auto", description="`auto` prefers lists to folders.")
    recursive: bool = Field(False, description="Also take the images in sub-folders of a class folder.")
    class_list: PathText | None = Field(None, description="The class list, if not `label_list.txt`.")
    labels: Literal["auto", "indices", "names"] = Field("auto", description="What a list's labels are.")
    multi_label: bool | Literal["auto"] = Field("auto", description="Whether an image may have any number of classes.")
    sampling: Literal["uniform", "balanced"] = Field(
        "uniform", description="`balanced` draws every class equally often in training."
    )
    label_offset: NonNegativeInt = Field(0, description="The number that a list gives its first class.")

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.image_size)

    @property
    def size_in_evaluation(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.eval_size or self.image_size)
