"""The kernels of sequence models against PyTorch in float64: linear layers, attention, embeddings and the LSTM."""

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from paddle import nn
from torch.nn import functional as TF

from tests.kernels.comparing import Layers, compare, flags, seeds, sizes
from zoo import kernels
from zoo.kernels import fusion, ops

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))


def mask_of(shape, rate, seed):
    """The factors of the dropout that comes first after this seed. It seeds Paddle again."""
    paddle.seed(seed)
    with kernels.tuned(Layers()):
        factors = torch.tensor(ops.dropout(paddle.ones(shape), rate, True).numpy())
    paddle.seed(seed)
    return factors


@given(st.lists(sizes, min_size=1, max_size=3), sizes, st.sampled_from([0, 0.3]), seeds)
def test_a_linear_layer_with_a_relu_and_dropout_and_a_sum(shape, width, rate, seed):
    layer = nn.Linear(shape[-1], width)
    mask = mask_of([*shape[:-1], width], rate, seed)

    def ours(x):
        return fusion.linear_relu(layer, x, rate, True)

    taken = compare(ours, lambda x, weight, bias: (x @ weight + bias).relu() * mask, shape, layers=[layer], seed=seed)
    assert taken == ["linear"]
    mask = mask_of(shape, 0.3, seed)
    compare(lambda x, y: ops.dropout(x, 0.3, True, shortcut=y), lambda x, y: x * mask + y, shape, shape, seed=seed)


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 3)),
    sizes,
    sizes,
    sizes,
    st.sampled_from([0, 0.3]),
    st.integers(0, 2),
    seeds,
)
def test_attention(stack, queries, length, width, rate, form, seed):
    blocked = np.random.default_rng(seed).random([(1, length), (queries, length), (stack[0], 1, 1, length)][form]) < 0.3
    blocked[..., 0] = False
    bias = np.where(blocked, -1e4, 0).astype(np.float32)
    mask = mask_of([*stack, queries, length], rate, seed)

    def theirs(query, keys, values):
        return ((query @ keys.mT / width**0.5 + torch.tensor(bias)).softmax(-1) * mask) @ values

    def ours(*tensors):
        return ops.attention(*tensors, paddle.to_tensor(bias), rate, True)

    shapes = (*stack, queries, width), *[(*stack, length, width)] * 2
    assert compare(ours, theirs, *shapes, last=False, seed=seed) == ["attention"]


@given(sizes, sizes, sizes, st.sampled_from([0, 0.1]), seeds)
def test_tables_and_smoothed_cross_entropy(count, rows, width, smoothing, seed):
    ids = np.random.default_rng(seed).integers(rows, size=count)
    layer, labels = nn.Embedding(rows, width, 0), paddle.to_tensor(ids)

    def ours(x):
        return fusion.table_cross_entropy(layer.weight, x + layer(labels), labels, smoothing)

    def theirs(x, table):
        logits = (x + table[ids] * torch.tensor(ids != 0)[:, None]) @ table.T
        return TF.cross_entropy(logits, torch.tensor(ids), reduction="none", label_smoothing=smoothing)

    taken = compare(
        lambda x: ours(x) + 1, lambda *given: theirs(*given) + 1, (count, width), layers=[layer], last=False, seed=seed
    )
    assert taken == ["embedding", "linear_cross_entropy"]
    taken = compare(
        lambda x, table, bias: fusion.table_cross_entropy(table, x, labels, smoothing, bias) + 1,
        lambda *given: (
            TF.cross_entropy(TF.linear(*given), torch.tensor(ids), reduction="none", label_smoothing=smoothing) + 1
        ),
        (count, width),
        (rows, width),
        (rows,),
        last=False,
        seed=seed,
    )
    assert taken == ["linear_cross_entropy"]
    compare(ops.dot_with_rows, lambda x, table: x @ table.T, (count, width), (rows, width), seed=seed)
    output = nn.Linear(width, rows)
    taken = compare(
        lambda x: fusion.linear_cross_entropy(output, x, labels) + 1,
        lambda x, weight, bias: TF.cross_entropy(x @ weight + bias, torch.tensor(ids), reduction="none") + 1,
        (count, width),
        layers=[output],
        seed=seed,
    )
    assert taken == ["linear_cross_entropy"]


@given(st.integers(1, 5), sizes, sizes, sizes, flags, seeds)
def test_lstm(steps, rows, channels, width, time_major, seed):
    layer = nn.LSTM(channels, width, time_major=time_major)

    def ours(x, hidden, cell):
        y, states = layer(x, (hidden, cell))
        return paddle.concat([one.flatten() for one in (y, *states)])

    def theirs(x, hidden, cell, *weights):
        found = torch.lstm(x, (hidden, cell), weights, True, 1, 0.0, True, False, not time_major)
        return torch.cat([one.flatten() for one in found])

    shape = (steps, rows, channels) if time_major else (rows, steps, channels)
    state = (1, rows, width)
    assert "lstm" in compare(ours, theirs, shape, state, state, layers=[layer], last=False, seed=seed, tolerance=2e-4)
