"""A short trial of PyTorch's matrix products, by which the harness chooses between MKL's kernels."""

import statistics
import timeit
from functools import partial

import torch
from torch import Tensor

from zoo.benchmarking.runner import Job, Workload

# A linear layer's rows, inputs and outputs.
_TRAINING = ((512, 512, 2048), (512, 512, 512), (400, 200, 4000), (16, 2048, 2048))
_INFERENCE = ((160, 2048, 1024), (20, 200, 4000), (5, 512, 2048), (1, 2048, 1000))
_NUM_REPEATS = 3


def _seconds(first: Tensor, second: Tensor) -> float:
    return min(timeit.repeat(partial(torch.mm, first, second), number=1, repeat=_NUM_REPEATS))


class TorchProducts(Job):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        torch.set_num_threads(workload.threads)
        self._layers: list[list[tuple[Tensor, Tensor]]] = []
        for rows, inputs, outputs in _TRAINING if workload.is_training else _INFERENCE:
            x = torch.rand(rows, inputs)
            weight = torch.rand(outputs, inputs)
            gradient = torch.rand(rows, outputs)
            backward = [(gradient, weight), (gradient.T, x)] if workload.is_training else []
            self._layers.append([(x, weight.T), *backward])

    def product_rate(self) -> float:
        """The geometric mean over the layers."""
        return statistics.geometric_mean(
            sum(2 * len(first) * second.numel() for first, second in products) / sum(_seconds(*one) for one in products)
            for products in self._layers
        )
