"""Settings of the segmentation task."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from readers.segmentation import SegmentationDataConfig
from readers.segmentation.settings import Size, height_and_width
from readers.settings import Config, FromList
from zoo.cv.backbone_table import BackboneName, FirstProjection, Relu6
from zoo.experiment import EvalConfig, Experiment, ModelConfig, NetworkConfig

NormName = Literal["batch", "frozen", "group"]
_BelowOne = Annotated[float, Field(ge=0, lt=1)]


class SegmenterConfig(ModelConfig):
    num_classes: int | None = Field(
        None, ge=2, le=32767, description="Unset: from the data. If set, a class list must agree."
    )


class OwnSegmenterConfig(SegmenterConfig, NetworkConfig):
    """Of a user's own network or architecture."""


class DeepLabConfig(SegmenterConfig):
    name: str = "deeplabv3p"
    backbone: BackboneName = Field(
        "xception65", description="`xception65`, `resnet50`, `resnet50_vd`, ..., or your own class."
    )
    backbone_width: float = Field(1.0, ge=1 / 16, description="Multiplies a built-in backbone's channels.")
    output_stride: Literal[8, 16] = Field(16, description="How much smaller the backbone's last map is.")
    multi_grid: Annotated[tuple[PositiveInt, PositiveInt, PositiveInt], FromList] = Field(
        (1, 1, 1), description="Multiplies the dilations of the blocks in a ResNet's last stage."
    )
    zero_init_residual: bool = Field(False, description="Start each block of a ResNet as its shortcut.")
    first_projection: FirstProjection = False
    relu6: Relu6 = False
    xception_width: PositiveFloat = Field(1.0, description="Multiplies Xception's channels.")
    xception_middle_blocks: NonNegativeInt = Field(16, description="Blocks in Xception's middle flow.")
    head: Literal["reference", "paddleseg"] = Field("reference", description="Whose ASPP and decoder to follow.")
    head_channels: PositiveInt = Field(256, description="Width of ASPP and the decoder.")
    align_corners: bool = Field(True, description="Of the bilinear resizes; true suits crops of 16n + 1 pixels.")
    dropout: _BelowOne = Field(0.1, description="After ASPP.")
    norm: NormName = Field("batch", description="`frozen` is BatchNorm whose statistics stay as they were loaded.")
    head_norm: NormName | None = Field(None, description="Of ASPP and the decoder. Unset: as `norm`.")
    norm_momentum: _BelowOne = Field(0.9, description="The old value's share in BatchNorm's running statistics.")
    sync_batch_norm: bool = Field(True, description="On several ranks, take BatchNorm's statistics over all of them.")


class PixelLossConfig(Config):
    class_weights: Annotated[tuple[NonNegativeFloat, ...], FromList] | Literal["auto"] | None = Field(
        None, description="One per class; `auto` is 1 / ln(1.02 + the class's share of the training pixels)."
    )
    cross_entropy: NonNegativeFloat = Field(1.0, description="The weight of cross-entropy in the loss.")
    dice: NonNegativeFloat = Field(0.0, description="The weight of the Dice loss, which is taken image by image.")
    ohem_threshold: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="Hard-pixel mining: cross-entropy counts only pixels whose true class is less likely."
    )
    ohem_min_kept: int = Field(10000, ge=2, description="Mining raises its threshold to keep this many of an image.")

    @model_validator(mode="after")
    def _has_a_term(self) -> "PixelLossConfig":
        if not (self.cross_entropy or self.dice):
            raise ValueError("loss.cross_entropy and loss.dice are both 0; raise one")
        if self.ohem_threshold is not None and not self.cross_entropy:
            raise ValueError("loss.ohem_threshold mines for cross-entropy, whose weight is 0; remove it, or raise that")
        return self


class SegmentationEvalConfig(EvalConfig):
    batch_size: PositiveInt | None = Field(None, description="Images read at a time. Unset: one.")
    window: Size | None = Field(
        None, description="The most that the model sees at once; larger images are slid over. Unset: the crop."
    )
    overlap: float = Field(1 / 3, ge=0, le=0.9, description="The least share of a window that the next one repeats.")
    scales: Annotated[tuple[Annotated[float, Field(gt=0, le=8)], ...], FromList] = Field(
        (1.0,), min_length=1, description="Average the predictions at these multiples of the image's size."
    )
    flip: bool = Field(False, description="Also average with the prediction for the mirrored image.")


class SegmentationExperiment(Experiment):
    model: OwnSegmenterConfig
    data: SegmentationDataConfig = SegmentationDataConfig()
    loss: PixelLossConfig = PixelLossConfig()
    eval: SegmentationEvalConfig = SegmentationEvalConfig()

    @property
    def window(self) -> tuple[int, int]:
        """(height, width) of the largest input in evaluation."""
        return height_and_width(self.eval.window or self.data.image_size)


class DeepLabExperiment(SegmentationExperiment):
    model: DeepLabConfig = DeepLabConfig()  # type: ignore[assignment]  # it has no `args`
