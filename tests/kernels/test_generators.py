"""The kernels of the GANs against stock Paddle, and their input gradients against PyTorch's second derivative."""

import numpy as np
import paddle
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from paddle import nn

from tests.kernels.test_against_paddle import compare, counts, maps, pairs, seeds, sizes
from zoo import kernels
from zoo.cv.image_translation.layers import InstanceNorm, Unit
from zoo.kernels import layout, ops
from zoo.kernels.convolution import method_for
from zoo.kernels.geometry import Geometry, Window
from zoo.kernels.mirrored import Mirrored

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))


@given(maps, st.sampled_from([0.0, 0.01, 0.2]), seeds)
def test_leaky_relu(shape, slope, seed):
    compare(lambda x: ops.leaky_relu(x, slope), shape, seed=seed)


@given(maps, st.integers(1, 3), st.booleans(), seeds)
@example((1, 3, 4, 4), 3, False, 0)
def test_reflection_padding(shape, width, channels_last, seed):
    count, channels, *sides = shape

    def padded(x):
        with layout.channels_last(channels_last):
            return ops.reflection_pad(x, width)

    with layout.channels_last(channels_last):
        shape = layout.shape(count, channels, [max(side, width + 1) for side in sides])
    compare(padded, shape, seed=seed)


@given(maps, sizes, pairs(1, 4), pairs(1, 3), pairs(0, 2), pairs(0, 2), st.booleans(), seeds)
@example((2, 16, 16, 17), 16, (3, 3), (1, 1), (1, 1), (0, 0), True, 0)  # by Winograd's method
@example((1, 2, 7, 8), 9, (4, 4), (1, 1), (2, 1), (0, 0), True, 0)  # by the mirrored one
def test_transposed_convolution_with_padding(shape, out, taps, stride, padding, extra, bias, seed):
    extra = [min(side, step - 1) for side, step in zip(extra, stride, strict=True)]
    assume(all((n - 1) * s + k > 2 * p for n, s, k, p in zip(shape[2:], stride, taps, padding, strict=True)))
    compare(nn.Conv2DTranspose(shape[1], out, taps, stride, padding, extra, bias_attr=bias and None), shape, seed=seed)


@given(counts, counts, pairs(4, 7), pairs(8, 17), pairs(1, 2), st.booleans(), seeds)
def test_a_large_kernel_with_few_outputs(count, out, taps, sides, dilation, bias, seed):
    padding = tuple(gap * (k - 1) // 2 for gap, k in zip(dilation, taps, strict=True))
    inputs = 4 * out + seed % 7
    geometry = Geometry((count, *sides, inputs), (out, inputs, *taps), Window((1, 1), padding, dilation))
    assert isinstance(method_for(geometry), Mirrored)
    layer = nn.Conv2D(inputs, out, taps, 1, padding, dilation, bias_attr=bias and None)
    compare(layer, (count, inputs, *sides), seed=seed)


@given(counts, sizes, sizes, pairs(2, 4), st.booleans(), st.sampled_from([None, 0.0, 0.2]), st.booleans(), seeds)
def test_a_units_input_gradient_and_its_gradients_are_pytorchs(count, inputs, out, sides, has_norm, slope, fast, seed):
    torch = pytest.importorskip("torch")
    F = torch.nn.functional
    rng = np.random.default_rng(seed)
    unit = Unit(nn.Conv2D(inputs, out, 4, 2, 1, bias_attr=False), InstanceNorm(out, True) if has_norm else None, slope)
    x = paddle.to_tensor(rng.normal(size=(count, inputs, 2 * sides[0], 2 * sides[1])), "float32", stop_gradient=False)
    incoming = paddle.to_tensor(rng.normal(size=(count, out, *sides)), "float32", stop_gradient=False)
    for parameter in unit.parameters():
        parameter.set_value(rng.normal(size=parameter.shape).astype(np.float32))
    leaves = [x, incoming, *unit.parameters()]
    theirs = [torch.tensor(leaf.numpy(), dtype=torch.float64, requires_grad=True) for leaf in leaves]
    with kernels.tuned(unit, fast, single_pass=True):
        found = unit.with_pullback(x)[1](incoming)
        (found * found).sum().backward()
    y = F.conv2d(theirs[0], theirs[2], None, 2, 1)
    y = F.instance_norm(y, weight=theirs[3], bias=theirs[4]) if has_norm else y
    (expected,) = torch.autograd.grad(
        y if slope is None else F.leaky_relu(y, slope), theirs[0], theirs[1], create_graph=True
    )
    expected.square().sum().backward()
    results = [(found, expected), *((ours.grad, other.grad) for ours, other in zip(leaves, theirs, strict=True))]
    for ours, other in results:
        wanted = np.zeros(1) if other is None else other.detach().numpy()
        np.testing.assert_allclose(0 if ours is None else ours.numpy(), wanted, atol=2e-3 * np.abs(wanted).max() + 1e-4)
