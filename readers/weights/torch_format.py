"""What `torch.save` writes: a zip archive since PyTorch 1.6, and before that several pickles followed by the values."""

import pickle
import struct
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from readers.pickles import ArrayUnpickler, Ignored, as_text
from readers.weights.tensors import BFLOAT16, StoredTensor, widen_bfloat16

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C  # the first pickle of the older format
_TYPES = {
    **{"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": BFLOAT16},
    **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"},
}
_STORAGES = {f"{module}.{name}Storage": code for module in ("torch", "torch.cuda") for name, code in _TYPES.items()}


@dataclass
class Storage:
    """The memory that one or more tensors are views of."""

    dtype: np.dtype
    size: int
    read: Callable[[int], bytes] | None = None  # takes the number of bytes
    _values: np.ndarray | None = None

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError("it tries to alter a storage")

    def values(self) -> np.ndarray:
        if self._values is None:
            if self.read is None:
                raise pickle.UnpicklingError("a tensor's values are missing")
            self._values = np.frombuffer(self.read(self.size * self.dtype.itemsize), self.dtype, self.size)
        return self._values


class TorchTensor(StoredTensor):
    def __init__(self, storage: Storage, offset: int, shape: Any, strides: Any, *ignored: Any) -> None:
        self.storage = storage
        self.shape = tuple(shape)
        self._offset = offset
        self._strides = tuple(strides)
        numbers = (offset, *self.shape, *self._strides)
        if not isinstance(storage, Storage) or not all(type(number) is int and number >= 0 for number in numbers):
            raise pickle.UnpicklingError("a tensor has an impossible shape")

    def __setstate__(self, state: Any) -> None:
        """Old parameters have their gradient there."""

    def to_numpy(self) -> np.ndarray:
        values = self.storage.values()
        strides = [stride * values.itemsize for stride in self._strides]
        # NumPy refuses a view that reaches beyond its buffer.
        return widen_bfloat16(np.ndarray(self.shape, values.dtype, values, self._offset * values.itemsize, strides))


def _first(tensor: Any, *ignored: Any) -> Any:
    return tensor


_STAND_INS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": TorchTensor,
    "torch._utils._rebuild_tensor_v2": TorchTensor,
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    "torch.nn.parameter.Parameter": _first,
    "torch.Size": Ignored,
    "torch.device": Ignored,
}


class _TorchUnpickler(ArrayUnpickler):
    def __init__(self, file: IO[bytes], source: str, remedy: str, stand_ins: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(file, source, remedy, {**stand_ins, **_STAND_INS})
        self.storages: dict[str, Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        return _STORAGES.get(f"{module}.{name}") or super().find_class(module, name)

    def persistent_load(self, reference: Any) -> Storage:
        if as_text(reference[0]) != "storage":  # the older format lists the source of a whole model's classes so
            raise pickle.UnpicklingError("it holds a whole model, where its state_dict() is needed")
        _, code, key, _, size, *view = reference
        if code not in _TYPES.values() or type(size) is not int or size < 0 or any(view):
            raise pickle.UnpicklingError("a tensor's storage is of an unknown kind")
        return self.storages.setdefault(as_text(key), Storage(np.dtype(code), size))


def load_zip(archive: zipfile.ZipFile, source: str, remedy: str, stand_ins: Mapping[str, Callable[..., Any]]) -> Any:
    """What was saved. Its tensors can be read while the archive is open."""
    listing = pickle_in(archive)
    assert listing is not None
    with archive.open(listing) as file:
        unpickler = _TorchUnpickler(file, source, remedy, stand_ins)
        loaded = unpickler.load()

    def read(name: str, num_bytes: int) -> bytes:
        with archive.open(name) as member:
            return member.read(num_bytes)

    for key, storage in unpickler.storages.items():
        storage.read = partial(read, f"{listing.filename.removesuffix('.pkl')}/{key}")
    return loaded


def pickle_in(archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    """None if PyTorch did not write this archive."""
    return next((member for member in archive.infolist() if member.filename.partition("/")[2] == "data.pkl"), None)


def load_legacy(file: IO[bytes], source: str, remedy: str, stand_ins: Mapping[str, Callable[..., Any]]) -> Any:
    """The same for the older format. The file is just past its first pickle."""
    for _ in ("protocol", "machine"):
        ArrayUnpickler(file, source, remedy).load()
    unpickler = _TorchUnpickler(file, source, remedy, stand_ins)
    loaded = unpickler.load()

    def read(start: int, num_bytes: int) -> bytes:
        file.seek(start)
        return file.read(num_bytes)

    for key in ArrayUnpickler(file, source, remedy).load():
        storage = unpickler.storages[as_text(key)]
        (size,) = struct.unpack("<q", file.read(8))
        storage.read = partial(read, file.tell())
        file.seek(size * storage.dtype.itemsize, 1)
    return loaded
