"""Our side of mode `op`: each operator as a model would call it, so on the optimised kernels unless they are off."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional as F

from zoo.benchmarking.operands import OperatorRunner, Shape
from zoo.benchmarking.runner import Workload
from zoo.benchmarking.steps import PaddleRunner
from zoo.errors import ConfigError
from zoo.kernels import ops, tuned


def _conv2d(
    x: Shape, weight: Shape, *_: Shape, bias: bool, stride: int, padding: int, dilation: int, groups: int
) -> nn.Layer:
    window = list(weight[2:])
    return nn.Conv2D(x[1], weight[0], window, stride, padding, dilation, groups, bias_attr=None if bias else False)


# From the operands' shapes to a layer, whose parameters are all the operands but the first.
_LAYERS: dict[str, Callable[..., nn.Layer]] = {
    "conv2d": _conv2d,
    "conv2d_transpose": lambda x, w, **window: nn.Conv2DTranspose(w[0], w[1], w[2:], **window, bias_attr=False),
    "linear": lambda x, w, *_, bias: nn.Linear(w[0], w[1], bias_attr=None if bias else False),
    "batch_norm": lambda x, *_: nn.BatchNorm2D(x[1]),
    "group_norm": lambda x, *_, groups: nn.GroupNorm(groups, x[1]),
    "layer_norm": lambda x, *_: nn.LayerNorm(x[-1]),
    "lstm": lambda x, *_, hidden: nn.LSTM(x[2], hidden, time_major=True),
}
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "matmul": paddle.matmul,
    "add": paddle.add,
    "multiply": paddle.multiply,
    "relu": ops.relu,
    "sigmoid": F.sigmoid,
    "softmax": ops.softmax,
    "log_softmax": ops.log_softmax,
    "cross_entropy": ops.cross_entropy,
    "max_pool2d": ops.max_pool2d,
    "avg_pool2d": lambda x, window, **rest: F.avg_pool2d(x, window, **rest),
    "global_mean": ops.global_mean,
    "resize_bilinear": lambda x, scale, **rest: ops.resize_bilinear(x, [scale * side for side in x.shape[2:]], **rest),
    "attention": partial(ops.attention, mask=None, rate=0.0, training=True),
}


class PaddleOperator(OperatorRunner, PaddleRunner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        if self.precision.emulated:
            raise ConfigError("train.amp_emulate only applies to models, not to --mode op; remove it.")
        self._leaves = [paddle.to_tensor(array, stop_gradient=False) for array in self.arrays]
        self._upstream: Tensor | None = None
        if self.name in _LAYERS:
            layer = _LAYERS[self.name](*(array.shape for array in self.arrays), **self.args)
            self._leaves[1:] = _filled(layer, self.arrays[1:])
            self._call = partial(layer, self._leaves[0])
        else:
            layer = nn.Layer()
            labels = [paddle.to_tensor(self.labels)] if self.name == "cross_entropy" else []
            self._call = partial(_FUNCTIONS[self.name], *self._leaves, *labels, **self.args)
        config = workload.config
        is_tuned = config.gpu.tune if self.on_gpu else config.cpu.tune and config.cpu.kernels
        self.resources.enter_context(tuned(layer, is_tuned))
        self.resources.enter_context(self.precision.applied_to(layer))

    def forward(self) -> Tensor:
        for leaf in self._leaves:
            leaf.clear_gradient(False)
        with self.precision.autocast():
            output = self._call()
        return output[0] if isinstance(output, tuple) else output

    def backward(self, output: Tensor) -> None:
        if self._upstream is None:
            self._upstream = paddle.to_tensor(self.upstream(output.shape)).astype(output.dtype)
        output.backward(self._upstream)

    def values(self) -> list[np.ndarray]:
        with self.explaining():
            output = self.forward()
            self.backward(output)
        tensors = [output, *(leaf.grad for leaf in self._leaves)]
        return [tensor.astype("float32").numpy() for tensor in tensors if tensor is not None]


def _filled(layer: nn.Layer, arrays: Sequence[np.ndarray]) -> list[Any]:
    parameters = [parameter for parameter in layer.parameters() if not parameter.stop_gradient]
    for parameter, array in zip(parameters, arrays, strict=True):
        parameter.set_value(array)
    return parameters
