"""Settings of the data for image-to-image translation."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from readers.images.settings import ImageAugmentation, ImageDataConfig, Size, height_and_width
from readers.settings import FractionAboveZero, FromList, PathText, PathTexts

HALVES = (0.5, 0.5, 0.5)
_Channels = Annotated[tuple[float, float, float], FromList]


class ZoomAugmentation(ImageAugmentation):
    zoom: float = Field(1.0, ge=1, le=4, description="Resize to this multiple of `image_size`, then crop at random.")


class ImageTranslationDataConfig(ImageDataConfig):
    mean: _Channels = Field(HALVES, description="Always 0.5, since a generator's pixels lie between -1 and 1.")
    std: _Channels = Field(HALVES, description="Always 0.5, like `mean`.")
    image_size: Size = Field(128, description="Input size in training: one side, or [height, width].")
    eval_size: Size | None = Field(None, description="Input size in evaluation and `predict`. Unset: `image_size`.")
    centre_crop: FractionAboveZero | None = Field(
        1.0, description="Fraction of the short side that the centre crop keeps. Unset: resize the whole image."
    )
    interpolation: Literal["bilinear", "bicubic"] = Field("bicubic", description="Pillow's filter for resizing.")
    augment: ZoomAugmentation = ZoomAugmentation()
    attributes: PathTexts | None = Field(
        None, description="The table columns or class folders to train on. Unset: `recipe_attributes`, or all."
    )
    recipe_attributes: PathTexts = Field(
        (), description="The default of `attributes`, if the table has all these columns."
    )
    exclusive: Annotated[tuple[PathTexts, ...], FromList] = Field(
        (),
        description="Groups of mutually exclusive attributes, such as hair colours. Adding one removes the others.",
    )
    image_root: PathText | None = Field(
        None, description="The folder that a table's paths are relative to. Unset: detected."
    )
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
