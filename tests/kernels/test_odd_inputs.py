"""What the kernels were not written for gets Paddle's answer or Paddle's error."""

import numpy as np
import paddle
import pytest
from paddle import nn

from zoo import kernels
from zoo.engine.optimizer import Optimizer
from zoo.errors import SetupError
from zoo.experiment import OptimizerConfig
from zoo.kernels import ops

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))


def replaced(layer, **shapes):
    for name, shape in shapes.items():
        setattr(layer, name, layer.create_parameter(shape))
    return layer


def labelled(labels):
    return lambda: lambda x: ops.cross_entropy(x, paddle.to_tensor(labels))


CASES = {
    "an ignored label": ((3, 200), labelled([0, -100, 1])),
    "a negative label": ((3, 4), labelled([0, -1, 1])),
    "too few labels": ((3, 4), labelled([0, 1])),
    "a column of labels": ((3, 4), labelled([[0], [1], [2]])),
    "a negative axis": ((3, 3, 3), lambda: lambda x: ops.transpose(x, [0, -1, 1])),
    "one gain for each image": ((2, 4, 3, 3), lambda: lambda x: ops.gate(x, x[:, :1, 0, 0])),
    "a mean of sequences": ((2, 2, 2), lambda: ops.global_mean),
    "a mean of matrices": ((2, 3, 4), lambda: ops.mean_row),
    "a softmax of a number": ((), lambda: ops.softmax),
    "a softmax of sequences": ((2, 3, 4), lambda: ops.log_softmax_of_maps),
    "a map smaller than the window": ((1, 2, 2, 2), lambda: lambda x: ops.max_pool2d(x, 3, 2)),
    "uneven groups": ((2, 6, 3, 3), lambda: nn.GroupNorm(4, 6)),
    "a pruned kernel": ((2, 8, 5, 5), lambda: replaced(nn.Conv2D(8, 4, 3), weight=[4, 6, 3, 3])),
    "a pruned transposed kernel": ((2, 8, 5, 5), lambda: replaced(nn.Conv2DTranspose(8, 4, 3), weight=[6, 4, 3, 3])),
    "a short bias": ((2, 8, 5, 5), lambda: replaced(nn.Conv2D(8, 4, 3), weight=[8, 8, 3, 3])),
    "a row as bias": ((2, 8), lambda: replaced(nn.Linear(8, 4), bias=[1, 4])),
}


def outcome(function, shape, on):
    paddle.seed(1)
    x = paddle.randn(shape)
    x.stop_gradient = False
    try:
        with kernels.tuned(function if isinstance(function, nn.Layer) else nn.Identity(), on):
            y = function(x)
            (y * paddle.randn(y.shape)).sum().backward()
    except (ValueError, IndexError, OSError) as error:
        return type(error)
    return np.concatenate([y.numpy().ravel(), x.grad.numpy().ravel()])


@pytest.mark.parametrize("name", CASES)
def test_the_outcome_is_paddles(name):
    shape, make = CASES[name]
    function = make()
    np.testing.assert_equal(outcome(function, shape, True), outcome(function, shape, False))


@pytest.mark.parametrize("fast", [True, False])
def test_a_sparse_gradient_is_refused_by_name(fast):
    model = nn.Sequential(("words", nn.Embedding(9, 4, sparse=True)))
    optimizer = Optimizer(model, OptimizerConfig(name="sgd", lr=0.1), fast)
    model(paddle.to_tensor([1, 2])).sum().backward()
    with pytest.raises(SetupError, match=r"words\.weight.*sparse=False"):
        optimizer.gradient_norm()
