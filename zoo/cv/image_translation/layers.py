"""The layers that the generators and discriminators share. Shapes are [N, C, H, W], but each follows the layout."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F
from paddle.nn.initializer import Constant, Normal, Uniform

from zoo.kernels import fusion, layout, ops, pullbacks, tracing
from zoo.module import Module, fan_in_uniform

RELU = 0.0  # as the slope of a leaky one
Pullback = Callable[[Tensor], Tensor]  # a vector-Jacobian product: output gradient -> input gradient


class InstanceNorm(Module):
    """Always by each image's own statistics, also in evaluation."""

    supports_channels_last = True

    def __init__(self, channels: int, affine: bool, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.epsilon = epsilon
        self._is_affine = affine
        if affine:
            self.weight = self.create_parameter([channels], default_initializer=Constant(1.0))
            self.bias = self.create_parameter([channels], is_bias=True)

    def forward(self, x: Tensor, shortcut: Tensor | None = None, relu: bool = False) -> Tensor:
        affine = [self.weight, self.bias] if self._is_affine else []
        return ops.instance_norm(x, affine, self.epsilon, shortcut, relu)


@dataclass(frozen=True)
class Convolutions:
    """Makes them with the initial weights of a model's original code."""

    init: Literal["normal", "pytorch", "xavier"]

    def _attributes(self, shape: tuple[int, int, int], has_bias: bool, is_dense: bool = False) -> dict[str, Any]:
        """`shape` is the weight's, with the taps as one axis."""
        first, second, taps = shape
        if self.init == "pytorch":
            return {
                "weight_attr": fan_in_uniform(second * taps),
                "bias_attr": has_bias and fan_in_uniform(second * taps),
            }
        bound = math.sqrt(6 / (second * taps + first * (1 if is_dense else taps)))
        initializer = Normal(std=0.02) if self.init == "normal" else Uniform(-bound, bound)
        return {"weight_attr": paddle.ParamAttr(initializer=initializer), "bias_attr": None if has_bias else False}

    def plain(self, inputs: int, outputs: int, kernel: int, stride: int, padding: int, bias: bool) -> nn.Conv2D:
        return nn.Conv2D(
            inputs, outputs, kernel, stride, padding, **self._attributes((outputs, inputs, kernel**2), bias)
        )

    def dense(self, inputs: int, outputs: int, size: tuple[int, int], bias: bool) -> nn.Conv2D:
        """A fully connected layer on maps of `size`. As a convolution it is the same in either layout."""
        return nn.Conv2D(inputs, outputs, size, **self._attributes((outputs, inputs, math.prod(size)), bias, True))

    def doubling(self, inputs: int, outputs: int, kernel: int, bias: bool, extra: int = 0) -> nn.Conv2DTranspose:
        """`extra` is the output padding."""
        attributes = self._attributes((inputs, outputs, kernel**2), bias)
        return nn.Conv2DTranspose(inputs, outputs, kernel, 2, 1, extra, **attributes)


class Unit(Module):
    """A convolution, then a norm if there is one, then a leaky ReLU if it has a `slope`."""

    supports_channels_last = True

    def __init__(
        self,
        conv: nn.Layer,
        norm: nn.Layer | None = None,
        slope: float | None = None,
        reflection: int = 0,
        appends_zeros: bool = False,
    ) -> None:
        """`reflection` pads the input. `appends_zeros` adds a row and a column to the convolution's result."""
        super().__init__()
        self.conv = conv
        self.norm = norm
        self._slope = slope
        self._reflection = reflection
        self._appends_zeros = appends_zeros

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """`shortcut` is added after the norm."""
        if self._reflection:
            x = ops.reflection_pad(x, self._reflection)
        x = self.conv(x)
        if self._appends_zeros:
            x = F.pad(x, [0, 1, 0, 1], data_format=layout.data_format())
        return self._finished(x, shortcut)

    def _finished(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if isinstance(self.norm, InstanceNorm):
            y = self.norm(x, shortcut, self._slope == RELU)
        else:
            y = fusion.normalised(self.norm, x, shortcut, self._slope == RELU)
        if self._slope:
            y = ops.leaky_relu(y, self._slope)
        tracing.hold([x])
        return y

    def with_pullback(self, x: Tensor) -> tuple[Tensor, Pullback]:
        """For a plain convolution with zero padding, and an affine instance norm if it has a norm."""
        assert isinstance(self.conv, nn.Conv2D)
        conv = self.conv
        inner = conv(x)
        y = self._finished(inner)
        normalised = None if self.norm is None else inner

        def pullback(gradient: Tensor) -> Tensor:
            if self._slope is not None:
                gradient = pullbacks.through_leaky_relu(gradient, y, self._slope)
            if normalised is not None:
                assert isinstance(self.norm, InstanceNorm)
                gradient = pullbacks.through_instance_norm(gradient, normalised, self.norm.weight, self.norm.epsilon)
            return pullbacks.through_convolution(gradient, conv)

        return y, pullback


class Residual(Module):
    supports_channels_last = True

    def __init__(self, first: Unit, second: Unit) -> None:
        super().__init__()
        self.first = first
        self.second = second

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), x)


def with_attributes(maps: list[Tensor], vectors: Tensor) -> Tensor:
    """The maps joined, and then a constant map for each of the [N, attributes] values."""
    pixels = vectors.astype(maps[0].dtype).unsqueeze(layout.spatial_axes())
    return ops.concat([*maps, ops.expand_pixel(pixels, layout.sides(maps[0]))], layout.channel_axis())


def as_image(x: Tensor) -> Tensor:
    """A generator's last maps as pixels between -1 and 1, in float32."""
    return paddle.tanh(x.astype("float32"))
