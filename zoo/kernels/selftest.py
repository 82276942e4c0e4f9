"""Whether the CPU's kernels can be trusted here.

Each kind of processor has its own build of them, so each process first compares a few small cases with Paddle's.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F

from zoo.kernels import convolution, dense, elementwise, excitation, norm, resampling, softmax, sparse
from zoo.kernels.autograd import gradient_of
from zoo.kernels.geometry import Window
from zoo.kernels.native import load_failure, scratch
from zoo.kernels.passes import differentiating, running_pass
from zoo.kernels.products import in_bfloat16, product
from zoo.native import WITH_BFLOAT16, best_kernels
from zoo.runtime import compat

_TOLERANCE = 1e-3  # of the largest value; a fault gives far more, and rounding far less
_LOCK = threading.Lock()


class _Comparison(NamedTuple):
    name: str
    fast: Callable[..., Tensor]
    stock: Callable[..., Tensor]
    shapes: Sequence[Sequence[int]]


def _convolution(name: str, x: Sequence[int], weight: Sequence[int], stride: int, gap: int, groups: int) -> _Comparison:
    window = Window((stride,) * 2, (gap * (weight[2] // 2),) * 2, (gap,) * 2, groups)
    return _Comparison(
        name,
        lambda *tensors: convolution.conv2d(*tensors, None, window=window),
        partial(F.conv2d, **window._asdict()),
        [x, weight, weight[:1]],
    )


def _excitation() -> _Comparison:
    def fast(x: Tensor, weight: Tensor, *others: Tensor) -> Tensor:
        excite = partial(excitation.excite, running=(scratch(19), scratch(19)), epsilon=1e-5)
        return convolution.conv2d_norm(
            x, weight, None, *others, norm=excite, needs_backward=True, window=Window(), channels_last=True
        )

    def stock(x: Tensor, weight: Tensor, scale: Tensor, shift: Tensor, shortcut: Tensor, *weights: Tensor) -> Tensor:
        z = paddle.matmul(x, weight.flatten(1), transpose_y=True)
        z = z - z.mean([0, 1, 2])
        z = z * paddle.rsqrt((z * z).mean([0, 1, 2]) + 1e-5) * scale + shift
        gates = F.sigmoid(F.relu(z.mean([1, 2]) @ weights[0] + weights[1]) @ weights[2] + weights[3])
        return F.relu(z * gates.unsqueeze([1, 2]) + shortcut)

    shapes = [[2, 3, 4, 5], [19, 5, 1, 1], [19], [19], [2, 3, 4, 19], [19, 4], [4], [4, 19], [19]]
    return _Comparison("squeeze and excitation", fast, stock, shapes)


def _sparse_product() -> _Comparison:
    matrix = np.tril(np.arange(20, dtype=np.float32).reshape(5, 4) % 3)
    down, across = matrix.nonzero()
    rows = sparse.Rows.of(5, down, across, matrix[down, across])
    transposed = sparse.Rows.of(4, across, down, matrix[down, across])
    return _Comparison(
        "a sparse product",
        partial(sparse.sparse_relu, matrix=rows, transposed=transposed),
        lambda x, bias: F.relu(paddle.to_tensor(matrix, place=x.place) @ x + bias),
        [[2, 4, 131], [131]],
    )


def _cases() -> Iterator[_Comparison]:
    yield _convolution("a strided convolution", [2, 3, 7, 6], [5, 3, 3, 3], 2, 1, 1)
    yield _convolution("a grouped convolution", [2, 16, 5, 6], [16, 4, 3, 3], 1, 1, 4)
    yield _convolution("a dilated convolution", [1, 5, 7, 9], [5, 1, 3, 3], 1, 2, 5)
    yield _convolution("a depthwise convolution", [2, 19, 5, 6], [19, 1, 3, 3], 2, 1, 19)
    yield _convolution("a 1x1 convolution", [3, 5, 1, 1], [7, 5, 1, 1], 1, 1, 1)
    yield _convolution("a Winograd convolution", [1, 32, 17, 18], [32, 32, 3, 3], 1, 1, 1)
    yield _convolution("a convolution to few channels", [1, 12, 6, 9], [3, 12, 5, 5], 1, 1, 1)
    yield _Comparison("a linear layer", dense.linear, F.linear, [[13, 5], [5, 83], [83]])
    for size in ([1, 1], [3, 7]):
        yield _Comparison(
            "group norm",
            lambda *tensors: norm.group_norm(*tensors, None, groups=2, epsilon=1e-5),
            lambda x, scale, shift: compat.group_norm(x, scale, shift, 2, 1e-5),
            [[2, 10, *size], [10], [10]],
        )
    yield _Comparison(
        "layer norm",
        partial(norm.layer_norm, epsilon=1e-5),
        lambda x, scale, shift: F.layer_norm(x, [19], scale, shift),
        [[3, 19], [19], [19]],
    )
    yield _Comparison("ReLU", elementwise.relu, F.relu, [[3, 19]])
    yield _Comparison("ReLU6", lambda x: elementwise.relu6(8 * x), lambda x: F.relu6(8 * x), [[3, 19]])
    leaky = partial(F.leaky_relu, negative_slope=0.2)
    yield _Comparison("leaky ReLU", partial(elementwise.leaky_relu, slope=0.2), leaky, [[3, 19]])
    for form in (False, True):
        fast, stock = (partial(function, approximate=form) for function in (elementwise.gelu, F.gelu))
        yield _Comparison("GELU", fast, stock, [[3, 19]])
    yield _Comparison(
        "a gate",
        lambda x, gains: elementwise.gate(x, gains, None),
        lambda x, gains: x * gains.unsqueeze([2, 3]),
        [[2, 3, 5, 4], [2, 3]],
    )
    yield _excitation()
    yield _sparse_product()
    yield _Comparison("softmax", softmax.softmax, F.softmax, [[3, 19]])
    yield _Comparison(
        "log-softmax", partial(softmax.log_softmax, channels_last=False), partial(F.log_softmax, axis=1), [[2, 5, 3, 4]]
    )
    yield _Comparison(
        "max pooling",
        partial(resampling.max_pool2d, taps=(3, 3), stride=(2, 2), padding=(1, 1)),
        lambda x: F.max_pool2d(x, 3, 2, 1),
        [[2, 3, 5, 6]],
    )


def _inputs(shapes: Sequence[Sequence[int]], rng: np.random.Generator) -> list[Tensor]:
    cpu = paddle.CPUPlace()
    return [
        paddle.to_tensor(rng.standard_normal(shape, np.float32), place=cpu, stop_gradient=False) for shape in shapes
    ]


def _results(function: Callable[..., Tensor], shapes: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """The output and every gradient, for values that are the same each time."""
    rng = np.random.default_rng(0)
    inputs = _inputs(shapes, rng)
    output = function(*inputs)
    output.backward(_inputs([output.shape], rng)[0].detach())
    return [output.numpy(), *(gradient_of(tensor).numpy() for tensor in inputs)]


def _agrees(case: _Comparison) -> bool:
    pairs = zip(_results(case.fast, case.shapes), _results(case.stock, case.shapes), strict=True)
    return all(np.abs(fast - stock).max() <= _TOLERANCE * np.abs(stock).max() for fast, stock in pairs)


def _notices_second_order() -> bool:
    (x,) = _inputs([[3]], np.random.default_rng(0))
    y = x * x
    seen = []
    y.register_hook(lambda _: seen.append(running_pass().create_graph))
    paddle.grad(y * x, x, create_graph=True)
    return seen == [True]


def _failure() -> str | None:
    for case in _cases():
        try:
            if not _agrees(case):
                return f"{case.name} differs from Paddle's"
        except (RuntimeError, OSError, ValueError, AttributeError) as error:
            return f"{case.name} raised {str(error).strip().splitlines()[0][:120]!r}"
    return None if _notices_second_order() else "a request for a second derivative was not detected"


@functools.cache
def _obstacle() -> str | None:
    if failure := load_failure():
        return failure
    with paddle.enable_grad(), paddle.amp.auto_cast(False), differentiating(single_pass=False):
        failure = _failure()
    return failure and f"the optimised CPU kernels failed their self-test on this machine ({failure})"


def obstacle() -> str | None:
    """Why the optimised CPU kernels cannot be used, or None."""
    with _LOCK:
        return _obstacle()


@functools.cache
def computes_in_bfloat16() -> bool:
    """Whether the processor has instructions for it, and a product by them is right."""
    if best_kernels() != WITH_BFLOAT16 or obstacle() is not None:
        return False
    rng = np.random.default_rng(0)
    # Small integers are exact in bfloat16.
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((13, 301), (301, 83)))
    with in_bfloat16():
        return all(np.array_equal(product(left, b, scratch(13, 83)), a @ b) for left in (a, np.asfortranarray(a)))
