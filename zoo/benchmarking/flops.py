"""A model's floating-point operations, from the trace of its step.

As is usual, only products count (convolutions, matrix products, recurrent layers), at two for a multiply-add.
"""

from math import isqrt, prod

from zoo.memory.graph import Operator, Trace

_CONVOLUTIONS = ("conv2d", "conv3d", "depthwise_conv2d")
_PRODUCTS = ("matmul", "bmm", "mv", "linear_v2", "fused_gemm_epilogue")


def count_flops(graph: Trace) -> int:
    return sum(map(_flops, graph.operators))


def _flops(operator: Operator) -> int:
    name = operator.name.removesuffix("_grad")
    is_gradient = name != operator.name
    if name == "rnn":
        steps = prod(operator.inputs[0].shape[:2])
        weights = sum(prod(value.shape) for value in operator.inputs if len(value.shape) == 2)
        return 2 * steps * weights * (2 if is_gradient else 1)
    if name.removesuffix("_transpose") not in (*_CONVOLUTIONS, *_PRODUCTS):
        return 0
    first, second = (value.shape for value in operator.inputs[:2])
    result = (operator.inputs[-1] if is_gradient else operator.outputs[0]).shape
    # Each operand's gradient costs what the product does, and one that nothing needs is not made.
    passes = sum(value.shape in (first, second) for value in operator.outputs) if is_gradient else 1
    if name in _PRODUCTS:
        return 2 * passes * prod(result) * _inner_side(first, second, result)
    return 2 * passes * prod(first if name.endswith("_transpose") else result) * prod(second[1:])


def _inner_side(first: tuple[int, ...], second: tuple[int, ...], result: tuple[int, ...]) -> int:
    """The side that is summed over, however the operands are transposed."""
    if len(first) == 1 or len(second) == 1:
        return min(first, second, key=len)[0]
    return isqrt(prod(first[-2:]) * prod(second[-2:]) // max(prod(result[-2:]), 1))
