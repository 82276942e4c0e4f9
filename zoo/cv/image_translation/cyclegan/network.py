"""CycleGAN's two residual generators and two PatchGAN discriminators."""

from paddle import Tensor, nn

from zoo.cv.image_translation.config import CycleGANConfig
from zoo.cv.image_translation.layers import RELU, Convolutions, InstanceNorm, Residual, Unit, as_image
from zoo.cv.layers import BATCH_NORM
from zoo.module import Module

_CONVOLUTIONS = Convolutions("normal")
_SLOPE = 0.2
_MAX_WIDENING = 8  # of the discriminator's first width


def _norm(config: CycleGANConfig, channels: int) -> nn.Layer:
    return InstanceNorm(channels, affine=False) if config.norm == "instance" else BATCH_NORM(channels)


class Generator(Module):
    supports_channels_last = True

    def __init__(self, config: CycleGANConfig) -> None:
        super().__init__()
        width = config.width
        bias = config.norm == "instance"

        def reflected(inputs: int, outputs: int, kernel: int, slope: float | None) -> Unit:
            conv = _CONVOLUTIONS.plain(inputs, outputs, kernel, 1, 0, bias)
            return Unit(conv, _norm(config, outputs), slope, reflection=kernel // 2)

        def down(inputs: int) -> Unit:
            return Unit(_CONVOLUTIONS.plain(inputs, 2 * inputs, 3, 2, 1, bias), _norm(config, 2 * inputs), RELU)

        def up(outputs: int) -> Unit:
            conv = _CONVOLUTIONS.doubling(2 * outputs, outputs, 3, bias, int(config.output_padding))
            return Unit(conv, _norm(config, outputs), RELU, appends_zeros=not config.output_padding)

        def block() -> Residual:
            return Residual(reflected(4 * width, 4 * width, 3, RELU), reflected(4 * width, 4 * width, 3, None))

        self.layers = nn.Sequential(
            reflected(3, width, 7, RELU),
            down(width),
            down(2 * width),
            *(block() for _ in range(config.num_blocks)),
            up(2 * width),
            up(width),
            Unit(_CONVOLUTIONS.plain(width, 3, 7, 1, 0, bias=True), reflection=3),
        )

    def forward(self, images: Tensor) -> Tensor:
        """[N, 3, H, W] -> the same"""
        return as_image(self.layers(images))


class PatchDiscriminator(Module):
    supports_channels_last = True

    def __init__(self, config: CycleGANConfig) -> None:
        super().__init__()
        depth = config.discriminator_layers
        widths = [config.discriminator_width * min(1 << level, _MAX_WIDENING) for level in range(depth + 1)]
        units = [Unit(_CONVOLUTIONS.plain(3, widths[0], 4, 2, 1, bias=True), slope=_SLOPE)]
        for level in range(1, depth + 1):
            stride = 2 if level < depth else 1
            conv = _CONVOLUTIONS.plain(widths[level - 1], widths[level], 4, stride, 1, config.norm == "instance")
            units.append(Unit(conv, _norm(config, widths[level]), _SLOPE))
        self.layers = nn.Sequential(*units, Unit(_CONVOLUTIONS.plain(widths[-1], 1, 4, 1, 1, bias=True)))

    def forward(self, images: Tensor) -> Tensor:
        """[N, 3, H, W] -> how real each patch looks, [N, patches] in float32"""
        return self.layers(images).astype("float32").flatten(1)


class CycleGAN(Module):
    """`discriminator_a` judges images of domain A."""

    supports_channels_last = True

    def __init__(self, config: CycleGANConfig) -> None:
        super().__init__()
        self.generator_a_to_b = Generator(config)
        self.generator_b_to_a = Generator(config)
        self.discriminator_a = PatchDiscriminator(config)
        self.discriminator_b = PatchDiscriminator(config)

    def forward(self, images: Tensor) -> Tensor:
        """From domain A to B. [N, 3, H, W] -> the same"""
        return self.generator_a_to_b(images)
