"""Moving batches to the device."""

from __future__ import annotations

import numpy as np
import paddle
from paddle import Tensor

from readers.dataset import Batch
from zoo.runtime import accelerator

_MAX_AHEAD_BYTES = 256 << 20  # a larger batch goes a micro-batch at a time, to leave the GPU's memory to the model


def tensor_dtype(array: np.ndarray) -> np.dtype:
    """Doubles are narrowed, since the models are float32 and NumPy's default is not."""
    return np.dtype(np.float32) if array.dtype == np.float64 else array.dtype


def to_tensor(array: np.ndarray) -> Tensor:
    """On a GPU the copy is queued. `paddle.to_tensor` would first wait for all the work ahead of it."""
    array = np.ascontiguousarray(array, tensor_dtype(array))
    if not (accelerator.in_use() and paddle.in_dynamic_mode() and _is_uploadable(array)):
        return paddle.to_tensor(array)
    return accelerator.start_upload(paddle.to_tensor(array, place=accelerator.staging_place()))


class Uploaded(dict[str, np.ndarray]):
    """A batch whose numbers, in their own types, are on the way to the device. Images travel as bytes."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        numeric = {name: array for name, array in batch.items() if _is_uploadable(array)}
        if sum(array.nbytes for array in numeric.values()) > _MAX_AHEAD_BYTES:
            numeric = {}
        self.tensors = {name: to_tensor(array) for name, array in numeric.items()}


def _is_uploadable(array: np.ndarray) -> bool:
    return array.size > 0 and (array.dtype.kind in "bif" or array.dtype == np.uint8)
