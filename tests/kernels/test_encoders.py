"""The kernels of BERT and XLNet, against PyTorch in float64 and against Paddle's operators."""

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from paddle import nn

from tests.support import kernels_taken
from zoo import kernels
from zoo.kernels import ops
from zoo.kernels.relative_attention import RelativeTerms, relative_attention

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))


@pytest.mark.parametrize("form", ["none", "tanh"])
def test_gelu_is_pytorchs_over_its_whole_range(form):
    values = np.float32([*np.linspace(-12, 12, 4001), -1e4, 1e4, 1e-20])
    ours = paddle.to_tensor(values, stop_gradient=False)
    with kernels_taken() as taken, kernels.tuned(nn.Identity()):
        found = ops.gelu(ours, approximate=form == "tanh")
        assert np.isnan(ops.gelu(paddle.to_tensor([np.nan], "float32"), form == "tanh").item())
    found.sum().backward()
    theirs = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    expected = torch.nn.functional.gelu(theirs, approximate=form)
    expected.sum().backward()
    assert taken
    np.testing.assert_allclose(found.numpy(), expected.detach().numpy(), rtol=1e-6, atol=5e-7)
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=3e-6)


def attend(arrays, apart, mask, fast, rate=0.0):
    """The result, and the gradient of each array."""
    leaves = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    paddle.seed(0)
    with kernels.tuned(nn.Identity(), fast):
        y = relative_attention(*leaves[:3], RelativeTerms(*leaves[3:]), *map(paddle.to_tensor, (apart, mask)), rate)
    y.backward(paddle.to_tensor(np.random.default_rng(1).standard_normal(y.shape, np.float32)))
    return y.numpy(), [leaf.grad.numpy() for leaf in leaves]


def random_case(rows, heads, length, width):
    rng = np.random.default_rng(0)
    shapes = [*[(rows, heads, length, width)] * 3, (1, heads, 2 * length, width), *[(heads, width)] * 4]
    apart = rng.integers(2, size=(rows, 1, length, length)).astype(np.float32)
    mask = np.float32(-1e4) * (np.arange(length) >= rng.integers(1, length + 1, (rows, 1, 1, 1)))
    return [rng.standard_normal(shape, np.float32) for shape in shapes], apart, mask


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 19), st.integers(1, 18))
def test_relative_attention_is_the_same_on_the_fast_path(rows, heads, length, width):
    case = random_case(rows, heads, length, width)
    (found, gradients), (expected, theirs) = (attend(*case, fast) for fast in (True, False))
    for ours, plain in zip((found, *gradients), (expected, *theirs), strict=True):
        np.testing.assert_allclose(ours, plain, atol=3e-5 * max(np.abs(plain).max(), 1))


def test_its_gradient_follows_its_dropout():
    arrays, *others = random_case(2, 2, 5, 3)
    plain, _ = attend(arrays, *others, True)
    dropped, gradients = attend(arrays, *others, True, 0.4)
    assert np.abs(plain - dropped).max() > 0.1
    slopes = np.random.default_rng(1).standard_normal(plain.shape, np.float32)
    for at, gradient in enumerate(gradients):
        step = 1e-2 * gradient / np.linalg.norm(gradient)
        ahead, behind = (
            attend([*arrays[:at], arrays[at] + s, *arrays[at + 1 :]], *others, True, 0.4)[0] for s in (step, -step)
        )
        assert ((ahead - behind) * slopes).sum() / 2e-2 == pytest.approx(np.linalg.norm(gradient), rel=1e-2)
