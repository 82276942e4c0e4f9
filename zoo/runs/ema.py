"""An exponential moving average (EMA) of a model's weights and running statistics.

A checkpoint holds the average as its weights, and the raw weights in its state. So whatever opens one gets the average.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import paddle
from paddle import Tensor, nn

from zoo.kernels import update
from zoo.kernels.rows import Rows, add_rows, is_on_kernels
from zoo.kernels.switch import switched, takes
from zoo.runs import weights
from zoo.runtime import compat, fused
from zoo.runtime.statistics import without_frozen

_WARMUP_POWER = 2 / 3  # timm's
_MIN_SCALE = 1e-20  # float32 must hold a step's change divided by it


def averaged_tensors(model: nn.Layer) -> dict[str, Tensor]:
    """Those that training changes, by path. A frozen tensor is its own average, and a counter has none."""
    statistics = {id(tensor) for tensor in without_frozen(weights.running_statistics(model), model)}
    return {
        path: tensor
        for path, tensor in weights.named_tensors(model).items()
        if (id(tensor) in statistics or not tensor.stop_gradient)
        and paddle.is_floating_point(tensor)
        and 0 not in tensor.shape
    }


class _Bucket:
    """The averages of neighbouring tensors as one vector, so that a GPU updates them in a few calls."""

    def __init__(self, tensors: Mapping[str, Tensor], fast: bool) -> None:
        self.tensors = tensors
        self._starts = [0, *accumulate(fused.sizes_of(list(tensors.values())))]
        with switched(fast):
            self._on_kernels = takes(*tensors.values())
        self._held = self._joined()
        self.is_swapped = False  # the model has the averages, and the vector the raw values

    def _joined(self) -> Tensor:
        return paddle.concat([compat.flat_view(tensor) for tensor in self.tensors.values()])

    def _pieces(self) -> dict[str, Tensor]:
        pairs = zip(self.tensors.items(), self._starts, strict=False)
        return {path: compat.piece_view(self._held, start, tensor.shape) for (path, tensor), start in pairs}

    def averages(self) -> Mapping[str, Tensor]:
        return self.tensors if self.is_swapped else self._pieces()

    def raw(self) -> Mapping[str, Tensor]:
        return self._pieces() if self.is_swapped else self.tensors

    def restart(self) -> None:
        self._held = self._joined()

    def move(self, share: float) -> None:
        if self._on_kernels:
            update.move_towards(((piece, self.tensors[path]) for path, piece in self._pieces().items()), share)
        else:
            weight = paddle.full([1], share, self._held.dtype)  # given a float, Paddle would wait for the GPU
            self._held.lerp_(self._joined(), weight)

    def swap(self) -> None:
        """By copying, since a recurrent kernel reads its weights from a block of memory of its own."""
        own = self._joined()
        for path, piece in self._pieces().items():
            paddle.assign(piece, self.tensors[path])
        self._held = own
        self.is_swapped = not self.is_swapped


class _Table:
    """The average of a table with sparse updates, as the table plus `scale` times `gaps`.

    A step shrinks every row's distance from its average by one factor, which goes into `scale`. So the average is
    exact, and a step touches only the rows that have changed.
    """

    def __init__(self, path: str, table: Tensor, fast: bool) -> None:
        self.path = path
        self.table = table
        self.gaps = paddle.zeros_like(table)
        self.scale = 1.0
        self._on_kernels = is_on_kernels(table, fast)
        self._raw: Tensor | None = None  # while the model has the average

    @property
    def is_swapped(self) -> bool:
        return self._raw is not None

    @paddle.no_grad()
    def averages(self) -> Mapping[str, Tensor]:
        return {self.path: self.table if self.is_swapped else self.gaps.scale(self.scale).add_(self.table)}

    def raw(self) -> Mapping[str, Tensor]:
        return {self.path: self.table if self._raw is None else self._raw}

    def restart(self) -> None:
        self.gaps.zero_()
        self.scale = 1.0

    def follow(self, before: Rows) -> None:
        """These rows have changed, and their average has not."""
        changes = before.values.subtract_(paddle.gather(self.table, before.ids))
        add_rows(self.gaps, Rows(before.ids, changes), 1 / self.scale, self._on_kernels)

    def move(self, share: float) -> None:
        self.scale *= 1 - share
        if self.scale < _MIN_SCALE:  # once in 46 / share steps
            self.gaps.scale_(self.scale)
            self.scale = 1.0

    def swap(self) -> None:
        held = self.averages()[self.path] if self._raw is None else self._raw
        self._raw = self.table.clone() if self._raw is None else None
        paddle.assign(held, self.table)


class MovingAverage:
    def __init__(self, model: nn.Layer, decay: float, fast: bool = False, sparse: Collection[str] = ()) -> None:
        """`fast` is for the CPU's kernels. The tables at the paths `sparse` may change only inside `following`."""
        self._decay = decay
        self._count = 0  # of the steps in it. Before the first, the average is whatever the model holds
        self._tensors = averaged_tensors(model)
        by_type: dict[paddle.dtype, list[tuple[str, Tensor]]] = {}
        for path, tensor in self._tensors.items():
            if path not in sparse:
                by_type.setdefault(tensor.dtype, []).append((path, tensor))
        with paddle.no_grad():
            self._tables = [_Table(path, one, fast) for path, one in self._tensors.items() if path in sparse]
            self._buckets: list[_Bucket | _Table] = [
                _Bucket(dict(pairs[run.start : run.stop]), fast)
                for pairs in by_type.values()
                for run in fused.buckets(fused.sizes_of([tensor for _, tensor in pairs]))
            ]
        self._buckets += self._tables

    @contextmanager
    def following(self, changing: Mapping[str, Rows]) -> Iterator[None]:
        """Around an update that changes these rows of the tables."""
        tables = [(table, changing[table.path].ids) for table in self._tables if table.path in changing]
        with paddle.no_grad():
            before = [(table, Rows(ids, paddle.gather(table.table, ids))) for table, ids in tables]
        yield
        with paddle.no_grad():
            for table, rows in before:
                table.follow(rows)

    @paddle.no_grad()
    def update(self) -> None:
        """After step n, the decay is at most 1 - n^(-2/3), so the starting weights are soon forgotten."""
        self._count += 1
        share = max(self._count**-_WARMUP_POWER, 1 - self._decay)
        for bucket in self._buckets:
            if self._count == 1:
                bucket.restart()
            else:
                bucket.move(share)

    def averages(self) -> dict[str, Tensor]:
        if not self._count:
            return dict(self._tensors)
        return {path: tensor for bucket in self._buckets for path, tensor in bucket.averages().items()}

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block, the model holds the average."""
        buckets = [bucket for bucket in self._buckets if self._count and not bucket.is_swapped]
        try:
            with paddle.no_grad():
                for bucket in buckets:
                    bucket.swap()
            yield
        finally:
            with paddle.no_grad():
                for bucket in buckets:
                    if bucket.is_swapped:
                        bucket.swap()

    def state(self) -> dict[str, Tensor | np.ndarray]:
        raw = {f"raw/{path}": tensor for bucket in self._buckets for path, tensor in bucket.raw().items()}
        gaps = {f"gaps/{table.path}": table.gaps for table in self._tables}
        scales = {f"scale/{table.path}": np.array(table.scale) for table in self._tables}
        return {"count": np.array(self._count), **raw, **gaps, **scales}

    @paddle.no_grad()
    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        """The model must hold the checkpoint's weights. They become the average, and the model gets the raw ones."""
        for bucket in self._buckets:
            bucket.restart()
        raw = {key.removeprefix("raw/"): array for key, array in state.items() if key.startswith("raw/")}
        for table in self._tables:
            table.gaps.add_(table.table)
        weights.assign(self._tensors, raw, "the state of train.ema", "resume with the code that wrote it")
        self._count = int(state["count"])
        for table in self._tables:
            table.gaps.subtract_(table.table)
            if f"gaps/{table.path}" in state:  # which has no rounding error. It is absent if the updates were dense
                table.gaps.set_value(state[f"gaps/{table.path}"])
                table.scale = float(state[f"scale/{table.path}"])
