"""Each fast path, forward and backward, against PyTorch in float64."""

import numpy as np
import paddle
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from paddle import nn
from torch.nn import functional as TF

from tests.support import kernels_taken, relative_error
from zoo import kernels
from zoo.kernels import convolution, ops, winograd
from zoo.kernels.arrays import pixel_shape
from zoo.kernels.geometry import Geometry, Window

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))
few = settings(max_examples=40, derandomize=True, deadline=None)
sides = st.integers(1, 19)


@pytest.fixture(autouse=True)
def one_torch_thread():
    torch.set_num_threads(1)


def compare(ours, theirs, *shapes, layer=None, offset=0.0, tolerance=2e-5):
    """`theirs` takes the inputs, and then the layer's parameters."""
    rng, layer = np.random.default_rng(0), layer or nn.Identity()
    inputs = [paddle.to_tensor(rng.normal(offset, 1, shape), "float32", stop_gradient=False) for shape in shapes]
    for parameter in layer.parameters():
        parameter.set_value(rng.normal(size=parameter.shape).astype(np.float32))
    leaves = [*inputs, *layer.parameters()]
    twins = [torch.tensor(leaf.numpy(), dtype=torch.float64, requires_grad=True) for leaf in leaves]
    with kernels_taken() as taken, kernels.tuned(layer, single_pass=True):
        result = ours(*inputs)
    assert taken
    expected = theirs(*twins)
    gradient = rng.normal(size=expected.shape).astype(np.float32)
    result.backward(paddle.to_tensor(gradient))
    expected.backward(torch.tensor(gradient, dtype=torch.float64))
    assert result.shape == list(expected.shape)
    assert relative_error(result.numpy(), expected.detach().numpy()) < tolerance
    for leaf, twin in zip(leaves, twins, strict=True):
        assert np.abs(leaf.grad.numpy() - twin.grad.numpy()).max() < tolerance * max(twin.grad.abs().max(), 1)


def compare_convolution(shape, out, taps, stride=1, padding=0, dilation=1, groups=1):
    layer = nn.Conv2D(shape[1], out, taps, stride, padding, dilation, groups)
    compare(layer, lambda *arrays: TF.conv2d(*arrays, stride, padding, dilation, groups), shape, layer=layer)
    pairs = [value if isinstance(value, tuple) else (value, value) for value in (stride, padding, dilation)]
    return type(
        convolution.method_for(Geometry(pixel_shape(shape, False), tuple(layer.weight.shape), Window(*pairs, groups)))
    ).__name__


@few
@given(st.data())
def test_any_convolution(data):
    groups, width, out = (data.draw(st.sampled_from(choices)) for choices in ([1, 1, 3, 8], [1, 2, 4, 5], [1, 4, 7]))
    taps, stride, padding = (data.draw(st.tuples(*[st.integers(*ends)] * 2)) for ends in ((1, 4), (1, 3), (0, 3)))
    shape, gap = (
        (data.draw(st.integers(1, 3)), groups * width, data.draw(sides), data.draw(sides)),
        data.draw(sides) // 8,
    )
    assume(all(size + 2 * pad > (gap + 1) * (k - 1) for size, pad, k in zip(shape[2:], padding, taps, strict=True)))
    compare_convolution(shape, groups * out, taps, stride, padding, gap + 1, groups)


@pytest.mark.parametrize("stride", [1, 2, 3, (1, 2)])
@pytest.mark.parametrize(("padding", "dilation"), [(1, 1), (0, 1), (3, 1), (2, 2), (6, 6), ((0, 5), (1, 2))])
def test_depthwise_3x3_at_each_edge(stride, padding, dilation):
    shapes = [(2, 19, 8, 11), (1, 32, 7, 4), (1, 512, 3, 3), *([(3, 2, 1, 1), (1, 8, 2, 2)] if padding == 1 else [])]
    for shape in shapes:
        assert compare_convolution(shape, shape[1], 3, stride, padding, dilation, shape[1]) == "Grouped"


@few
@given(
    st.integers(1, 3), sides, sides, st.sampled_from([3, 1]), st.integers(0, 1), st.integers(0, 1), st.integers(1, 40)
)
def test_winograd_at_any_size_and_however_it_is_cut(count, height, width, across, above, left, band):
    left *= across // 2
    assume(height + 2 * above > 2 and width + 2 * left >= across)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "MIN_CHANNELS": 1,
            "_MIN_TILES": 1,
            "_MAX_PRODUCTS": 99,
            "_BAND_TILES": band,
            "_BAND_VALUES": 1,
        }.items():
            patch.setattr(winograd, name, value)
        patch.setattr(convolution, "method_for", convolution.method_for.__wrapped__)
        assert compare_convolution((count, 3, height, width), 5, (3, across), padding=(above, left)) == "Winograd"


@pytest.mark.parametrize(
    ("method", "shape", "out", "taps", "window"),
    [
        ("Winograd", (2, 48, 57, 70), 32, 3, {"padding": 1}),
        ("Winograd", (1, 32, 10, 402), 40, (3, 1), {"padding": (1, 0)}),
        ("Pointwise", (3, 8, 15, 15), 5, 1, {}),
        ("Pointwise", (70, 8, 7, 7), 5, 1, {}),
        ("Unfolded", (3, 8, 33, 17), 5, 1, {"stride": 2}),
        ("Pointwise", (2, 8, 1, 1), 5, 1, {}),
        ("Pointwise", (1, 1, 1, 1), 1, 1, {}),
        ("Grouped", (2, 40, 130, 130), 40, 3, {"padding": 1, "groups": 40}),
        ("Grouped", (2, 48, 120, 120), 48, 3, {"padding": 1, "groups": 12, "stride": 2}),
        ("Unfolded", (5, 3, 130, 130), 16, 7, {"padding": 3, "stride": 2}),
        ("Grouped", (2, 24, 17, 9), 24, 3, {"padding": 12, "dilation": 12, "groups": 24}),
        ("Grouped", (2, 24, 17, 30), 24, 3, {"padding": 12, "dilation": 12, "groups": 24}),
        ("Grouped", (2, 24, 17, 19), 24, 3, {"padding": 6, "dilation": 6, "groups": 24}),
        ("Winograd", (3, 32, 21, 23), 32, 3, {"padding": 2, "dilation": 2}),
    ],
)
def test_convolutions_that_are_cut_into_parts(method, shape, out, taps, window):
    assert compare_convolution(shape, out, taps, **window) == method


@pytest.mark.parametrize(("taps", "stride", "groups"), [(2, 2, 1), (3, 2, 2), (1, 1, 1), (1, 2, 1), (3, 1, 1)])
def test_transposed_convolution(taps, stride, groups):
    layer = nn.Conv2DTranspose(32, 36, taps, stride, groups=groups)
    compare(layer, lambda *arrays: TF.conv_transpose2d(*arrays, stride, groups=groups), (3, 32, 9, 14), layer=layer)


@few
@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), sides)
def test_linear(shape, width):
    layer = nn.Linear(shape[-1], width)
    compare(layer, lambda x, weight, bias: x @ weight + bias, shape, layer=layer)


@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize(("shape", "groups"), [((2, 12, 9, 7), 3), ((1, 8, 1, 1), 1), ((3, 6, 4, 4), 6)])
def test_norms(shape, groups, offset):
    layer = nn.GroupNorm(groups, shape[1])
    compare(layer, lambda x, *affine: TF.group_norm(x, groups, *affine), shape, layer=layer, offset=offset)
    layer, rows = nn.LayerNorm(shape[1]), (shape[0], shape[2], shape[1])
    compare(layer, lambda x, *affine: TF.layer_norm(x, shape[1:2], *affine), rows, layer=layer, offset=offset)


@few
@given(sides, sides, sides, sides, st.booleans())
def test_resize(height, width, new_height, new_width, corners):
    assume(min(height, width, new_height, new_width) > 1)
    size = (new_height, width if new_width % 3 == 0 else new_width)
    compare(
        lambda x: ops.resize_bilinear(x, size, corners),
        lambda x: TF.interpolate(x, size, mode="bilinear", align_corners=corners),
        (2, 3, height, width),
    )


@pytest.mark.parametrize("window", [(2, 2, 0), (3, 2, 1), (1, 2, 0), ([1, 2], [1, 2], 0)])
@pytest.mark.parametrize("shape", [(2, 20, 9, 8), (1, 3, 2, 5)])
def test_max_pooling(shape, window):
    compare(lambda x: ops.max_pool2d(x, *window), lambda x: TF.max_pool2d(x, *window), shape)


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), (1, 1, 1, 1), (3, 17, 1, 1), (1, 20, 150, 130)])
def test_the_rest(shape):
    compare(ops.relu, torch.relu, shape)
    compare(lambda x: ops.relu6(8 * x), lambda x: TF.relu6(8 * x), shape)
    compare(ops.gate, lambda x, gains: x * gains[..., None, None], shape, shape[:2])
    compare(ops.global_mean, lambda x: x.mean((2, 3)), shape)
    compare(ops.mean_row, lambda x: x.mean(0), shape[1:3])
    compare(lambda x: ops.transpose(x, [0, 2, 3, 1]), lambda x: x.permute(0, 2, 3, 1), shape)
    compare(ops.softmax, lambda x: x.softmax(-1), shape)
    compare(ops.log_softmax, lambda x: x.log_softmax(-1), shape)
    compare(ops.log_softmax_of_maps, lambda x: x.log_softmax(1), shape)
    labels, rows = np.arange(shape[1] * shape[2]) % shape[3], (shape[1] * shape[2], shape[3])
    compare(
        lambda x: ops.cross_entropy(x, paddle.to_tensor(labels)),
        lambda x: TF.cross_entropy(x, torch.tensor(labels), reduction="none"),
        rows,
    )
