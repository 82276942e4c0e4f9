"""The operators of `zoo benchmark --mode op` in PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from zoo.benchmarking.operands import OperatorRunner
from zoo.benchmarking.runner import Workload
from zoo.errors import ConfigError

from .runners import LAYOUTS, TorchRunner


def _lstm(x: Tensor, *weights: Tensor, hidden: int) -> Tensor:
    """The call that `nn.LSTM` makes."""
    zeros = x.new_zeros(1, x.shape[1], hidden)
    return torch.lstm(x, (zeros, zeros), weights, True, 1, 0.0, True, False, False)[0]


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "conv2d": lambda *tensors, bias, **window: F.conv2d(*tensors, **window),
    "conv2d_transpose": F.conv_transpose2d,
    "linear": lambda x, weight, *rest, bias: F.linear(x, weight.T, *rest),
    "matmul": torch.matmul,
    "add": torch.add,
    "multiply": torch.mul,
    "relu": F.relu,
    "sigmoid": torch.sigmoid,
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "cross_entropy": lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
    "batch_norm": lambda x, *affine: F.batch_norm(x, None, None, *affine, training=True),
    "group_norm": lambda x, *affine, groups: F.group_norm(x, groups, *affine),
    "layer_norm": lambda x, *affine: F.layer_norm(x, x.shape[-1:], *affine),
    "max_pool2d": lambda x, window, **rest: F.max_pool2d(x, window, **rest),
    "avg_pool2d": lambda x, window, **rest: F.avg_pool2d(x, window, **rest, count_include_pad=False),
    "global_mean": lambda x: F.adaptive_avg_pool2d(x, 1).flatten(1),
    "resize_bilinear": lambda x, scale, **rest: F.interpolate(x, scale_factor=scale, mode="bilinear", **rest),
    "attention": F.scaled_dot_product_attention,
    "lstm": _lstm,
}
_ON_IMAGES = ("conv2d", "conv2d_transpose", "batch_norm", "group_norm", "max_pool2d", "avg_pool2d", "resize_bilinear")


class TorchOperator(OperatorRunner, TorchRunner):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.variants = tuple(LAYOUTS) if self.name in _ON_IMAGES else ()
        self._extra = [torch.tensor(self.labels, device=self.device)] if self.name == "cross_entropy" else []
        self._place(torch.contiguous_format, torch.float32)

    def use(self, variant: str) -> None:
        self._place(LAYOUTS[variant], torch.float32)

    def _place(self, layout: torch.memory_format, dtype: torch.dtype) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            placed = torch.tensor(array, dtype=dtype, device=self.device)
            return placed.contiguous(memory_format=layout) if array.ndim == 4 else placed

        self._leaves = [tensor(array).requires_grad_() for array in self.arrays]
        try:
            output = self.forward()
        except (RuntimeError, ValueError, IndexError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise ConfigError(f"--shapes and --args do not suit {self.name} ({cause}); correct them.") from None
        self._upstream = tensor(self.upstream(output.shape)).to(output.dtype)

    def forward(self) -> Tensor:
        with self.autocast():  # which leaves float64 alone
            return _FUNCTIONS[self.name](*self._leaves, *self._extra, **self.args)

    def backward(self, output: Tensor) -> Any:
        return torch.autograd.grad(output, self._leaves, self._upstream)

    def values(self) -> list[np.ndarray]:
        self._place(torch.contiguous_format, torch.float64)
        output = self.forward()
        return [tensor.detach().cpu().numpy() for tensor in (output, *self.backward(output))]
