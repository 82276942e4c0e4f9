"""STGAN's networks. The generator's condition is the change of each attribute: -1, 0 or 1."""

from itertools import pairwise

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from zoo.cv.image_translation.config import STGANConfig, STGANExperiment
from zoo.cv.image_translation.editors.network import Discriminator, Editor
from zoo.cv.image_translation.layers import RELU, Convolutions, InstanceNorm, Unit, as_image, with_attributes
from zoo.cv.layers import Norm
from zoo.kernels import layout, ops
from zoo.module import Module

_CONVOLUTIONS = Convolutions("xavier")
_MAX_WIDTH = 1024
_SLOPE = 0.2
# The defaults of TensorFlow's slim, in which the original is written.
_BATCH_NORM_EPSILON = 1e-3
_INSTANCE_NORM_EPSILON = 1e-6


def _widths(first: int, count: int) -> list[int]:
    return [min(first << level, _MAX_WIDTH) for level in range(count)]


class TransferUnit(Module):
    """A selective transfer unit: a GRU cell that edits one of the encoder's maps on its way to the decoder."""

    supports_channels_last = True

    def __init__(self, state_channels: int, channels: int) -> None:
        super().__init__()
        self.upsample = _CONVOLUTIONS.doubling(state_channels, channels, 4, bias=True)
        self.reset = _CONVOLUTIONS.plain(2 * channels, channels, 3, 1, 1, bias=True)
        self.update = _CONVOLUTIONS.plain(2 * channels, channels, 3, 1, 1, bias=True)
        self.candidate = _CONVOLUTIONS.plain(2 * channels, channels, 3, 1, 1, bias=True)

    def forward(self, skip: Tensor, deeper_state: Tensor, change: Tensor) -> tuple[Tensor, Tensor]:
        """[N, C, H, W], [N, C', H / 2, W / 2] and [N, attributes] -> the edited map and the state, as `skip`"""
        axis = layout.channel_axis()
        state = self.upsample(with_attributes([deeper_state], change))
        both = ops.concat([skip, state], axis)
        kept = F.sigmoid(self.reset(both)) * state
        candidate = paddle.tanh(self.candidate(ops.concat([skip, kept], axis)))
        return state + F.sigmoid(self.update(both)) * (candidate - state), kept


class Encoder(Module):
    supports_channels_last = True

    def __init__(self, widths: list[int], norm: Norm) -> None:
        super().__init__()
        self.layers = nn.LayerList(
            Unit(_CONVOLUTIONS.plain(inputs, outputs, 4, 2, 1, bias=False), norm(outputs), _SLOPE)
            for inputs, outputs in pairwise([3, *widths])
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        """[N, 3, H, W] -> each layer's maps, the deepest first"""
        maps = [images]
        for layer in self.layers:
            maps.append(layer(maps[-1]))
        return maps[:0:-1]


class Decoder(Module):
    supports_channels_last = True

    def __init__(self, widths: list[int], num_attributes: int, norm: Norm) -> None:
        """`widths` are the encoder's, the deepest first."""
        super().__init__()
        self.transfers = nn.LayerList(TransferUnit(deeper + num_attributes, own) for deeper, own in pairwise(widths))
        inputs = [num_attributes + count for count in (widths[0], *map(sum, pairwise(widths)))]
        self.layers = nn.LayerList(
            Unit(_CONVOLUTIONS.doubling(count, outputs, 4, bias=False), norm(outputs), RELU)
            for count, outputs in zip(inputs[:-1], widths[:-1], strict=True)
        )
        self.last = _CONVOLUTIONS.doubling(inputs[-1], 3, 4, bias=True)

    def forward(self, maps: list[Tensor], change: Tensor) -> Tensor:
        """The encoder's maps and [N, attributes] -> [N, 3, H, W]"""
        state = maps[0]
        x = with_attributes([state], change)
        for level in range(len(self.layers)):
            edited, state = self.transfers[level](maps[level + 1], state, change)
            x = with_attributes([self.layers[level](x), edited], change)
        return as_image(self.last(x))


class SelectiveGenerator(Module):
    supports_channels_last = True

    def __init__(self, config: STGANConfig, num_attributes: int) -> None:
        super().__init__()
        widths = _widths(config.width, config.num_layers)
        norm = Norm(epsilon=_BATCH_NORM_EPSILON, momentum=config.norm_momentum)
        self.encoder = Encoder(widths, norm)
        self.decoder = Decoder(widths[::-1], num_attributes, norm)

    def forward(self, images: Tensor, change: Tensor) -> Tensor:
        """[N, 3, H, W] and [N, attributes] -> [N, 3, H, W]"""
        return self.decoder(self.encoder(images), change)


def build_stgan(config: STGANExperiment, num_attributes: int) -> Editor:
    model = config.model
    widths = _widths(model.discriminator_width, model.discriminator_layers)
    has_norm = model.discriminator_norm == "instance"

    def strided(inputs: int, outputs: int) -> Unit:
        norm = InstanceNorm(outputs, affine=True, epsilon=_INSTANCE_NORM_EPSILON) if has_norm else None
        return Unit(_CONVOLUTIONS.plain(inputs, outputs, 4, 2, 1, bias=not has_norm), norm, _SLOPE)

    def head(outputs: int) -> list[Unit]:
        hidden = _CONVOLUTIONS.dense(widths[-1], model.discriminator_hidden, config.last_map, bias=True)
        return [
            Unit(hidden, slope=_SLOPE),
            Unit(_CONVOLUTIONS.dense(model.discriminator_hidden, outputs, (1, 1), True)),
        ]

    trunk = [strided(inputs, outputs) for inputs, outputs in pairwise([3, *widths])]
    return Editor(SelectiveGenerator(model, num_attributes), Discriminator(trunk, head(1), head(num_attributes)))
