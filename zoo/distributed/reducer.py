"""Summing one update's gradients over the ranks, a bucket at a time, while the backward pass goes on.

The buckets and their order follow from the model and the config alone, so the sums are rounded alike however early a
bucket leaves. Only that moment is learnt from earlier passes, by each rank for itself.
"""

import math
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import paddle
from paddle import Tensor

from zoo.distributed import compression
from zoo.distributed.buckets import Bucket, padded, partition
from zoo.distributed.channel import Channel
from zoo.distributed.compression import CompressedBucket, Compression
from zoo.errors import SetupError
from zoo.experiment import DistributedConfig, OptimizerConfig
from zoo.runtime import compat

_HALF_TYPES = {"fp16": paddle.float16, "bf16": paddle.bfloat16}


def _is_compressed(config: DistributedConfig, size: int) -> bool:
    return config.compression == "dgc" and size >= compression.MIN_VALUES


def extra_bytes(config: DistributedConfig, updates: Sequence[Sequence[int]], num_ranks: int) -> int:
    """The most that the exchange adds to a rank's tensors.

    `updates` has, for each, the number of values in each float32 parameter that it trains.
    """
    if num_ranks == 1:
        return 0
    kept = 0
    passing = 0
    for sizes in updates:
        num_bytes = [4 * padded(size) for size in sizes]
        bucket = max([min(config.bucket_size, sum(num_bytes)), *num_bytes])
        compressed = sum(4 * padded(size) for size in sizes if _is_compressed(config, size))
        kept += 2 * compressed
        if compressed:  # this rank's gradient beside the sum, every rank's message, and the choice of the largest
            messages = 2 * compression.density(config, 0) * compressed * (num_ranks + 1)
            passing = max(passing, compressed + int(messages) + 4 * bucket)
        else:  # a bucket beside its gradients, and then beside its narrower copy
            passing = max(passing, bucket if config.exchange_dtype == "fp32" else bucket * 3 // 2)
    return kept + passing


def _make_buckets(
    channel: Channel, parameters: Mapping[str, Tensor], config: DistributedConfig, optimizer: OptimizerConfig
) -> list[Bucket]:
    """A backward pass reaches the parameters roughly from the last to the first."""
    kinds: dict[tuple[bool, bool, paddle.dtype], dict[str, int]] = {}
    for path, parameter in reversed(list(parameters.items())):
        size = math.prod(parameter.shape)
        is_float32 = parameter.dtype == paddle.float32
        kind = (is_float32 and _is_compressed(config, size), is_float32, parameter.dtype)
        if size:
            kinds.setdefault(kind, {})[path] = padded(size) * parameter.element_size()
    buckets: list[Bucket] = []
    for (is_compressed, is_float32, _), num_bytes in kinds.items():
        for paths in partition(num_bytes, config.bucket_size):
            members = {path: parameters[path] for path in paths}
            if is_compressed:
                buckets.append(CompressedBucket(channel, members, config, optimizer))
            else:
                buckets.append(Bucket(channel, members, _HALF_TYPES.get(config.exchange_dtype) if is_float32 else None))
    positions = {path: position for position, path in enumerate(parameters)}
    return sorted(buckets, key=lambda bucket: -min(map(positions.__getitem__, bucket.parameters)))


def _check_half_sums(channel: Channel, name: str) -> None:
    """The Gloo of Paddle 3.3 makes infinity of any sum in float16."""
    probe = paddle.full([1], float(channel.ranks.rank < 2)).astype(_HALF_TYPES[name])
    channel.all_reduce(probe)
    channel.wait()
    if (total := channel.read(probe.astype("float32"))[0]) != 2:
        other = "bf16" if name == "fp16" else "fp32"
        raise SetupError(
            f"This build of Paddle cannot sum {name} over the ranks (1 + 1 gave {total:g}); "
            f"set distributed.exchange_dtype={other}."
        )


def _notify(reducer: "weakref.ref[Reducer]", path: str) -> None:
    """Python cannot collect a cycle that passes through one of Paddle's hooks."""
    if (alive := reducer()) is not None:
        alive.note_gradient(path)


class Reducer:
    """In each attempt at an update, every rank calls `begin`, `send_rest` and `receive`, whatever befalls it."""

    def __init__(
        self, channel: Channel, parameters: Mapping[str, Tensor], config: DistributedConfig, optimizer: OptimizerConfig
    ) -> None:
        if config.exchange_dtype != "fp32":
            _check_half_sums(channel, config.exchange_dtype)
        self._buckets = _make_buckets(channel, parameters, config, optimizer)
        self.compression = None
        if config.compression == "dgc":
            compressed = [bucket for bucket in self._buckets if isinstance(bucket, CompressedBucket)]
            self.compression = Compression(compressed, optimizer, channel.ranks.size)
        self._clip_norm = self.compression and self.compression.clip_norm
        # How often a pass adds to each gradient: never if it is unused, and once more for each recomputed block.
        self._expected: Counter[str] | None = None
        self._arrived: Counter[str] | None = None  # during the last backward pass only
        self._awaited: list[str] = []  # the next bucket's parameters, until they are complete
        self._error: Exception | None = None
        self.begin(0, 1.0, overlaps=False)
        for path, parameter in parameters.items():
            compat.after_gradient(parameter, partial(_notify, weakref.ref(self), path))

    def begin(self, index: int, loss_scale: float, overlaps: bool) -> None:
        self._index = index
        self._loss_scale = loss_scale
        self._overlaps = overlaps and not self._clip_norm  # clipping needs the whole gradient first
        self._num_sent = 0
        self._squares: list[Tensor] = []
        self.used: set[str] = set()  # the parameters that had a gradient on this rank

    @contextmanager
    def last_backward(self) -> Iterator[None]:
        """Around the backward pass of the last micro-batch."""
        arrived = self._arrived = Counter()
        try:
            yield
        finally:
            error = self._error
            self._error = None
            self._arrived = None
            self._awaited = []
        if error is not None:
            raise error
        self._expected = arrived | (self._expected or Counter())

    def note_gradient(self, path: str) -> None:
        if self._arrived is None:
            return
        self._arrived[path] += 1
        try:
            while self._overlaps and self._is_next_complete(self._arrived):
                self._send(1)
        except Exception as error:  # Paddle would turn it into another, so `last_backward` raises it
            self._error = error
            self._overlaps = False

    def _is_next_complete(self, arrived: Counter[str]) -> bool:
        if self._expected is None or self._num_sent == len(self._buckets):
            return False
        self._awaited = self._awaited or list(reversed(list(self._buckets[self._num_sent].parameters)))
        while self._awaited and arrived[self._awaited[-1]] >= self._expected[self._awaited[-1]]:
            self._awaited.pop()
        return not self._awaited

    def send_rest(self) -> None:
        """A parameter without a gradient counts as zeros. After a lack of memory, it can be called again."""
        while remaining := len(self._buckets) - self._num_sent:
            self._send(remaining if self._clip_norm else 1)

    @property
    def was_too_early(self) -> bool:
        """Whether a gradient came after its bucket had left. The attempt must then be redone."""
        return any(bucket.gradients() for bucket in self._buckets[: self._num_sent])

    @paddle.no_grad()
    def _send(self, count: int) -> None:
        buckets = self._buckets[self._num_sent : self._num_sent + count]
        flats = [self._take_gradients(bucket) for bucket in buckets]
        if self.compression is not None:
            self._squares += [compat.squared_norm(flat).astype("float32") for flat in flats]
        if self._clip_norm:
            factor = (self._clip_norm * self._loss_scale / self.own_square().sqrt()).clip(max=1.0)
            for flat in flats:
                flat.multiply_(factor.astype(flat.dtype))
        for bucket in buckets:
            bucket.send(flats.pop(0), self._index, self._loss_scale)
            self._num_sent += 1

    def _take_gradients(self, bucket: Bucket) -> Tensor:
        gradients = bucket.gradients()
        flat = bucket.pack(gradients)
        self.used.update(gradients)
        for path in gradients:
            bucket.parameters[path].clear_gradient(False)
        return flat

    def own_square(self) -> Tensor:
        """With compression, the squared norm of this rank's gradient, of shape [1]. Otherwise zero."""
        return paddle.concat(self._squares).sum(keepdim=True) if self._squares else paddle.zeros([1])

    @paddle.no_grad()
    def receive(self) -> None:
        """Once the channel is done: every parameter's gradient becomes the sum over the ranks."""
        for bucket in self._buckets:
            for path, total in bucket.unpack(bucket.receive()).items():
                compat.set_gradient(bucket.parameters[path], total)
