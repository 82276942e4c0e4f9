"""Sparse gradients, which have only some rows of a table, and the optimisers' arithmetic on those rows.

No function here takes time or memory that grows with the table. Each has a CPU kernel, and a form in Paddle's operators
for any device.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from zoo.kernels.autograd import view
from zoo.kernels.bags import MAX_KERNEL_ROWS, narrow_ids
from zoo.kernels.native import call, integers
from zoo.kernels.switch import switched, takes
from zoo.runtime import compat


class Rows(NamedTuple):
    """Distinct rows of a table. The kernels need both tensors to be contiguous."""

    ids: Tensor  # [count], int64
    values: Tensor  # [count, width], float32


class _Part(NamedTuple):
    ids: Tensor  # [bags, length]; a negative one is padding
    gradient: Tensor  # [bags, width]; each row of a bag gets it


def is_on_kernels(table: Tensor, fast: bool) -> bool:
    with switched(fast):
        return takes(table) and table.is_contiguous() and table.shape[0] <= MAX_KERNEL_ROWS


class SparseGradient:
    """Of one table. It stands in for the parameter's `grad`, which stays None."""

    def __init__(self, table: Tensor, fast: bool = False) -> None:
        """`fast` is for the CPU's kernels."""
        self.table = table
        self.on_kernels = is_on_kernels(table, fast)
        self._parts: list[_Part] = []
        self._rows: Rows | None = None

    def add(self, ids: Tensor, gradient: Tensor) -> None:
        """`gradient` is [..., width], and `ids` has an id or a bag of ids for each of its rows."""
        if self._rows is not None:
            self._parts = [_Part(self._rows.ids.unsqueeze(1), self._rows.values)]
            self._rows = None
        if all(ids.shape):
            by_bag = gradient.reshape([-1, self.table.shape[1]])
            self._parts.append(_Part(ids.reshape([by_bag.shape[0], -1]), by_bag))

    def rows(self) -> Rows | None:
        """The sum of all that was added, by ascending id. It may be changed in place. None if it has no row."""
        if self._parts:
            with paddle.no_grad():
                self._rows = (_sum_by_kernels if self.on_kernels else _sum_by_paddle)(self._parts, *self.table.shape)
            self._parts = []
        return self._rows

    def clear(self) -> None:
        self._parts = []
        self._rows = None


def _sum_by_kernels(parts: Sequence[_Part], num_rows: int, width: int) -> Rows | None:
    keys = np.empty(sum(math.prod(part.ids.shape) for part in parts), np.int64)
    room = min(len(keys), num_rows)
    count = integers(0)
    first_bag = 0
    for part in parts:
        call("append_row_keys", narrow_ids(compat.host_view(part.ids)), *part.ids.shape, first_bag, keys, count)
        first_bag += part.ids.shape[0]
    keys = keys[: count[0]]
    if not len(keys):
        return None
    keys.sort()
    gradients = np.concatenate([view(part.gradient) for part in parts])
    ids = compat.empty_on_cpu([room], paddle.int64)
    sums = compat.empty_on_cpu([room * width], paddle.float32)
    call("sum_by_row", keys, len(keys), gradients, width, ids.data_ptr(), sums.data_ptr(), count)
    return Rows(compat.piece_view(ids, 0, [count.item()]), compat.piece_view(sums, 0, [count.item(), width]))


def _sum_by_paddle(parts: Sequence[_Part], num_rows: int, width: int) -> Rows | None:
    """The padding gets the first row, which is then dropped. The room is the most that any ids could need.

    On a GPU, `unique` waits for the GPU. The step does so next in any case, to read its loss.
    """
    flat = [paddle.full([1], -1, "int64"), *(compat.flat_view(part.ids).astype("int64") for part in parts)]
    ids, places = paddle.unique(paddle.concat(flat).clip(min=-1), False, True, False)  # with the inverse
    del flat
    sums = paddle.zeros([min(places.shape[0], num_rows + 1), width], "float32")
    start = 1
    for part in parts:
        bags, length = part.ids.shape
        by_id = part.gradient if length == 1 else part.gradient.tile([1, length])
        own_places = compat.piece_view(places, start, [bags * length])
        sums.index_add_(own_places, 0, compat.piece_view(compat.flat_view(by_id), 0, [bags * length, width]))
        del by_id
        start += bags * length
    count = ids.shape[0] - 1
    if not count:
        return None
    return Rows(compat.piece_view(ids, 1, [count]), compat.piece_view(compat.flat_view(sums), width, [count, width]))


def _call(name: str, rows: Rows, tables: Sequence[Tensor], *numbers: float) -> None:
    addresses = (table.data_ptr() for table in tables)
    call(name, rows.ids.data_ptr(), rows.values.data_ptr(), *rows.values.shape, *addresses, *numbers)


@paddle.no_grad()
def add_rows(table: Tensor, rows: Rows, factor: float, on_kernels: bool) -> None:
    """This and the functions below may overwrite `rows.values`."""
    if on_kernels:
        _call("add_rows", rows, [table], factor)
    else:
        table.index_add_(rows.ids, 0, rows.values.scale_(factor))


@paddle.no_grad()
def descend_with_adagrad(
    table: Tensor, squares: Tensor, rows: Rows, lr: float, epsilon: float, on_kernels: bool
) -> None:
    if on_kernels:
        _call("adagrad_rows", rows, [table, squares], lr, epsilon)
        return
    squares.index_add_(rows.ids, 0, rows.values.square())
    steps = rows.values / paddle.gather(squares, rows.ids).sqrt_().scale_(1.0, epsilon)
    add_rows(table, Rows(rows.ids, steps), -lr, False)


@paddle.no_grad()
def descend_with_adam(
    table: Tensor,
    slots: Sequence[Tensor],
    rows: Rows,
    lr: float,
    betas: tuple[float, float],
    epsilon: float,
    on_kernels: bool,
) -> None:
    """Lazily, as PyTorch's `SparseAdam`: other rows keep their moments. `slots` are both moments and both powers."""
    means, squares, *powers = slots
    first_power, second_power = (power.numpy() for power in powers)
    correction = math.sqrt(1 - second_power.item())
    rate = lr * correction / (1 - first_power.item())
    if on_kernels:
        _call("adam_rows", rows, [table, means, squares], rate, *betas, epsilon * correction)
    else:
        square = _move_rows(squares, Rows(rows.ids, rows.values.square()), betas[1])
        mean = _move_rows(means, rows, betas[0])
        add_rows(table, Rows(rows.ids, mean / square.sqrt_().scale_(1.0, epsilon * correction)), -rate, False)
    for power, beta in zip(powers, betas, strict=True):
        power.scale_(beta)


def _move_rows(moments: Tensor, rows: Rows, kept: float) -> Tensor:
    """Returns their new values."""
    moved = paddle.gather(moments, rows.ids).scale_(kept).add_(rows.values.scale_(1 - kept))
    paddle.scatter_(moments, rows.ids, moved)
    return moved
