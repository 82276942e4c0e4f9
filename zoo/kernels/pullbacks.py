"""The gradients of layers with respect to their inputs, written as forward passes.

A loss that holds such a gradient, as a gradient penalty does, then needs only an ordinary backward pass. So it runs on
the optimised kernels, in mixed precision and in a memory trace, unlike `paddle.grad(create_graph=True)`.
Each function takes the `gradient` with respect to the layer's output.
"""

import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from zoo.kernels import convolution, elementwise, ops, paths, tracing
from zoo.kernels.switch import takes
from zoo.runtime import layout


def through_convolution(gradient: Tensor, layer: nn.Conv2D) -> Tensor:
    """For a layer with zero padding, whose strides reach the last row and column of its input."""
    window = paths.window_of(layer)
    assert window is not None
    if takes(gradient, layer.weight):
        last = layout.is_channels_last()
        return convolution.conv2d_transpose(gradient, layer.weight, None, window=window, channels_last=last)
    mark = tracing.start()
    result = F.conv2d_transpose(gradient, layer.weight, **window._asdict(), data_format=layout.data_format())
    return tracing.as_kernel(mark, result, [gradient, layer.weight])


def through_leaky_relu(gradient: Tensor, result: Tensor, slope: float) -> Tensor:
    if takes(gradient, result):
        return elementwise.leaky_relu_gradient(gradient, result.detach(), slope=slope)
    mark = tracing.start()
    return tracing.as_kernel(mark, paddle.where(result > 0, gradient, gradient * slope), [result])


def _centred(x: Tensor) -> Tensor:
    means = ops.global_mean(x).unsqueeze(layout.spatial_axes())
    return x + ops.expand_pixel(-means, layout.sides(x))


def through_instance_norm(gradient: Tensor, x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    """`x` is the norm's input. It is computed in float32, since the terms nearly cancel."""
    centred = _centred(x.astype("float32"))
    incoming = _centred(gradient.astype("float32"))
    variances = ops.global_mean(centred * centred) + epsilon
    gains = scale * paddle.rsqrt(variances)
    along_input = ops.gate(centred, -gains * ops.global_mean(incoming * centred) / variances)
    return ops.gate(incoming, gains, along_input).astype(x.dtype)
