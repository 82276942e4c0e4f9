"""Settings of image-to-image translation, and of its three models."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from readers.image_translation import ImageTranslationDataConfig
from readers.settings import Config, FractionBelowOne, MayBePath, NoneAsText, PathText, PathTexts
from zoo.experiment import EvalConfig, Experiment, ModelConfig

RESIDUAL_STRIDE = 4  # of the generators of CycleGAN and StarGAN
_MIN_SIDE = 16  # SSIM's window has 11 pixels, and an export is also tried at half the size
_Depth = Annotated[int, Field(ge=1, le=10)]


class TranslateConfig(Config):
    direction: Literal["AtoB", "BtoA"] | None = Field(
        None, description="With two domains: translate from the first to the second, or back."
    )
    add: PathTexts = Field((), description="The attributes that `predict` adds, or the domain that it translates to.")
    remove: PathTexts = Field((), description="The attributes that `predict` removes.")
    source: PathTexts | None = Field(None, description="All the attributes that the inputs have. Unset: not known.")

    @model_validator(mode="after")
    def _direction_or_attributes(self) -> "TranslateConfig":
        if self.direction and (self.add or self.remove):
            raise ValueError("set either translate.direction, or translate.add and translate.remove")
        return self


class TranslationEvalConfig(EvalConfig):
    classifier: Annotated[PathText | None, MayBePath()] = Field(
        None,
        description="For the Fréchet distance: a classifier (a run or a Hugging Face Hub name), or the Inception "
        "weights of FID.",
    )
    attributes: PathTexts | None = Field(None, description="The attributes that evaluation edits, in turn. Unset: all.")


class TranslatorConfig(ModelConfig):
    name: str
    width: PositiveInt = Field(64, description="Channels of the generator's first layer.")
    discriminator_width: PositiveInt = Field(64, description="Channels of the discriminator's first layer.")


class ImageTranslationExperiment(Experiment):
    model: TranslatorConfig
    data: ImageTranslationDataConfig = ImageTranslationDataConfig()
    eval: TranslationEvalConfig = TranslationEvalConfig()
    translate: TranslateConfig = TranslateConfig()

    @property
    def stride(self) -> int:
        """The generator takes images whose sides are multiples of this."""
        return 1

    @model_validator(mode="after")
    def _suits_the_generator(self) -> "ImageTranslationExperiment":
        least = -(-_MIN_SIDE // self.stride) * self.stride
        for key, size in (("image_size", self.data.size), ("eval_size", self.data.size_in_evaluation)):
            if any(side % self.stride or side < least for side in size):
                raise ValueError(
                    f"data.{key} is {list(size)}, which the generator cannot output; choose sides that are multiples "
                    f"of {self.stride}, and at least {least}"
                )
        return self


class CycleGANConfig(TranslatorConfig):
    name: str = "cyclegan"
    num_blocks: NonNegativeInt = Field(9, description="Residual blocks in each generator.")
    discriminator_layers: _Depth = Field(3, description="Strided layers of each PatchGAN discriminator.")
    norm: Literal["instance", "batch"] = Field(
        "instance", description="The normalisation layer of the generators and discriminators."
    )
    output_padding: bool = Field(
        True,
        description="Use output padding in the transposed convolutions. False pads with zeros, as "
        "PaddlePaddle/models does.",
    )
    pool_size: NonNegativeInt = Field(50, description="Size of each discriminator's pool of earlier generated images.")


class CycleLossConfig(Config):
    cycle: NonNegativeFloat = Field(10.0, description="Weight of the cycle-consistency loss (L1).")
    identity: NonNegativeFloat = Field(5.0, description="Weight of the identity loss (L1).")


class CycleGANExperiment(ImageTranslationExperiment):
    model: CycleGANConfig = CycleGANConfig()
    loss: CycleLossConfig = CycleLossConfig()

    @property
    def stride(self) -> int:
        return RESIDUAL_STRIDE

    @model_validator(mode="after")
    def _suits_the_discriminator(self) -> "CycleGANExperiment":
        least = 3 << self.model.discriminator_layers
        if min(self.data.size) < least:
            raise ValueError(
                f"data.image_size is {list(self.data.size)}, but the discriminator needs {least} pixels; "
                "raise it, or lower model.discriminator_layers"
            )
        return self


class EditorConfig(TranslatorConfig):
    discriminator_layers: _Depth = Field(6, description="Strided layers of the discriminator.")
    critic_steps: PositiveInt = Field(5, description="Discriminator updates per generator update (`n_critic`).")


class EditorLossConfig(Config):
    penalty: NonNegativeFloat = Field(10.0, description="Weight of the gradient penalty.")
    real_attributes: NonNegativeFloat = Field(1.0, description="Weight of the discriminator's attribute loss.")
    fake_attributes: NonNegativeFloat = Field(1.0, description="Weight of the generator's attribute loss.")
    reconstruction: NonNegativeFloat = Field(10.0, description="Weight of the reconstruction loss (L1).")
    identity: NonNegativeFloat = Field(
        0.0, description="Weight of an L1 identity loss on images whose attributes stay the same. The papers have none."
    )


class EditorExperiment(ImageTranslationExperiment):
    model: EditorConfig
    loss: EditorLossConfig = EditorLossConfig()

    @property
    def last_map(self) -> tuple[int, int]:
        """The height and width of the discriminator's last feature map."""
        height, width = self.data.size
        return height >> self.model.discriminator_layers, width >> self.model.discriminator_layers

    @model_validator(mode="after")
    def _suits_the_discriminator(self) -> "EditorExperiment":
        stride = 1 << self.model.discriminator_layers
        if any(side % stride for side in self.data.size):
            raise ValueError(
                f"data.image_size is {list(self.data.size)}, but the discriminator needs multiples of {stride}; "
                "change it, or lower model.discriminator_layers"
            )
        return self


class StarGANConfig(EditorConfig):
    name: str = "stargan"
    num_blocks: NonNegativeInt = Field(6, description="Residual blocks in the generator.")
    discriminator_slope: FractionBelowOne = Field(
        0.01, description="Negative slope of the discriminator's leaky ReLUs."
    )
    discriminator_bias: bool = Field(True, description="Whether the discriminator's strided layers have biases.")


class StarGANExperiment(EditorExperiment):
    model: StarGANConfig = StarGANConfig()

    @property
    def stride(self) -> int:
        return RESIDUAL_STRIDE


class STGANConfig(EditorConfig):
    name: str = "stgan"
    num_layers: Annotated[int, Field(ge=2, le=10)] = Field(5, description="Layers in the encoder, and in the decoder.")
    norm_momentum: FractionBelowOne = Field(
        0.999, description="BatchNorm momentum: the weight of the old running statistics. Lower it for a short run."
    )
    discriminator_layers: _Depth = Field(5, description="Strided layers of the discriminator.")
    discriminator_hidden: PositiveInt = Field(
        1024, description="Width of the hidden layer in each of the discriminator's two heads."
    )
    discriminator_norm: Annotated[Literal["instance", "none"], NoneAsText] = Field(
        "instance", description="The normalisation layer after each strided layer of the discriminator."
    )


class STGANLossConfig(EditorLossConfig):
    fake_attributes: NonNegativeFloat = Field(10.0, description="Weight of the generator's attribute loss.")
    reconstruction: NonNegativeFloat = Field(100.0, description="Weight of the reconstruction loss (L1).")


class STGANExperiment(EditorExperiment):
    model: STGANConfig = STGANConfig()
    loss: STGANLossConfig = STGANLossConfig()

    @property
    def stride(self) -> int:
        return 1 << self.model.num_layers

    @model_validator(mode="after")
    def _leaves_something_to_normalise(self) -> "STGANExperiment":
        if self.model.discriminator_norm == "instance" and self.last_map == (1, 1):
            raise ValueError(
                "the discriminator's last feature map has one pixel, which instance norm would erase; lower "
                "model.discriminator_layers, or raise data.image_size"
            )
        return self
