"""Work on many tensors in a few calls. On a GPU, launching a kernel for a small tensor costs more than running it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import paddle
from paddle import Tensor

from zoo.runtime import compat

BUCKET_VALUES = 1 << 22  # bounds the memory of the joined copy


def buckets(sizes: Sequence[int], limit: int | None = None) -> Iterator[range]:
    """Runs of neighbours whose sizes add up to at most `limit`, or `BUCKET_VALUES`. A larger tensor is alone."""
    limit = limit or BUCKET_VALUES
    start = 0
    filled = 0
    for position, size in enumerate(sizes):
        if position > start and filled + size > limit:
            yield range(start, position)
            start = position
            filled = 0
        filled += size
    if sizes:
        yield range(start, len(sizes))


def sizes_of(tensors: Sequence[Tensor]) -> list[int]:
    return [math.prod(tensor.shape) for tensor in tensors]


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return paddle.concat([tensor.flatten() for tensor in tensors])


@paddle.no_grad()
def squared_norms(tensors: Sequence[Tensor]) -> list[Tensor]:
    """One for each bucket. The tensors have one type."""
    parts = ([tensors[position] for position in bucket] for bucket in buckets(sizes_of(tensors)))
    return [compat.squared_norm(_joined(part) if part[1:] else part[0]) for part in parts]


@paddle.no_grad()
def cast(tensors: Sequence[Tensor], dtype: paddle.dtype) -> list[Tensor]:
    """Of one bucket. Each result has memory of its own, aligned as the GPU's libraries need it."""
    if len(tensors) == 1:
        return [tensors[0].astype(dtype)]
    pieces = _joined(tensors).astype(dtype).split(sizes_of(tensors))
    return [piece.reshape(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]


@paddle.no_grad()
def add_decay(parameters: Sequence[Tensor], decay: float) -> None:
    """Adds `decay` times each parameter to its gradient, which it must have."""
    for bucket in buckets(sizes_of(parameters)):
        members = [parameters[position] for position in bucket]
        gradients: list[Any] = [parameter.grad for parameter in members]
        if len(members) == 1:
            gradients[0].add_(members[0] * decay)
            continue
        pieces = _joined(members).scale_(decay).add_(_joined(gradients)).split(sizes_of(members))
        for piece, parameter in zip(pieces, members, strict=True):
            compat.set_gradient(parameter, compat.piece_view(piece, 0, parameter.shape))
