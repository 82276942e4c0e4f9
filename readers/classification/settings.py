"""Settings of classification data."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from readers.images.randaugment import MAX_MAGNITUDE
from readers.images.settings import ImageAugmentation, ImageListConfig, Size, ascending, height_and_width
from readers.settings import Fraction, FractionAboveZero, FromList, PathText


class Augmentation(ImageAugmentation):
    crop_area: Annotated[tuple[FractionAboveZero, FractionAboveZero], FromList, AfterValidator(ascending)] | None = (
        Field(
            (0.08, 1.0),
            description="Range of the fraction of the image that a random crop keeps. Unset: crop as in evaluation.",
        )
    )
    crop_aspect: Annotated[tuple[PositiveFloat, PositiveFloat], FromList, AfterValidator(ascending)] = Field(
        (0.75, 4 / 3), description="Range of a random crop's aspect ratio, relative to that of `image_size`."
    )
    rotation: float = Field(0.0, ge=0, le=180, description="Largest random rotation in either direction, in degrees.")
    mixup: NonNegativeFloat = Field(0.0, description="Mixup's alpha; 0 is off. Each mixed sample loads a second image.")
    cutmix: NonNegativeFloat = Field(
        0.0, description="CutMix's alpha; 0 is off. If mixup is on too, each is used half of the time."
    )
    mix_chance: Fraction = Field(1.0, description="Probability of applying mixup or CutMix to a sample.")
    vertical_flip: bool = Field(False, description="Flip vertically with probability 0.5.")
    pad: NonNegativeInt = Field(
        0, description="Pad the crop with this many black pixels, then crop it again at random."
    )
    randaugment: NonNegativeInt = Field(0, description="RandAugment's operations per sample, usually 2; 0 is off.")
    randaugment_magnitude: float = Field(
        9.0, ge=0, le=MAX_MAGNITUDE, description="RandAugment's strength, on torchvision's scale from 0 to 30."
    )
    erase: Fraction = Field(0.0, description="Probability of random erasing.")
    erase_area: Annotated[tuple[FractionAboveZero, FractionAboveZero], FromList, AfterValidator(ascending)] = Field(
        (0.02, 1 / 3), description="Range of the fraction of the image that random erasing covers."
    )

    @property
    def mixes(self) -> bool:
        return bool(self.mixup or self.cutmix)


class ClassificationDataConfig(ImageListConfig):
    image_size: Size = Field(224, description="Input size in training: one side, or [height, width].")
    eval_crop: FractionAboveZero = Field(
        0.875, description="Fraction of the short side that the centre crop keeps in evaluation."
    )
    eval_size: Size | None = Field(None, description="Input size in evaluation and `predict`. Unset: `image_size`.")
    interpolation: Literal["area", "bilinear", "bicubic"] = Field(
        "area", description="Resize filter in evaluation. `bilinear` and `bicubic` are Pillow's, as in timm."
    )
    crop_rounding: Literal["even", "down"] = Field(
        "even",
        description="Rounding of the centre crop's offset with `bilinear` or `bicubic`: `even` as in timm, `down` as "
        "in transformers.",
    )
    augment: Augmentation = Augmentation()
    layout: Literal["auto", "folders", "lists"] = Field(
        "auto", description="Read class folders or image lists. `auto` prefers lists."
    )
    recursive: bool = Field(False, description="Also take the images in sub-folders of a class folder.")
    class_list: PathText | None = Field(None, description="The class list, if not `label_list.txt`.")
    labels: Literal["auto", "indices", "names"] = Field(
        "auto", description="Whether a list's labels are class indices or class names."
    )
    multi_label: bool | Literal["auto"] = Field("auto", description="Whether an image may have any number of classes.")
    sampling: Literal["uniform", "balanced"] = Field(
        "uniform", description="`balanced` draws every class equally often in training."
    )
    label_offset: NonNegativeInt = Field(0, description="The number of the first class in a list's labels.")

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.image_size)

    @property
    def size_in_evaluation(self) -> tuple[int, int]:
        """(height, width)"""
        return height_and_width(self.eval_size or self.image_size)
