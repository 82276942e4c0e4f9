"""Settings of the data for image-to-image translation."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from readers.images.settings import ImageAugmentation, ImageDataConfig, Size, height_and_width
from readers.settings import FromList, PathText, PathTexts

HALVES = (0.5, 0.5, 0.5)
_Channels = Annotated[tuple[float, float, float], FromList]


class ZoomAugmentation(ImageAugmentation):
    zoom: float = Field(1.0, ge=1, le=4, description="Resize to this multiple of `image_size`, then crop at random.")


class ImageTranslationDataConfig(ImageDataConfig):
    mean: _Channels = Field(HALVES, description="Always 0.5, since a generator's pixels lie between -1 and 1.")
    std: _Channels = Field(HALVES, description="Always 0.5, as `mean` is.")
    image_size: Size = Field(128, description="What the models see in training: one side, or [height, width].")
    eval_size: Size | None = Field(None, description="The size in evaluation and `predict`. Unset: `image_size`.")
    centre_crop: Annotated[float, Field(gt=0, le=1)] | None = Field(
        1.0, description="Central share of the short side that is kept. Unset: stretch the whole image to the size."
    )
    interpolation: Literal["bilinear", "bicubic"] = Field("bicubic", description="Pillow's filter for resizing.")
    augment: ZoomAugmentation = ZoomAugmentation()
    attributes: PathTexts | None = Field(
        None, description="The table's columns, or the class folders, to learn. Unset: `recipe_attributes`, or all."
    )
    recipe_attributes: PathTexts = Field((), description="The default of `attributes`, for a table that has them all.")
    exclusive: Annotated[tuple[PathTexts, ...], FromList] = Field(
        (),
        description="Lists of attributes that exclude each other, such as hair colours: adding one removes the rest.",
    )
    image_root: PathText | None = Field(None, description="The folder that a table's paths start from. Unset: found.")
    recursive: bool = Field(False, description="Also take the images in sub-folders of a class folder.")

    @field_validator("mean", "std")
    @classmethod
    def _is_half(cls, value: tuple[float, float, float]) -> tuple[float, float, float]:
        if value != HALVES:
            raise ValueError("expected [0.5, 0.5, 0.5], since a generator's pixels lie between -1 and 1")
        return value

    @field_validator("attributes")
    @classmethod
    def _each_once(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names is not None and not 0 < len(names) == len({name.casefold() for name in names}):
            raise ValueError("expected one or more names, each once")
        return names

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.image_size)

    @property
    def size_in_evaluation(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.eval_size or self.image_size)
