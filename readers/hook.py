"""`data.hook`: a user's function that changes each training sample, and the check of what it returns."""

import importlib
from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from readers.errors import DataError, some

Shape = tuple[int | str, ...]  # a named axis may have any size, the same in every array that has it
_Self = TypeVar("_Self", bound="CallsHook")


class HookError(DataError):
    """A fault in the hook's code. No sample is skipped for it."""


class _Form(NamedTuple):
    dtype: np.dtype[Any]
    shape: Shape
    is_finite: bool


class Hook:
    """It holds the path `package.module:function`, so that each worker imports the function for itself."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __call__(
        self, sample: dict[str, Any], rng: np.random.Generator, name: str, shapes: Mapping[str, Shape] | None = None
    ) -> dict[str, Any]:
        """The function may write into `sample`. Arrays must keep their types, and their shapes or those of `shapes`."""
        keys = list(sample)
        forms = {
            key: _Form(value.dtype, (shapes or {}).get(key, value.shape), _is_finite(value))
            for key, value in sample.items()
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
        }
        result = self._run(sample, rng, name)
        if not isinstance(result, Mapping):
            found = "None" if result is None else f"a {type(result).__name__}"
            raise self.error(name, found, "return the sample, a dict")
        if set(result) != set(keys):
            raise self.error(
                name, f"the keys {some(result) or 'none'}", f"return the keys that it was given, {some(keys)}"
            )
        sizes: dict[str, int] = {}
        checked = {key: self._checked(result[key], key, form, sizes, name) for key, form in forms.items()}
        return {key: checked.get(key, result[key]) for key in keys}

    def error(self, name: str, found: str, remedy: str) -> HookError:
        return HookError(f"data.hook: for {name}, {self.path} returned {found}; {remedy}.")

    def _run(self, sample: dict[str, Any], rng: np.random.Generator, name: str) -> object:
        module, _, function = self.path.partition(":")
        try:
            return getattr(importlib.import_module(module), function)(sample, rng)
        except MemoryError:
            raise
        except Exception as error:
            raise HookError(
                f"data.hook: for {name}, {self.path} raised {type(error).__name__}: {str(error).rstrip('.')}; "
                "correct it (--debug shows the line)."
            ) from error

    def _checked(self, value: object, key: str, form: _Form, sizes: dict[str, int], name: str) -> np.ndarray:
        """`sizes` are those that the named axes have had so far."""
        try:
            array = np.asarray(value)
        except ValueError:
            raise self.error(name, f"rows of unequal length as `{key}`", "return one rectangular array") from None
        expected = [sizes.get(axis, axis) if isinstance(axis, str) else axis for axis in form.shape]
        pairs = zip(expected, array.shape, strict=False)
        if array.ndim != len(expected) or any(wanted != size for wanted, size in pairs if isinstance(wanted, int)):
            wanted = ", ".join(map(str, expected))
            raise self.error(name, f"`{key}` of shape {list(array.shape)}", f"give it the shape [{wanted}]")
        sizes.update({axis: size for axis, size in zip(form.shape, array.shape, strict=True) if isinstance(axis, str)})
        if not _converts(array, form.dtype):
            raise self.error(name, f"`{key}` as {array.dtype}", f"return {form.dtype}, the type that it was given")
        with np.errstate(over="ignore"):
            array = np.asarray(array, form.dtype, order="C")
        if form.is_finite and not _is_finite(array):
            raise self.error(name, f"NaN or infinite values in `{key}`", "return finite values")
        return array


class CallsHook:
    """A mixin, listed before `Dataset`, for a data set whose `load` calls the hook before the sample is finished."""

    _hook: Hook | None = None

    def with_hook(self: _Self, hook: Hook) -> _Self:
        changed = copy(self)
        changed._hook = hook
        return changed


def _is_finite(array: np.ndarray | np.generic) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def _converts(array: np.ndarray, dtype: np.dtype[Any]) -> bool:
    """Whether NumPy's type promotion can be undone without rounding a fraction or overflowing an integer."""
    if array.dtype == dtype or not array.size:
        return True
    if dtype.kind == "f":
        return array.dtype.kind in "biuf"
    return array.dtype.kind in "biu" and np.array_equal(array.astype(dtype), array)
