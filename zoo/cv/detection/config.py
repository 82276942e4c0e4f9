"""Settings of the detection task, and of its built-in models."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from readers.detection import Anchors, DetectionDataConfig, Needs
from readers.settings import Config, Fraction, FractionAboveZero, FromList
from zoo.cv.backbone_table import BackboneName, FirstProjection, Relu6
from zoo.experiment import EvalConfig, Experiment, ModelConfig, NetworkConfig

RETINANET_STRIDES = (8, 16, 32, 64, 128)
_AnchorRatios = Annotated[
    tuple[PositiveFloat, ...], FromList, Field(min_length=1, description="Aspect ratios, as height / width.")
]


class DetectorConfig(ModelConfig):
    num_classes: PositiveInt | None = Field(
        None,
        description="Number of classes, without the background. Unset: taken from the data. If set, it must match "
        "the data.",
    )


class OwnDetectorConfig(DetectorConfig, NetworkConfig):
    name: str = Field(description="`package.module:Class`, a subclass of `DetectionArchitecture`.")


class DetectConfig(Config):
    min_score: Fraction = Field(0.05, description="Score threshold: only detections above it are kept.")
    nms_iou: FractionAboveZero = Field(0.5, description="IoU threshold of NMS, which runs within each class.")
    max_detections: PositiveInt = Field(
        100, description="Most detections per image. Above 100, it also raises the limit of COCO AP."
    )
    max_candidates: PositiveInt = Field(
        4096, description="How many of the highest-scoring (box, class) pairs enter NMS."
    )
    draw_score: Fraction = Field(0.5, description="`predict` draws and prints the detections with at least this score.")


class DetectionEvalConfig(EvalConfig):
    batch_size: PositiveInt | None = Field(None, description="Images read at a time. Unset: one.")


class DetectionExperiment(Experiment):
    model: OwnDetectorConfig
    data: DetectionDataConfig = DetectionDataConfig()
    detect: DetectConfig = DetectConfig()
    eval: DetectionEvalConfig = DetectionEvalConfig()


class FPNConfig(DetectorConfig):
    """Of a detector on a backbone and a feature pyramid."""

    backbone: BackboneName = Field(
        "resnet50",
        description="`resnet50`, `resnet101_vd`, `resnext101_32x8d`, `mobilenet_v1`, ..., or your own class.",
    )
    backbone_width: float = Field(1.0, ge=1 / 16, description="Multiplies a built-in backbone's channels.")
    first_projection: FirstProjection = False
    relu6: Relu6 = False
    norm: Literal["frozen", "group", "batch"] = Field(
        "frozen",
        description="The backbone's normalisation layer. `frozen` is BatchNorm with fixed statistics, scale and shift.",
    )
    frozen_stages: int = Field(
        2, ge=0, le=5, description="How many stages of a built-in backbone are frozen. The stem counts as the first."
    )
    fpn_channels: PositiveInt = Field(256, description="Channels of the FPN, and of the RPN or RetinaNet's heads.")

    def warnings(self) -> list[str]:
        if self.pretrained is None and (self.norm == "frozen" or self.frozen_stages):
            return [
                (
                    "model.pretrained is unset, so the backbone's frozen layers stay random; to train from "
                    "scratch, set model.norm=group and model.frozen_stages=0."
                )
            ]
        return []


class MaskRCNNConfig(FPNConfig):
    name: str = "mask_rcnn"
    masks: bool = Field(True, description="Include the mask head. False gives Faster R-CNN, which needs only boxes.")
    box_hidden: PositiveInt = Field(1024, description="Width of the box head's two fully connected layers.")
    mask_channels: PositiveInt = Field(256, description="Channels of the mask head.")
    mask_convs: PositiveInt = Field(4, description="Number of 3x3 convolutions in the mask head.")
    anchor_sizes: Annotated[tuple[PositiveFloat, ...], FromList] = Field(
        (32.0, 64.0, 128.0, 256.0, 512.0),
        min_length=5,
        max_length=5,
        description="Anchor size in pixels at each of the strides 4, 8, 16, 32 and 64.",
    )
    anchor_ratios: _AnchorRatios = (0.5, 1.0, 2.0)
    convention: Literal["detectron2", "torchvision"] = Field(
        "detectron2",
        description="Which library's RoIAlign and anchors to follow. PaddleDetection uses those of detectron2.",
    )


class RpnConfig(Config):
    anchors_per_image: PositiveInt = Field(256, description="Anchors sampled per image for the RPN's loss.")
    positive_share: FractionAboveZero = Field(
        0.5, description="Largest fraction of positives among the sampled anchors."
    )
    positive_iou: FractionAboveZero = Field(
        0.7, description="An anchor is positive from this IoU, or if it is an object's best match."
    )
    negative_iou: FractionAboveZero = Field(0.3, description="An anchor is negative below this IoU.")
    train_per_level: PositiveInt = Field(2000, description="Top proposals per FPN level before NMS, in training.")
    test_per_level: PositiveInt = Field(1000, description="Top proposals per FPN level before NMS, in evaluation.")
    nms_iou: FractionAboveZero = Field(
        0.7, description="IoU threshold of the RPN's NMS, which runs within each FPN level."
    )
    train_proposals: PositiveInt = Field(1000, description="Proposals per image after NMS, in training.")
    test_proposals: PositiveInt = Field(1000, description="Proposals per image after NMS, in evaluation.")

    @model_validator(mode="after")
    def _ordered(self) -> "RpnConfig":
        if self.negative_iou > self.positive_iou:
            raise ValueError("rpn.negative_iou must not be above rpn.positive_iou")
        return self


class RoiConfig(Config):
    per_image: PositiveInt = Field(512, description="RoIs sampled per image for the losses of the box and mask heads.")
    positive_share: FractionAboveZero = Field(
        0.25, description="Largest fraction of foreground RoIs among the sampled ones."
    )
    positive_iou: FractionAboveZero = Field(0.5, description="An RoI is foreground from this IoU.")


class BoxLossConfig(Config):
    smooth_l1_beta: NonNegativeFloat = Field(
        0.0, description="Beta of the smooth L1 box loss. 0 gives the plain L1 loss."
    )


class MaskRCNNExperiment(DetectionExperiment):
    model: MaskRCNNConfig = MaskRCNNConfig()  # type: ignore[assignment]  # it has no `args`
    rpn: RpnConfig = RpnConfig()
    roi: RoiConfig = RoiConfig()
    loss: BoxLossConfig = BoxLossConfig()

    @property
    def anchors(self) -> Anchors:
        rpn = self.rpn
        sampling = (rpn.positive_iou, rpn.negative_iou, rpn.anchors_per_image, rpn.positive_share)
        return Anchors(
            self.model.anchor_sizes, self.model.anchor_ratios, *sampling, self.model.convention == "torchvision"
        )

    @property
    def needs(self) -> Needs:
        """For a subclass of the task with a `read` of its own. `Detection.needs` serves every architecture."""
        return Needs(self.model.masks, self.anchors, self.model.num_classes, self.detect.max_detections)


class CascadeRCNNConfig(MaskRCNNConfig):
    name: str = "cascade_rcnn"
    masks: bool = Field(False, description="Add a mask head, which is trained on the first stage's RoIs.")
    later_ious: Annotated[tuple[FractionAboveZero, ...], FromList] = Field(
        (0.6, 0.7),
        min_length=1,
        description="Foreground IoU threshold of each stage after the first, which uses `roi.positive_iou`.",
    )

    @property
    def num_stages(self) -> int:
        return 1 + len(self.later_ious)


class CascadeRCNNExperiment(MaskRCNNExperiment):
    model: CascadeRCNNConfig = CascadeRCNNConfig()


class RetinaNetConfig(FPNConfig):
    name: str = "retinanet"
    p6_from: Literal["p5", "c5"] = Field(
        "p5", description="The input of P6: the FPN's output P5, or the backbone's output C5."
    )
    head_convs: PositiveInt = Field(4, description="Number of 3x3 convolutions in each head, before its output layer.")
    head_norm: Literal["group"] | None = Field(
        None, description="`group` adds GroupNorm after each convolution of the heads."
    )
    anchor_sizes: Annotated[tuple[PositiveFloat, ...], FromList] = Field(
        (32.0, 64.0, 128.0, 256.0, 512.0),
        min_length=5,
        max_length=5,
        description="Anchor size in pixels at each of the strides 8, 16, 32, 64 and 128.",
    )
    anchor_scales: PositiveInt = Field(3, description="Anchor scales per octave at each FPN level.")
    anchor_ratios: _AnchorRatios = (0.5, 1.0, 2.0)
    convention: Literal["detectron2", "torchvision"] = Field(
        "detectron2", description="Which library's anchors to follow. PaddleDetection uses those of detectron2."
    )


class MatchingConfig(Config):
    positive_iou: FractionAboveZero = Field(
        0.5, description="An anchor is positive from this IoU, or if it is an object's best match."
    )
    negative_iou: FractionAboveZero = Field(
        0.4, description="An anchor is background below this IoU. Up to `positive_iou`, it is ignored."
    )

    @model_validator(mode="after")
    def _ordered(self) -> "MatchingConfig":
        if self.negative_iou > self.positive_iou:
            raise ValueError("matching.negative_iou must not be above matching.positive_iou")
        return self


class FocalLossConfig(BoxLossConfig):
    alpha: Fraction = Field(0.25, description="The focal loss's weight of positives. Negatives get 1 - alpha.")
    gamma: NonNegativeFloat = Field(2.0, description="The focal loss's focusing exponent. 0 gives plain cross-entropy.")


class DenseDetectConfig(DetectConfig):
    per_level: PositiveInt = Field(1000, description="Top (anchor, class) pairs per FPN level before NMS.")


class RetinaNetExperiment(DetectionExperiment):
    model: RetinaNetConfig = RetinaNetConfig()  # type: ignore[assignment]  # it has no `args`
    matching: MatchingConfig = MatchingConfig()
    loss: FocalLossConfig = FocalLossConfig()
    detect: DenseDetectConfig = DenseDetectConfig()

    @property
    def anchors(self) -> Anchors:
        return Anchors(
            sizes=self.model.anchor_sizes,
            ratios=self.model.anchor_ratios,
            positive_iou=self.matching.positive_iou,
            negative_iou=self.matching.negative_iou,
            rounded=self.model.convention == "torchvision",
            strides=RETINANET_STRIDES,
            scales_per_octave=self.model.anchor_scales,
        )
