"""Settings of classification data."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from readers.images.settings import ImageDataConfig
from readers.settings import Config, Fraction, FromList, PathText


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("expected [low, high]")
    return pair


_Share = Annotated[float, Field(gt=0, le=1)]


class Augmentation(Config):
    crop_area: Annotated[tuple[_Share, _Share], FromList, AfterValidator(_ordered)] | None = Field(
        (0.08, 1.0), description="Share of the image that a random crop keeps. Unset: crop as in evaluation."
    )
    crop_aspect: Annotated[tuple[PositiveFloat, PositiveFloat], FromList, AfterValidator(_ordered)] = Field(
        (0.75, 4 / 3), description="Range of a random crop's aspect, relative to that of `image_size`."
    )
    flip: bool = Field(True, description="Mirror half of the images left to right.")
    rotation: float = Field(0.0, ge=0, le=180, description="Largest rotation either way, in degrees.")
    color_jitter: Fraction = Field(0.0, description="Brightness, contrast and saturation vary by this share.")
    hue: float = Field(0.0, ge=0, le=0.5, description="Largest hue shift, in turns of the colour wheel.")
    mixup: NonNegativeFloat = Field(
        0.0, description="Mixup's alpha; 0 is off. Each sample is mixed with a second one, read for it."
    )


class ClassificationDataConfig(ImageDataConfig):
    image_size: PositiveInt | Annotated[tuple[PositiveInt, PositiveInt], FromList] = Field(
        224, description="The crop that the model sees: one side, or [height, width]."
    )
    eval_crop: _Share = Field(0.875, description="Central share of the short side that evaluation keeps.")
    augment: Augmentation = Augmentation()
    layout: Literal["auto", "folders", "lists"] = Field("auto", description="`auto` prefers lists to folders.")
    recursive: bool = Field(False, description="Also take the images in sub-folders of a class folder.")
    train_list: PathText | None = Field(None, description="The training list, if not `train.txt`.")
    val_list: PathText | None = Field(None, description="The validation list, if not `val.txt`.")
    class_list: PathText | None = Field(None, description="The class list, if not `label_list.txt`.")
    image_root: PathText | None = Field(None, description="The folder that listed paths start from.")
    labels: Literal["auto", "indices", "names"] = Field("auto", description="What a list's labels are.")
    label_offset: NonNegativeInt = Field(0, description="The number that a list gives its first class.")
    val_fraction: float = Field(0.2, gt=0, lt=1, description="Share held out when there is no validation split.")
    split_seed: NonNegativeInt = Field(0, description="Picks the held-out images, whatever `seed` is.")

    @property
    def size(self) -> tuple[int, int]:
        """(height, width)"""
        return (self.image_size, self.image_size) if isinstance(self.image_size, int) else self.image_size
