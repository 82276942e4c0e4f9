"""Settings of segmentation data."""

import itertools
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from readers.images.settings import ImageAugmentation, ImageListConfig, Size, ascending, height_and_width
from readers.settings import FromList, PathText

MaskValue = Annotated[int, Field(ge=-(2**31), lt=2**32)]


def value_range(key: str) -> tuple[int, int]:
    """The first and last value that a key of `value_map` stands for."""
    match = re.fullmatch(r"(-?[0-9]{1,10})(?:-([0-9]{1,10}))?", key)
    if match is None or int(match[2] or match[1]) < int(match[1]):
        raise ValueError(f"expected keys such as 255 or 128-255, as in -o data.value_map.255=1, but one is {key!r}")
    return int(match[1]), int(match[2] or match[1])


class Augmentation(ImageAugmentation):
    scale: Annotated[tuple[Annotated[float, Field(ge=0.01, le=100)], ...], FromList, AfterValidator(ascending)] = Field(
        (0.5, 2.0),
        min_length=2,
        description="Range of the random scale. With more than two numbers, each interval is equally likely.",
    )
    scale_step: NonNegativeFloat = Field(0.0, description="Draw the scale in steps of this size; 0 is continuous.")


class SegmentationDataConfig(ImageListConfig):
    image_size: Size = Field(512, description="The training crop: one side, or [height, width].")
    short_side: PositiveInt | None = Field(
        None, description="Shrink larger images to this short side. Metrics still use the full-size masks."
    )
    augment: Augmentation = Augmentation()
    ignore_index: MaskValue | None = Field(255, description="The mask value that the loss and the metrics ignore.")
    value_map: dict[str, MaskValue] | Literal["cityscapes"] | None = Field(
        None, description="Maps stored mask values, or ranges of them, to new values. Applied before `ignore_index`."
    )
    label_offset: NonNegativeInt = Field(0, description="The mask value of the first class.")
    results_values: Literal["auto", "classes", "stored"] = Field(
        "auto",
        description="When scoring a folder of masks: whether they hold class numbers, or raw values like the ground "
        "truth.",
    )
    color_table: PathText | None = Field(
        None, description="For colour-coded masks: `voc`, `cityscapes`, or a file of `name r g b` lines."
    )
    palette: Literal["auto", "indices"] = Field(
        "auto", description="`auto` checks a palette's colours against the colour table. `indices` ignores them."
    )
    masks_drawn_on: Literal["auto", "upright", "stored"] = Field(
        "auto", description="For images with an EXIF rotation: how they were shown when the masks were drawn."
    )
    layout: Literal["auto", "folders"] = Field(
        "auto", description="`auto` prefers lists to folders. `folders` ignores lists."
    )
    class_list: PathText | None = Field(None, description="The class list, if not `labels.txt`.")
    image_dir: PathText | None = Field(None, description="The folder of images, if its name is unusual.")
    mask_dir: PathText | None = Field(None, description="The folder of masks, if its name is unusual.")
    mask_suffix: PathText | None = Field(
        None, description="The suffix that a mask's name adds to its image's name, such as `_mask`. Unset: detected."
    )

    @field_validator("value_map", mode="before")
    @classmethod
    def _separate_ranges(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for (_, end), (start, _) in itertools.pairwise(sorted(value_range(str(key)) for key in given)):
            if start <= end:
                raise ValueError(f"expected each value once, but {start} is mapped twice")
        return {str(key): value for key, value in given.items()}

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.image_size)

    def shrinkage(self, height: int, width: int) -> float:
        """The factor that `short_side` applies to an image of this size."""
        return 1.0 if self.short_side is None else min(1.0, self.short_side / min(height, width))
