"""What `paddle.save` pickles, and the nameless tensors that Paddle 1.x's `save_params` wrote under the same suffix."""

import struct
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from readers.pickles import PickledArray, as_text
from readers.weights.tensors import StoredTensor, widen_bfloat16

NAMELESS_START = bytes(16)  # a tensor's two versions and its number of levels of detail
_PIECES = "UnpackBigParamInfor@@"  # under protocols 2 and 3, a tensor of over 1 GB is stored in pieces
_TYPES = {2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8"}  # by `VarType.Type` of framework.proto
_TYPE_FIELD = 0x08
_SIZE_FIELD = 0x10


def _without_name(pair: Any) -> Any:
    """A tensor in a nested dict is pickled as `tuple((name, array))`."""
    return pair[1] if len(pair) == 2 and isinstance(pair[1], PickledArray) else tuple(pair)


STAND_INS: dict[str, Callable[..., Any]] = {"builtins.tuple": _without_name, "__builtin__.tuple": _without_name}


class PaddleTensor(StoredTensor):
    def __init__(self, pieces: list[PickledArray], shape: Any = None) -> None:
        self._pieces = [piece.to_numpy() for piece in pieces]  # views of what the pickle holds
        self.shape = self._pieces[0].shape if shape is None else tuple(shape)

    def to_numpy(self) -> np.ndarray:
        whole = self._pieces[0] if len(self._pieces) == 1 else np.concatenate(self._pieces)
        return widen_bfloat16(whole.reshape(self.shape))


def tensors_in(entries: Mapping[Any, Any]) -> dict[str, StoredTensor]:
    """The numeric arrays that a pickled dict holds itself."""
    arrays = {as_text(key): x for key, x in entries.items() if isinstance(x, PickledArray) and x.is_numeric()}
    tensors: dict[str, StoredTensor] = {}
    for name, cut in entries.get(_PIECES, {}).items():
        tensors[name] = PaddleTensor([arrays.pop(piece) for piece in cut["slices"]], cut["OriginShape"])
    return tensors | {name: PaddleTensor([array]) for name, array in arrays.items()}


def _varints(content: bytes) -> Iterator[int]:
    value = 0
    shift = 0
    for byte in content:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = 0
            shift = 0


def read_nameless(file: IO[bytes], num_bytes: int) -> dict[str, np.ndarray]:
    """They lie in the order of the names that the program had for them, and are here called `0`, `1` and so on."""
    arrays: dict[str, np.ndarray] = {}
    while start := file.read(len(NAMELESS_START)):
        (length,) = struct.unpack("<H2x", file.read(4))
        numbers = list(_varints(file.read(length)))  # a `TensorDesc`: each value follows its field's tag
        if start != NAMELESS_START or numbers[0] != _TYPE_FIELD or set(numbers[2::2]) - {_SIZE_FIELD}:
            raise ValueError(f"tensor {len(arrays)} has no proper header")
        dtype = np.dtype(_TYPES[numbers[1]])
        shape = numbers[3::2]
        wanted = int(np.prod(shape, dtype=object)) * dtype.itemsize
        arrays[str(len(arrays))] = np.frombuffer(file.read(min(wanted, num_bytes)), dtype).reshape(shape)
    return arrays
