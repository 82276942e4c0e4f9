"""Settings of classification data."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from readers.images.settings import ImageAugmentation, ImageListConfig, Size, height_and_width
from readers.settings import FromList, PathText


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


class ClassificationDataConfig(ImageListConfig):
    image_size: Size = Field(224, description="The crop that the model sees: one side, or [height, width].")
    eval_crop: _Share = Field(0.875, description="Central share of the short side that evaluation keeps.")
    augment: Augmentation = Augmentation()
    layout: Literal["auto", "folders", "lists"] = Field("auto", description="`auto` prefers lists to folders.")
    recursive: bool = Field(False, description="Also take the images in sub-folders of a class folder.")
    class_list: PathText | None = Field(None, description="The class list, if not `label_list.txt`.")
    labels: Literal["auto", "indices", "names"] = Field("auto", description="What a list's labels are.")
    label_offset: NonNegativeInt = Field(0, description="The number that a list gives its first class.")

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.image_size)
