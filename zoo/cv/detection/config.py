"""Settings of the detection task, and of its built-in models."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from readers.detection import Anchors, DetectionDataConfig, Needs
from readers.settings import Config, Fraction, FromList
from zoo.cv.backbone_table import BackboneName, FirstProjection, Relu6
from zoo.experiment import EvalConfig, Experiment, ModelConfig, NetworkConfig

RETINANET_STRIDES = (8, 16, 32, 64, 128)
_Share = Annotated[float, Field(gt=0, le=1)]
_AnchorRatios = Annotated[tuple[PositiveFloat, ...], FromList, Field(min_length=1, description="Heights over widths.")]


class DetectorConfig(ModelConfig):
    num_classes: PositiveInt | None = Field(
        None, description="Without the background. Unset: from the data. If set, the categories must agree."
    )


class OwnDetectorConfig(DetectorConfig, NetworkConfig):
    name: str = Field(description="`package.module:Class`, a subclass of `DetectionArchitecture`.")


class DetectConfig(Config):
    min_score: Fraction = Field(0.05, description="Detections must score above this.")
    nms_iou: _Share = Field(0.5, description="Of two detections of a class that overlap by more, the better stays.")
    max_detections: PositiveInt = Field(100, description="Kept for an image. Above 100, AP counts as many.")
    max_candidates: PositiveInt = Field(4096, description="Best pairs of a box and a class that enter NMS.")
    draw_score: Fraction = Field(0.5, description="`predict` draws and names the detections from this score.")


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
        "frozen", description="The backbone's; `frozen` is BatchNorm that stays wholly as it was loaded."
    )
    frozen_stages: int = Field(
        2, ge=0, le=5, description="Parts of a built-in backbone that do not learn; the stem is the first."
    )
    fpn_channels: PositiveInt = Field(256, description="Width of the pyramid and of the layers that slide over it.")

    def warnings(self) -> list[str]:
        if self.pretrained is None and (self.norm == "frozen" or self.frozen_stages):
            return [
                "model.pretrained is unset, so the backbone's frozen parts stay random; to train from scratch, "
                "set model.norm=group and model.frozen_stages=0."
            ]
        return []


class MaskRCNNConfig(FPNConfig):
    name: str = "mask_rcnn"
    masks: bool = Field(True, description="False leaves the mask head out, and needs only boxes (Faster R-CNN).")
    box_hidden: PositiveInt = Field(1024, description="Width of the box head's two layers.")
    mask_channels: PositiveInt = Field(256, description="Width of the mask head.")
    mask_convs: PositiveInt = Field(4, description="3x3 layers in the mask head.")
    anchor_sizes: Annotated[tuple[PositiveFloat, ...], FromList] = Field(
        (32.0, 64.0, 128.0, 256.0, 512.0), min_length=5, max_length=5, description="At strides 4, 8, 16, 32 and 64."
    )
    anchor_ratios: _AnchorRatios = (0.5, 1.0, 2.0)
    convention: Literal["detectron2", "torchvision"] = Field(
        "detectron2", description="Whose RoIAlign and anchors to use. PaddleDetection's are detectron2's."
    )


class RpnConfig(Config):
    anchors_per_image: PositiveInt = Field(256, description="Anchors sampled for the loss.")
    positive_share: _Share = Field(0.5, description="The most of them that may be positive.")
    positive_iou: _Share = Field(0.7, description="An anchor is positive from this IoU, or as an object's best.")
    negative_iou: _Share = Field(0.3, description="An anchor is negative below this IoU.")
    train_per_level: PositiveInt = Field(2000, description="Best boxes of each level that enter NMS in training.")
    test_per_level: PositiveInt = Field(1000, description="The same in evaluation.")
    nms_iou: _Share = Field(0.7, description="Of two proposals of a level that overlap by more, the better stays.")
    train_proposals: PositiveInt = Field(1000, description="Proposals kept for an image in training.")
    test_proposals: PositiveInt = Field(1000, description="The same in evaluation.")

    @model_validator(mode="after")
    def _ordered(self) -> "RpnConfig":
        if self.negative_iou > self.positive_iou:
            raise ValueError("rpn.negative_iou must not be above rpn.positive_iou")
        return self


class RoiConfig(Config):
    per_image: PositiveInt = Field(512, description="Regions sampled for the heads' losses.")
    positive_share: _Share = Field(0.25, description="The most of them that may be objects.")
    positive_iou: _Share = Field(0.5, description="A region is an object from this IoU.")


class BoxLossConfig(Config):
    smooth_l1_beta: NonNegativeFloat = Field(0.0, description="Box errors below this are squared; 0 is plain L1.")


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
    masks: bool = Field(False, description="True adds a mask head, which learns from the first stage's regions.")
    later_ious: Annotated[tuple[_Share, ...], FromList] = Field(
        (0.6, 0.7), min_length=1, description="Adds a stage for each, in place of the first one's `roi.positive_iou`."
    )

    @property
    def num_stages(self) -> int:
        return 1 + len(self.later_ious)


class CascadeRCNNExperiment(MaskRCNNExperiment):
    model: CascadeRCNNConfig = CascadeRCNNConfig()


class RetinaNetConfig(FPNConfig):
    name: str = "retinanet"
    p6_from: Literal["p5", "c5"] = Field(
        "p5", description="What the map at stride 64 is made of: the pyramid's at 32, or the backbone's."
    )
    head_convs: PositiveInt = Field(4, description="3x3 layers in each of the two heads, ahead of its output.")
    head_norm: Literal["group"] | None = Field(None, description="`group` adds group norm after each of them.")
    anchor_sizes: Annotated[tuple[PositiveFloat, ...], FromList] = Field(
        (32.0, 64.0, 128.0, 256.0, 512.0), min_length=5, max_length=5, description="At strides 8, 16, 32, 64 and 128."
    )
    anchor_scales: PositiveInt = Field(3, description="Sizes at each stride, from its own up to twice that.")
    anchor_ratios: _AnchorRatios = (0.5, 1.0, 2.0)
    convention: Literal["detectron2", "torchvision"] = Field(
        "detectron2", description="Whose anchors to use. PaddleDetection's are detectron2's."
    )


class MatchingConfig(Config):
    positive_iou: _Share = Field(0.5, description="An anchor is positive from this IoU, or as an object's best.")
    negative_iou: _Share = Field(0.4, description="An anchor is background below this IoU. Those between are ignored.")

    @model_validator(mode="after")
    def _ordered(self) -> "MatchingConfig":
        if self.negative_iou > self.positive_iou:
            raise ValueError("matching.negative_iou must not be above matching.positive_iou")
        return self


class FocalLossConfig(BoxLossConfig):
    alpha: Fraction = Field(0.25, description="The weight of positives in the focal loss. Negatives get the rest.")
    gamma: NonNegativeFloat = Field(2.0, description="How much less easy anchors count; 0 is plain cross-entropy.")


class DenseDetectConfig(DetectConfig):
    per_level: PositiveInt = Field(1000, description="Best pairs of an anchor and a class taken from each level.")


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
