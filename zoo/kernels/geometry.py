"""The shapes of one convolution, and what every way of computing it offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Pair = tuple[int, int]


def pair(value: int | Sequence[int]) -> Pair:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


@dataclass(frozen=True)
class Geometry:
    input: tuple[int, ...]  # [N, C, H, W]
    weight: tuple[int, ...]  # [C', C / groups, taps down, taps across]
    stride: Pair
    padding: Pair
    dilation: Pair
    groups: int

    @property
    def taps(self) -> Pair:
        return self.weight[2], self.weight[3]

    @property
    def output(self) -> tuple[int, ...]:
        axes = zip(self.input[2:], self.taps, self.stride, self.padding, self.dilation, strict=True)
        sizes = ((size + 2 * pad - gap * (taps - 1) - 1) // stride + 1 for size, taps, stride, pad, gap in axes)
        return self.input[0], self.weight[0], *sizes

    @property
    def is_plain(self) -> bool:
        return self.stride == self.dilation == (1, 1) and self.groups == 1


class Method(Protocol):
    def forward(self, x: np.ndarray, weight: np.ndarray, y: np.ndarray) -> None: ...

    def backward(
        self, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray | None, dw: np.ndarray | None
    ) -> None:
        """Fills those of `dx` and `dw` that are given. `x` is read only for `dw`."""
