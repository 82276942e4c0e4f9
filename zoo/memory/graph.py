"""A step as a list of operators and the values that they read and write, free of Paddle's types."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

HOLD = "hold"  # does nothing, but its inputs are still referenced from Python, as when a layer returns


@dataclass(frozen=True)
class Value:
    key: Hashable
    shape: tuple[int, ...] = field(compare=False)
    item_bytes: int = field(compare=False)
    is_float32: bool = field(compare=False)

    @property
    def num_bytes(self) -> int:
        return prod(self.shape) * self.item_bytes


@dataclass(frozen=True)
class Operator:
    name: str  # Paddle 3's, such as conv2d or conv2d_grad
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...] = ()
    shape_only: frozenset[Value] = frozenset()  # inputs whose memory it does not need
    layer: str = ""  # path of the innermost layer that ran it
    is_backward: bool = False


@dataclass(frozen=True)
class Kernel:
    """Operators of the forward pass that one optimised CPU kernel replaces. See `zoo.kernels.tracing.as_kernel`."""

    operators: range
    result: Value
    keeps: tuple[Value, ...]
    own_bytes: int
    temporary_bytes: int


@dataclass(frozen=True)
class Table:
    """A parameter with a sparse gradient."""

    weight: Value
    num_ids: tuple[int, ...]  # of each lookup
    kept_bytes: int  # of the lookups' ids, and of their results' gradients


@dataclass(frozen=True)
class Trace:
    operators: tuple[Operator, ...]  # the forward pass, then the backward one
    weights: frozenset[Value]  # parameters and buffers
    trainable: tuple[Value, ...] = ()
    gradient_of: Mapping[Value, Value] = field(default_factory=dict)  # for the trainable ones that get one
    blocks: tuple[range, ...] = ()  # the operators of each call of a block that could be recomputed
    kernels: tuple[Kernel, ...] = ()  # an outer one comes after those that it holds
    half_weights: tuple[Value, ...] = ()  # those that AMP at level O2 copies
    averaged: tuple[Value, ...] = ()  # those that `train.ema` keeps a second copy of
    tables: tuple[Table, ...] = ()  # they are trainable, but `gradient_of` has their lookups' results instead
    takes_batch_statistics: bool = False  # it has a BatchNorm that is not frozen
    is_channels_last: bool = False

    @cached_property
    def gradients(self) -> frozenset[Value]:
        return frozenset(self.gradient_of.values())
