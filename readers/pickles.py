"""Arrays out of pickles, without running anything that the file names.

Not even NumPy's own constructors are called: stand-ins note their arguments, and the array is made from the bytes.
"""

import pickle
import re
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from readers.errors import DataError


def as_text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


class _Dtype:
    def __init__(self, code: Any, *flags: Any) -> None:
        self.code = as_text(code)
        self.byte_order = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = as_text(state[1])


class PickledArray:
    def __init__(self, *placeholders: Any) -> None:
        self._state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._state = state[-4:]

    def is_numeric(self) -> bool:
        return re.fullmatch(r"[fiub][1248]", self._state[1].code) is not None

    def to_numpy(self) -> np.ndarray:
        shape, dtype, is_fortran, content = self._state
        return np.frombuffer(content, dtype.byte_order + dtype.code).reshape(shape, order="F" if is_fortran else "C")


def _from_buffer(content: Any, dtype: Any, shape: Any, order: Any, *axis_order: Any) -> PickledArray:
    if order not in ("C", "F"):
        raise ValueError("the array's axes are stored permuted")
    array = PickledArray()
    array.__setstate__((shape, dtype, order == "F", content))
    return array


class _OrderedDict(dict[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        """PyTorch keeps its layers' versions there."""


class Ignored:
    """Stands in for a harmless value that nobody reads."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": PickledArray,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": lambda *arguments: None,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, encoding: text.encode("latin-1"),  # how protocol 2 writes bytes
    "__builtin__.bytes": lambda: b"",
    "collections.OrderedDict": _OrderedDict,
}


class ArrayUnpickler(pickle.Unpickler):
    """Builds only NumPy arrays and the `stand_ins`. Any other class or function is an error, with the `remedy`."""

    def __init__(
        self, file: IO[bytes], source: str, remedy: str, stand_ins: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        super().__init__(file, encoding="bytes")
        self._source = source
        self._remedy = remedy
        self._stand_ins = {**_STAND_INS, **(stand_ins or {})}

    def find_class(self, module: str, name: str) -> Any:
        stand_in = self._stand_ins.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if stand_in is None:
            raise DataError(
                f"{self._source}: this pickle holds a {module}.{name}, and loading that could run code, so nothing "
                f"was run. {self._remedy}."
            )
        # Each is a new object, so the file cannot alter the stand-in.
        if stand_in is Ignored:
            return type("Ignored", (Ignored,), {})
        return lambda *arguments: stand_in(*arguments)


def pickled_arrays(file: IO[bytes], source: str) -> dict[str, PickledArray]:
    """The numeric arrays of a pickled dict by key, or a lone array under the key ''."""
    loaded = ArrayUnpickler(file, source, "Save the features as plain arrays, with numpy.save").load()
    entries = loaded.items() if isinstance(loaded, dict) else [("", loaded)]
    return {as_text(key): value for key, value in entries if isinstance(value, PickledArray) and value.is_numeric()}
