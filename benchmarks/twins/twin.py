"""The interface of a twin: a PyTorch reference implementation for `zoo benchmark`. Subclass `Twin` to add one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from readers.dataset import Batch
from zoo.errors import ConfigError
from zoo.task import AnyTask


def no_twin(what: str) -> ConfigError:
    return ConfigError(
        f"There is no PyTorch reference implementation for {what}; change the config, name your own with "
        "--twin package.module:Class, or use --versus stock."
    )


def instance_norm(channels: int, affine: bool, epsilon: float = 1e-5) -> nn.Module:
    """PyTorch 2.14's own copies channels-last maps, and for a batch of one it then gives a wrong gradient on a CPU."""
    return nn.GroupNorm(channels, channels, epsilon, affine)


class TwinUpdate(NamedTuple):
    """One optimiser's part of a step, as `zoo.architecture.Update` is."""

    layers: nn.Module  # those that it trains
    loss: str  # the name of the twin's method, which is called as `Twin.loss` is
    every: int = 1


class Twin(ABC):
    """Its inputs are the task's own batches."""

    has_images = False  # then channels-last is tried as well
    readers: tuple[str, ...] = ()  # the variants that `loader` takes

    def __init__(self, task: AnyTask, device: torch.device) -> None:
        self.task = task
        self.config = task.config
        self.device = device
        self.memory_format = torch.contiguous_format

    @abstractmethod
    def build(self) -> nn.Module:
        """In training mode, apart from what is frozen."""

    @abstractmethod
    def loss(self, model: nn.Module, batch: Any, weights: Mapping[str, float], carry: dict[str, Any]) -> Tensor:
        """A micro-batch's share of the whole loss. `weights` are the task's `loss_weights` of the whole batch.

        `carry` keeps what is put into it until the same rows of the next batch.
        """

    def updates(self, model: nn.Module) -> list[TwinUpdate]:
        """What a step does, in order. A later update finds in `carry` what an earlier one has put there."""
        return [TwinUpdate(model, "loss")]

    def infer(self, model: nn.Module, batch: Any) -> Iterable[Tensor]:
        """What the task's `infer` computes."""
        raise no_twin(f"inference in task: {self.config.task}")

    def compiled_methods(self, model: nn.Module) -> list[tuple[object, str]]:
        """What the variant `compile` gives to `torch.compile`: objects, each with the name of a method."""
        return [(self, "loss"), (self, "infer")]

    def prepare(self, batch: Batch) -> Any:
        """Work that a PyTorch reader would have done, and which is therefore not timed."""
        return batch

    def loader(self, num_workers: int, variant: str) -> Iterable[Batch]:
        """An endless PyTorch data loader for `data.path`."""
        raise no_twin(f"the reader of task: {self.config.task}")

    def context(self) -> AbstractContextManager[Any]:
        """A context that is entered once, around all steps."""
        return nullcontext()

    def tensor(self, array: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(array).to(self.device, non_blocking=True)

    def images(self, pixels: np.ndarray | Tensor) -> Tensor:
        """[N, H, W, 3] uint8 -> normalised [N, 3, H, W]"""
        if not hasattr(self, "_mean"):
            data = self.config.data
            self._mean, self._std = (255 * self.tensor(np.float32(v)).view(3, 1, 1) for v in (data.mean, data.std))
        x = self.tensor(pixels).permute(0, 3, 1, 2).to(torch.float32, memory_format=self.memory_format)
        return x.sub_(self._mean).div_(self._std)
