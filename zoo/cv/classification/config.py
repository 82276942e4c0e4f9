"""Settings of the classification task."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, Tag

from readers.classification import ClassificationDataConfig
from readers.settings import Config, FromList
from zoo.cv.backbone_table import BackboneName, FirstProjection, Relu6
from zoo.experiment import EvalConfig, Experiment, ModelConfig, NetworkConfig
from zoo.runtime.imports import IMPORT_PATH

_Probability = Annotated[float, Field(ge=0, lt=1)]


class ClassifierConfig(ModelConfig):
    num_classes: PositiveInt | None = Field(None, description="Unset: from the data. If set, the data must agree.")


class VGGConfig(ClassifierConfig):
    name: str = "vgg"
    depth: Literal[11, 13, 16, 19] = Field(16, description="Layers with weights.")
    batch_norm: bool = Field(False, description="BatchNorm after every convolution.")
    conv_bias: bool = Field(True, description="As in torchvision; PaddleClas has none.")
    dropout: _Probability = Field(0.5, description="After each hidden layer.")
    width: PositiveFloat = Field(1.0, description="Multiplies every convolution's channels.")
    hidden: PositiveInt = Field(4096, description="Width of the two hidden layers.")
    pool_size: PositiveInt = Field(7, description="Side of the map that the hidden layers read.")


class _ResidualConfig(ClassifierConfig):
    dropout: _Probability = Field(0.0, description="Ahead of the classifier.")
    zero_init_residual: bool = Field(False, description="Start each block as its shortcut.")


class SEResNeXtConfig(_ResidualConfig):
    name: str = "se_resnext"
    depth: Literal[50, 101, 152] = Field(50, description="152 has 64 groups and a deep stem, the others 32 groups.")
    group_width: PositiveInt = Field(4, description="Channels per group in the first stage.")


class ResNetConfig(_ResidualConfig):
    name: str = "resnet"
    depth: Literal[18, 34, 50, 101, 152] = Field(50, description="Layers with weights.")
    vd: bool = Field(False, description="ResNet-vd (ResNet-D): a stem of three 3x3 layers, and shortcuts that average.")
    first_projection: FirstProjection = False


class BackboneClassifierConfig(ClassifierConfig):
    name: str = "backbone"
    backbone: BackboneName = Field("resnet50", description="Any of the backbones, or your own class.")
    backbone_width: float = Field(1.0, ge=1 / 16, description="Multiplies a built-in backbone's channels.")
    first_projection: FirstProjection = False
    relu6: Relu6 = False
    norm: Literal["batch", "frozen", "group"] = Field(
        "batch", description="`frozen` is BatchNorm whose statistics stay as they were loaded."
    )
    frozen_stages: int = Field(
        0, ge=0, description="Parts of a built-in backbone that do not learn; the stem is the first."
    )
    dropout: _Probability = Field(0.0, description="Ahead of the classifier.")


class OwnModelConfig(ClassifierConfig, NetworkConfig):
    """Of a user's own network or architecture."""


def _kind(section: Any) -> Any:
    name = section.get("name") if isinstance(section, dict) else getattr(section, "name", None)
    return "own" if isinstance(name, str) and IMPORT_PATH.fullmatch(name) else str(name)


AnyClassifier = Annotated[
    Annotated[VGGConfig, Tag("vgg")]
    | Annotated[SEResNeXtConfig, Tag("se_resnext")]
    | Annotated[ResNetConfig, Tag("resnet")]
    | Annotated[BackboneClassifierConfig, Tag("backbone")]
    | Annotated[OwnModelConfig, Tag("own")],
    Discriminator(
        _kind,
        custom_error_type="unknown_model",
        custom_error_message="model.name must be vgg, se_resnext, resnet, backbone, or your own package.module:Class",
    ),
]


class LossConfig(Config):
    label_smoothing: _Probability = Field(0.0, description="Share of the target spread over all classes.")
    class_weights: Annotated[tuple[NonNegativeFloat, ...], FromList] | Literal["auto"] | None = Field(
        None, description="One per class, or `auto` to offset their counts. In multi-label data, of the positives."
    )


class ClassificationEvalConfig(EvalConfig):
    threshold: float = Field(
        0.5, gt=0, lt=1, description="In multi-label data, the probability from which a class is predicted."
    )
    auc: bool | Literal["auto"] = Field(
        "auto", description="Score single-label AUC, which keeps every probability. `auto`: up to 256 MiB of them."
    )


class ClassificationExperiment(Experiment):
    model: AnyClassifier
    data: ClassificationDataConfig = ClassificationDataConfig()
    loss: LossConfig = LossConfig()
    eval: ClassificationEvalConfig = ClassificationEvalConfig()


class VGGExperiment(ClassificationExperiment):
    model: VGGConfig = VGGConfig()


class SEResNeXtExperiment(ClassificationExperiment):
    model: SEResNeXtConfig = SEResNeXtConfig()


class ResNetExperiment(ClassificationExperiment):
    model: ResNetConfig = ResNetConfig()


class BackboneClassifierExperiment(ClassificationExperiment):
    model: BackboneClassifierConfig = BackboneClassifierConfig()


class OwnClassifierExperiment(ClassificationExperiment):
    model: OwnModelConfig
