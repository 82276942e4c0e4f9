"""Settings of the classification task."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, Tag

from readers.classification import ClassificationDataConfig
from readers.settings import IMPORT_PATH, Config, FractionBelowOne, FromList
from zoo.cv.backbone_table import BackboneName, FirstProjection, Relu6
from zoo.experiment import EvalConfig, Experiment, ModelConfig, NetworkConfig


class ClassifierConfig(ModelConfig):
    num_classes: PositiveInt | None = Field(None, description="Unset: from the data. If set, the data must agree.")


class VGGConfig(ClassifierConfig):
    name: str = "vgg"
    depth: Literal[11, 13, 16, 19] = Field(16, description="Number of layers with weights.")
    batch_norm: bool = Field(False, description="BatchNorm after every convolution.")
    conv_bias: bool = Field(True, description="Give the convolutions biases, as torchvision does. PaddleClas has none.")
    dropout: FractionBelowOne = Field(0.5, description="Dropout rate after each hidden layer.")
    width: PositiveFloat = Field(1.0, description="Multiplies every convolution's channels.")
    hidden: PositiveInt = Field(4096, description="Width of the two hidden layers.")
    pool_size: PositiveInt = Field(7, description="Side of the pooled feature map ahead of the hidden layers.")


class _ResidualConfig(ClassifierConfig):
    dropout: FractionBelowOne = Field(0.0, description="Dropout rate ahead of the classifier.")
    zero_init_residual: bool = Field(
        False, description="Initialise the last BatchNorm scale of each residual block to zero."
    )


class SEResNeXtConfig(_ResidualConfig):
    name: str = "se_resnext"
    depth: Literal[50, 101, 152] = Field(50, description="152 has 64 groups and a deep stem, the others 32 groups.")
    group_width: PositiveInt = Field(4, description="Channels per group in the first stage.")


class ResNetConfig(_ResidualConfig):
    name: str = "resnet"
    depth: Literal[18, 34, 50, 101, 152] = Field(50, description="Number of layers with weights.")
    vd: bool = Field(
        False, description="ResNet-vd (ResNet-D): a stem of three 3x3 layers, and average pooling in the shortcuts."
    )
    first_projection: FirstProjection = False


class BackboneClassifierConfig(ClassifierConfig):
    name: str = "backbone"
    backbone: BackboneName = Field(
        "resnet50", description="A built-in backbone's name, or your own `package.module:Class`."
    )
    backbone_width: float = Field(1.0, ge=1 / 16, description="Multiplies a built-in backbone's channels.")
    first_projection: FirstProjection = False
    relu6: Relu6 = False
    norm: Literal["batch", "frozen", "group"] = Field(
        "batch", description="The normalisation layer. `frozen` is BatchNorm with fixed running statistics."
    )
    frozen_stages: int = Field(
        0, ge=0, description="Number of frozen stages of a built-in backbone. The stem counts as the first."
    )
    dropout: FractionBelowOne = Field(0.0, description="Dropout rate ahead of the classifier.")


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
    label_smoothing: FractionBelowOne = Field(
        0.0, description="Label smoothing: the fraction of the target that is spread over all classes."
    )
    class_weights: Annotated[tuple[NonNegativeFloat, ...], FromList] | Literal["auto"] | None = Field(
        None,
        description="A weight for each class, or `auto` for inverse frequencies. With multi-label data they weight "
        "the positives.",
    )


class ClassificationEvalConfig(EvalConfig):
    threshold: float = Field(
        0.5, gt=0, lt=1, description="With multi-label data, a class is predicted at this probability or above."
    )
    auc: bool | Literal["auto"] = Field(
        "auto",
        description="Compute single-label AUC, which keeps every probability in memory. `auto`: if they fit in 256 "
        "MiB.",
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
