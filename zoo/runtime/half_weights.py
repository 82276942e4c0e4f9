"""Half-precision copies of a model's weights, for AMP at level O2.

The model's own parameters are the float32 master weights. So checkpoints, evaluation, the optimiser and the exchange
between ranks are as without it, and micro-batches accumulate their gradients in float32.
"""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import paddle
from paddle import Tensor, nn

from zoo.runtime import compat, fused


class _Delivery(paddle.autograd.PyLayer):
    """Its backward pass gives parameters these gradients, without a copy and through their hooks."""

    @staticmethod
    def forward(ctx: Any, gradients: dict[int, Tensor], *parameters: Tensor) -> Tensor:
        ctx.gradients = gradients
        return paddle.empty([1])

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, ...]:
        return tuple(ctx.gradients.pop(position) for position in sorted(ctx.gradients))


class _Bucket:
    """Neighbouring weights, which are cast together, as are their gradients once all have come."""

    def __init__(self, masters: Sequence[Tensor], dtype: paddle.dtype) -> None:
        self.masters = masters
        self.copies = [compat.parameter_without_memory(master.shape, dtype) for master in masters]
        self._dtype = dtype
        self._num_awaited = 0
        self.error: BaseException | None = None
        bucket = weakref.proxy(self)  # Python could not collect a cycle through Paddle's hooks
        for copy in self.copies:
            compat.after_gradient(copy, lambda: bucket.note_gradient())

    def refresh(self) -> None:
        for master, copy, values in zip(self.masters, self.copies, fused.cast(self.masters, self._dtype), strict=True):
            compat.share_memory(values, copy)
            copy.stop_gradient = master.stop_gradient
        self.await_gradients()

    def await_gradients(self) -> None:
        self._num_awaited = sum(not copy.stop_gradient for copy in self.copies)

    def note_gradient(self) -> None:
        """Paddle would garble an error from a hook, such as a lack of memory. So it waits for `finish_backward`."""
        self._num_awaited -= 1
        if self._num_awaited == 0:
            try:
                self.deliver()
            except BaseException as error:
                self.error = error

    def deliver(self) -> None:
        halves = {position: grad for position, copy in enumerate(self.copies) if (grad := copy.grad) is not None}
        if not halves:
            return
        masters = [self.masters[position] for position in halves]
        gradients = dict(enumerate(fused.cast(list(halves.values()), paddle.float32)))
        for position in halves:
            self.copies[position].clear_gradient(False)
        with paddle.set_grad_enabled(True):
            _Delivery.apply(gradients, *masters).backward()

    def free(self) -> None:
        self.error = None
        for copy in self.copies:
            copy.clear_gradient(False)
            compat.free_memory_of(copy)


class HalfWeights:
    def __init__(self, uses: Sequence[tuple[nn.Layer, str]], dtype: paddle.dtype) -> None:
        """`uses` are the layers and the names of their parameters. A tied one gets one copy."""
        masters = list({id(master): master for master in (getattr(layer, name) for layer, name in uses)}.values())
        positions = fused.buckets(fused.sizes_of(masters))
        self._buckets = [_Bucket(masters[run.start : run.stop], dtype) for run in positions]
        copies = [copy for bucket in self._buckets for copy in bucket.copies]
        copy_of = dict(zip(map(id, masters), copies, strict=True))
        self._uses = [(layer, name, copy_of[id(getattr(layer, name))]) for layer, name in uses]
        self._lock = threading.Lock()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block the layers see fresh copies. One thread enters at a time."""
        with self._lock:
            try:
                for bucket in self._buckets:
                    bucket.refresh()
                for layer, name, copy in self._uses:
                    vars(layer)[name] = copy
                yield
            finally:
                for layer, name, _ in self._uses:
                    vars(layer).pop(name, None)
                for bucket in self._buckets:
                    bucket.free()

    def finish_backward(self) -> None:
        """For the buckets in which a weight got no gradient, or got several."""
        for bucket in reversed(self._buckets):
            if bucket.error is not None:
                raise bucket.error
            bucket.deliver()
            bucket.await_gradients()
