"""StarGAN's networks. The generator's condition is all the attributes that its result should have."""

from itertools import pairwise

from paddle import Tensor, nn

from zoo.cv.image_translation.config import StarGANConfig, StarGANExperiment
from zoo.cv.image_translation.editors.network import Discriminator, Editor
from zoo.cv.image_translation.layers import (
    RELU,
    Convolutions,
    InstanceNorm,
    Residual,
    Unit,
    as_image,
    with_attributes,
)
from zoo.module import Module

_CONVOLUTIONS = Convolutions("pytorch")


def _unit(inputs: int, outputs: int, kernel: int, stride: int = 1, slope: float | None = RELU) -> Unit:
    conv = _CONVOLUTIONS.plain(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return Unit(conv, InstanceNorm(outputs, affine=True), slope)


def _doubling(outputs: int) -> Unit:
    return Unit(_CONVOLUTIONS.doubling(2 * outputs, outputs, 4, bias=False), InstanceNorm(outputs, affine=True), RELU)


class StarGenerator(Module):
    supports_channels_last = True

    def __init__(self, config: StarGANConfig, num_attributes: int) -> None:
        super().__init__()
        width = config.width
        inner = 4 * width
        self.layers = nn.Sequential(
            _unit(3 + num_attributes, width, 7),
            _unit(width, 2 * width, 4, 2),
            _unit(2 * width, inner, 4, 2),
            *(Residual(_unit(inner, inner, 3), _unit(inner, inner, 3, slope=None)) for _ in range(config.num_blocks)),
            _doubling(2 * width),
            _doubling(width),
            Unit(_CONVOLUTIONS.plain(width, 3, 7, 1, 3, bias=False)),
        )

    def forward(self, images: Tensor, target: Tensor) -> Tensor:
        """[N, 3, H, W] and [N, attributes] -> [N, 3, H, W]"""
        return as_image(self.layers(with_attributes([images], target)))


def build_stargan(config: StarGANExperiment, num_attributes: int) -> Editor:
    model = config.model
    widths = [3, *(model.discriminator_width << level for level in range(model.discriminator_layers))]
    trunk = [
        Unit(_CONVOLUTIONS.plain(inputs, outputs, 4, 2, 1, model.discriminator_bias), slope=model.discriminator_slope)
        for inputs, outputs in pairwise(widths)
    ]
    realness = Unit(_CONVOLUTIONS.plain(widths[-1], 1, 3, 1, 1, bias=False))
    attributes = Unit(_CONVOLUTIONS.dense(widths[-1], num_attributes, config.last_map, bias=False))
    return Editor(StarGenerator(model, num_attributes), Discriminator(trunk, [realness], [attributes]))
