"""Gradients joined into vectors, called buckets, since each collective has a cost of its own."""

import math
from collections.abc import Iterator, Mapping

import paddle
from paddle import Tensor

from zoo.distributed.channel import Channel
from zoo.errors import SetupError
from zoo.runtime import compat, fused

_ALIGNMENT = 8  # values. A gradient comes back as a view of its bucket, and GPUs load several values at a time


def padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def partition(num_bytes: Mapping[str, int], limit: int) -> Iterator[list[str]]:
    """The names, in runs of at most `limit` bytes. A larger tensor is alone."""
    names = list(num_bytes)
    return (names[run.start : run.stop] for run in fused.buckets(list(num_bytes.values()), limit))


def dense_gradients(parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The gradients that exist, by path. Those of sparse `nn.Embedding` layers are kept elsewhere (`kernels.rows`)."""
    found = {path: grad for path, parameter in parameters.items() if (grad := parameter.grad) is not None}
    for path, grad in found.items():
        if grad.is_selected_rows():
            raise SetupError(
                f"The gradient of {path} is sparse, which is supported only for an nn.Embedding; "
                "use that layer, or set sparse=False."
            )
    return found


class Bucket:
    """It is summed over the ranks by an all-reduce. Its vector exists only from `pack` until the update."""

    def __init__(
        self, channel: Channel, parameters: Mapping[str, Tensor], wire_dtype: paddle.dtype | None = None
    ) -> None:
        """The parameters have one type. `wire_dtype` is a narrower one."""
        self.parameters = parameters
        self._channel = channel
        self._dtype = next(iter(parameters.values())).dtype
        self._wire_dtype = wire_dtype
        self._zeros = paddle.zeros([_ALIGNMENT], self._dtype)
        self._sizes = {path: math.prod(parameter.shape) for path, parameter in parameters.items()}
        self._starts = {}
        self._length = 0
        for path, size in self._sizes.items():
            self._starts[path] = self._length
            self._length += padded(size)
        self._sent: list[Tensor] = []

    def pack(self, tensors: Mapping[str, Tensor]) -> Tensor:
        """A new vector of these tensors, with zeros for the parameters that have none."""
        if not tensors:
            return paddle.zeros([self._length], self._dtype)
        pieces = []
        for path, size in self._sizes.items():
            pieces.append(compat.flat_view(tensors[path]) if path in tensors else paddle.zeros([size], self._dtype))
            if gap := padded(size) - size:
                pieces.append(compat.piece_view(self._zeros, 0, [gap]))
        return paddle.concat(pieces)

    def unpack(self, flat: Tensor) -> dict[str, Tensor]:
        """Views, in the shapes of the parameters."""
        return {path: compat.piece_view(flat, self._starts[path], one.shape) for path, one in self.parameters.items()}

    def gradients(self) -> dict[str, Tensor]:
        return dense_gradients(self.parameters)

    def send(self, flat: Tensor, index: int, loss_scale: float) -> None:
        """Starts the exchange in the step of this index. If memory runs out, nothing has been started."""
        self._sent = [flat if self._wire_dtype is None else flat.astype(self._wire_dtype)]
        self._channel.all_reduce(self._sent[0])

    def receive(self) -> Tensor:
        """The sum over the ranks, once the channel is done."""
        flat = self._sent.pop()
        return flat if self._wire_dtype is None else flat.astype(self._dtype)
