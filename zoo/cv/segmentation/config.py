"""Settings of the segmentation task."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from readers.images.settings import Size, height_and_width
from readers.segmentation import SegmentationDataConfig
from readers.settings import Config, FractionAboveZero, FractionBelowOne, FromList
from zoo.cv.backbone_table import BackboneName, FirstProjection, Relu6
from zoo.experiment import EvalConfig, Experiment, ModelConfig, NetworkConfig

NormName = Literal["batch", "frozen", "group"]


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
    output_stride: Literal[8, 16] = Field(16, description="The stride of the backbone's last feature map.")
    multi_grid: Annotated[tuple[PositiveInt, PositiveInt, PositiveInt], FromList] = Field(
        (1, 1, 1), description="Multiplies the dilations of the blocks in a ResNet's last stage."
    )
    zero_init_residual: bool = Field(
        False, description="Initialise the last BatchNorm scale of each ResNet block to zero."
    )
    first_projection: FirstProjection = False
    relu6: Relu6 = False
    xception_width: PositiveFloat = Field(1.0, description="Multiplies Xception's channels.")
    xception_middle_blocks: NonNegativeInt = Field(16, description="Blocks in Xception's middle flow.")
    head: Literal["reference", "paddleseg"] = Field(
        "reference", description="The ASPP and decoder of the original code, or of PaddleSeg."
    )
    head_channels: PositiveInt = Field(256, description="Width of ASPP and the decoder.")
    align_corners: bool = Field(
        True, description="`align_corners` of the bilinear resizes. True suits crops of 16n + 1 pixels."
    )
    dropout: FractionBelowOne = Field(0.1, description="Dropout rate after ASPP.")
    norm: NormName = Field(
        "batch", description="The normalisation layer. `frozen` is BatchNorm with fixed running statistics."
    )
    head_norm: NormName | None = Field(
        None, description="The normalisation layer of ASPP and the decoder. Unset: same as `norm`."
    )
    norm_momentum: FractionBelowOne = Field(
        0.9, description="BatchNorm momentum: the weight of the old running statistics."
    )
    sync_batch_norm: bool = Field(True, description="Use synchronised BatchNorm (SyncBN) in distributed training.")


class PixelLossConfig(Config):
    class_weights: Annotated[tuple[NonNegativeFloat, ...], FromList] | Literal["auto"] | None = Field(
        None, description="A weight for each class. `auto` is 1 / ln(1.02 + the class's share of the training pixels)."
    )
    cross_entropy: NonNegativeFloat = Field(1.0, description="The weight of cross-entropy in the loss.")
    dice: NonNegativeFloat = Field(0.0, description="The weight of the Dice loss, which is computed for each image.")
    ohem_threshold: FractionAboveZero | None = Field(
        None,
        description="Online hard example mining (OHEM): keep only pixels whose true class has a probability below "
        "this.",
    )
    ohem_min_kept: int = Field(
        10000, ge=2, description="OHEM raises its threshold to keep this many pixels of each image."
    )

    @model_validator(mode="after")
    def _has_a_term(self) -> "PixelLossConfig":
        if not (self.cross_entropy or self.dice):
            raise ValueError("loss.cross_entropy and loss.dice are both 0; raise one")
        if self.ohem_threshold is not None and not self.cross_entropy:
            raise ValueError(
                "loss.ohem_threshold has no effect while loss.cross_entropy is 0; remove it, or raise "
                "loss.cross_entropy"
            )
        return self


class SegmentationEvalConfig(EvalConfig):
    batch_size: PositiveInt | None = Field(None, description="Images read at a time. Unset: one.")
    window: Size | None = Field(
        None, description="Size of the sliding window for larger images. Unset: `data.image_size`."
    )
    overlap: float = Field(1 / 3, ge=0, le=0.9, description="Minimum overlap of neighbouring windows, as a fraction.")
    scales: Annotated[tuple[Annotated[float, Field(gt=0, le=8)], ...], FromList] = Field(
        (1.0,), min_length=1, description="Multi-scale evaluation: average the predictions at these scales."
    )
    flip: bool = Field(False, description="Also average with the prediction for the horizontally flipped image.")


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
