"""Comparing a kernel's result and gradients with PyTorch's in float64, at random sizes."""

import numpy as np
import paddle
import torch
from hypothesis import strategies as st
from paddle import nn

from tests.support import kernels_taken
from zoo import kernels

sizes = st.sampled_from([1, 1, 2, 3, 7, 8, 9, 16, 17])
flags = st.booleans()
seeds = st.integers(0, 2**16)


class Layers(nn.LayerList):
    supports_channels_last = True


def compare(ours, theirs, *shapes, layers=(), last=True, seed=0, tolerance=5e-5, learning=None):
    """`theirs` takes the inputs, as [N, C, H, W], and then the layers' parameters. Gives the kernels that ran."""
    torch.set_num_threads(1)
    rng, model = np.random.default_rng(seed), Layers(layers)
    learning = [one for one in model.parameters() if not one.stop_gradient] if learning is None else learning
    for parameter in learning:
        parameter.set_value(rng.normal(size=parameter.shape).astype(np.float32))
    values = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    twins = [
        torch.tensor(one, dtype=torch.float64, requires_grad=True)
        for one in (*values, *(one.numpy() for one in learning))
    ]

    def laid_out(array):
        return np.ascontiguousarray(array.transpose(0, 2, 3, 1)) if last and array.ndim == 4 else array

    inputs = [paddle.to_tensor(laid_out(one), stop_gradient=False) for one in values]
    leaves = [*inputs, *learning]
    frozen = rng.random(len(leaves)) < 0.2
    frozen[rng.integers(len(leaves))] = False
    for leaf, is_frozen in zip(leaves, frozen, strict=True):
        leaf.stop_gradient = bool(is_frozen)
    with kernels_taken() as taken, kernels.tuned(model, single_pass=seed % 2 == 0, channels_last=last):
        result = ours(*inputs)
    expected = theirs(*twins)
    # Where a ReLU's input is next to zero, rounding decides its gradient.
    gradient = (
        rng.normal(size=expected.shape)
        * np.isclose(result.numpy() == 0, laid_out(expected.detach().numpy()) == 0).all()
    )
    result.backward(paddle.to_tensor(laid_out(gradient), "float32"))
    expected.backward(torch.tensor(gradient))
    pairs = [(result, laid_out(expected.detach().numpy()))]
    for position, (leaf, twin) in enumerate(zip(leaves, twins, strict=True)):
        if not leaf.stop_gradient:
            pairs.append((leaf.grad, laid_out(twin.grad.numpy()) if position < len(inputs) else twin.grad.numpy()))
    for found, wanted in pairs:
        np.testing.assert_allclose(found.numpy(), wanted, 0, tolerance * np.abs(wanted).max(initial=1), strict=False)
    assert taken and gradient.any()
    return taken
