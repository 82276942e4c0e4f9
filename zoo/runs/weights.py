"""A model's tensors by path: reading them out, hashing them, and putting them back strictly."""

import hashlib
from collections.abc import Mapping

import numpy as np
from paddle import Tensor, nn

from readers.errors import some
from zoo.errors import CheckpointError
from zoo.runtime import compat


def named_tensors(model: nn.Layer) -> dict[str, Tensor]:
    """Parameters and stored buffers. One that is shared appears once, under its first path."""
    first_path = {id(tensor): (path, tensor) for path, tensor in reversed(model.state_dict().items())}
    return {path: tensor for path, tensor in model.state_dict().items() if first_path[id(tensor)][0] == path}


def running_statistics(model: nn.Layer) -> list[Tensor]:
    """What a forward pass may change: buffers, and BatchNorm's statistics, which Paddle files as parameters."""
    buffers = {id(buffer) for buffer in model.buffers()}
    tensors = named_tensors(model).items()
    return [tensor for path, tensor in tensors if id(tensor) in buffers or path.endswith(("._mean", "._variance"))]


def count_parameters(model: nn.Layer) -> int:
    """As papers count them: frozen ones too, but no running statistics."""
    statistics = {id(tensor) for tensor in running_statistics(model)}
    return sum(int(np.prod(p.shape)) for p in model.parameters() if id(p) not in statistics)


def to_arrays(tensors: Mapping[str, Tensor | np.ndarray]) -> dict[str, np.ndarray]:
    """For reading at once: on a CPU they are views that the next step changes."""
    return {name: compat.host_view(x) if isinstance(x, Tensor) else np.asarray(x) for name, x in tensors.items()}


def sha256(arrays: Mapping[str, np.ndarray]) -> str:
    """Of the names, types, shapes and values, in the order of the names."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def non_finite(arrays: Mapping[str, np.ndarray]) -> list[str]:
    # The extremes show NaN and infinity without a mask of the array's size.
    return [name for name, a in arrays.items() if a.size and not (np.isfinite(a.min()) and np.isfinite(a.max()))]


def mismatches(tensors: Mapping[str, Tensor | np.ndarray], arrays: Mapping[str, np.ndarray]) -> str | None:
    """Why the arrays do not fit the tensors, if they do not. Paddle's `set_state_dict` would only skip them."""
    shared = [name for name in tensors if name in arrays]
    misshapen = [name for name in shared if list(arrays[name].shape) != list(tensors[name].shape)]
    problems = {
        "missing": [name for name in tensors if name not in arrays],
        "of another shape": [f"{n} {list(arrays[n].shape)} for {list(tensors[n].shape)}" for n in misshapen],
        "not in the model": [name for name in arrays if name not in tensors],
    }
    found = [f"{len(names)} {what} ({some(names, 3)})" for what, names in problems.items() if names]
    return (
        f"{len(shared) - len(misshapen)} of {len(tensors)} tensors matched, with {', '.join(found)}" if found else None
    )


def assign(tensors: Mapping[str, Tensor], arrays: Mapping[str, np.ndarray], source: str, remedy: str) -> None:
    """Copy every array into its tensor, or raise and change nothing."""
    if problem := mismatches(tensors, arrays):
        raise CheckpointError(f"{source} does not fit this model: {problem}; {remedy}.")
    if bad := non_finite(arrays):
        raise CheckpointError(f"{source} holds NaN or infinite values in {some(bad, 3)}; use other weights.")
    for name, tensor in tensors.items():
        dtype = str(tensor.dtype).removeprefix("paddle.")
        tensor.set_value(np.asarray(arrays[name], dtype, order="C"))
