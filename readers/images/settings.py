"""Settings that every kind of image data shares."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from readers.images.decode import MAX_PIXELS, ImageDecoder
from readers.settings import Config, DataConfig, Fraction, FromList, PathText, PathTexts

Size = PositiveInt | Annotated[tuple[PositiveInt, PositiveInt], FromList]


def height_and_width(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def ascending(numbers: tuple[float, ...]) -> tuple[float, ...]:
    """A validator for a range."""
    if list(numbers) != sorted(numbers):
        raise ValueError("expected [low, high]")
    return numbers


class ImageAugmentation(Config):
    flip: bool = Field(True, description="Flip horizontally with probability 0.5.")
    color_jitter: Fraction = Field(
        0.0, description="Brightness, contrast and saturation are scaled by up to 1 ± this value."
    )
    hue: float = Field(0.0, ge=0, le=0.5, description="Largest hue shift, as a fraction of the colour wheel.")
    color_chance: Fraction = Field(
        1.0, description="Probability of changing each of brightness, contrast, saturation and hue."
    )


class ImageDataConfig(DataConfig):
    mean: Annotated[tuple[float, float, float], FromList] = Field(
        (0.485, 0.456, 0.406), description="Subtracted from RGB values scaled to 0..1."
    )
    std: Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], FromList] = Field(
        (0.229, 0.224, 0.225), description="Divides RGB values after the mean is subtracted."
    )
    value_range: Annotated[tuple[float, float], FromList] | None = Field(
        None, description="The values of black and white in 16-bit or floating-point images."
    )
    bands: Annotated[tuple[NonNegativeInt, ...], FromList] | None = Field(
        None,
        description="The one or three bands, counted from 0, to take from multi-band images. It does not apply to "
        "8-bit RGB images.",
    )
    max_pixels: PositiveInt = Field(MAX_PIXELS, description="Images with more pixels than this are skipped.")
    val_fraction: float = Field(
        0.2, gt=0, lt=1, description="Fraction of the training data to validate on, if there is no validation split."
    )
    split_seed: NonNegativeInt = Field(
        0, description="Seed for choosing those validation images, independent of `seed`."
    )
    split_files: PathTexts | None = Field(
        None, description="Files that assign images to splits. Unset: detected. `[]` reads none."
    )

    @field_validator("value_range")
    @classmethod
    def _rising(cls, value: tuple[float, float] | None) -> tuple[float, float] | None:
        if value is not None and value[0] >= value[1]:
            raise ValueError("expected [black, white] with black below white")
        return value

    @field_validator("bands")
    @classmethod
    def _grey_or_rgb(cls, value: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if value is not None and len(value) not in (1, 3):
            raise ValueError("expected one band or three")
        return value

    def decoder(self) -> ImageDecoder:
        return ImageDecoder(self.max_pixels, self.value_range, self.bands)

    @property
    def mean_colour(self) -> np.ndarray:
        """For padding, which the network then sees as zero."""
        return np.clip(np.rint(np.multiply(self.mean, 255)), 0, 255).astype(np.uint8)


class ImageListConfig(ImageDataConfig):
    train_list: PathText | None = Field(None, description="The training list, if not `train.txt`.")
    val_list: PathText | None = Field(None, description="The validation list, if not `val.txt`.")
    image_root: PathText | None = Field(None, description="The folder that a list's paths are relative to.")
