"""Starting weights from an earlier run, a safetensors file or the Hugging Face hub. No tensor is skipped unsaid."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from paddle import nn
from safetensors import SafetensorError, deserialize, safe_open

from readers.errors import some
from readers.text.decoding import impostor
from zoo.errors import CheckpointError
from zoo.runs import checkpoint, weights
from zoo.task import AnyTask

_HUB_NAME = re.compile(r"(?:hf[-_]hub:|hf://)?(\w[\w.-]*/\w[\w.-]*)")
_WEIGHT_SUFFIXES = (".safetensors", ".pdparams", ".pth", ".pt", ".bin")
_TORCH_LEAVES = {"running_mean": "_mean", "running_var": "_variance"}
_FRAMEWORKS = {"paddle": "Paddle", "pytorch": "PyTorch"}
_STATISTICS = {"_variance": "paddle", "running_var": "pytorch"}
_MAKERS = {"pd": "paddle", "paddle": "paddle", "pt": "pytorch", "torch": "pytorch"}
_NUMPY_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "U8": "u1", "BOOL": "?"}


@dataclass(frozen=True)
class _Source:
    arrays: dict[str, np.ndarray]
    maker: str | None = None  # the `format` in its metadata
    description: dict[str, Any] | None = None  # known only for a run


def load_pretrained(task: AnyTask, model: nn.Layer, name: str, say: Callable[[str], None]) -> None:
    source = _open(name, say)
    plan = task.architecture.plan_weights(model, source.arrays.keys())
    unused = [key for key in source.arrays if key.startswith(plan.unused)]
    counters = [key for key in source.arrays if key.endswith("num_batches_tracked")]
    arrays = {key: array for key, array in source.arrays.items() if key not in {*unused, *counters}}
    arrays = {plan.rename.get(key, key): array for key, array in arrays.items()}
    layout = "paddle"
    reason = None
    if source.maker != checkpoint.FORMAT_NAME:
        evidence = _gather_evidence(arrays, source.maker, model)
        layout, reason = _choose_layout(evidence, task.config.model.pretrained_layout, name)
    arrays = from_torch(arrays, model) if layout == "pytorch" else _with_paddles_names(arrays)
    tensors = weights.named_tensors(model)
    fresh = [key for key in tensors if key.startswith(plan.new) and key not in arrays]
    head = {key: tensor for key, tensor in tensors.items() if key.startswith(plan.head) and key not in fresh}
    their_head = {key: array for key, array in arrays.items() if key.startswith(plan.head)}
    if weights.mismatches(head, their_head) or not _same_classes(task, source.description):
        fresh += head
        arrays = {key: array for key, array in arrays.items() if key not in their_head}
    wanted = {key: tensor for key, tensor in tensors.items() if key not in fresh}
    remedy = "choose the config of the network that these weights are for"
    weights.assign(wanted, arrays, f"model.pretrained: {name} ({_FRAMEWORKS[layout]} weights)", remedy)
    say(f"Loaded {len(wanted)} tensors from {name}.")
    if reason:
        say(f"  Read in {_FRAMEWORKS[layout]}'s layout, since {reason}.")
    if fresh:
        say(f"  Fresh, since the file lacks them or the classes differ: {some(_outermost(fresh, wanted))}.")
    if unused:
        say(f"  Not used by this model: {some(unused)}.")
    if counters:
        say(f"  Not needed in Paddle: {len(counters)} num_batches_tracked counters.")


def _outermost(names: list[str], others: Iterable[str]) -> list[str]:
    """The largest layers that hold these tensors and none of the others."""
    shared = {path for name in others for path in accumulate(name.split("."), "{}.{}".format)}
    paths = (accumulate(name.split("."), "{}.{}".format) for name in names)
    return list(dict.fromkeys(next(path for path in own if path not in shared) for own in paths))


def _same_classes(task: AnyTask, description: dict[str, Any] | None) -> bool:
    if description is None:
        return True
    return all(description.get(key, value) == value for key, value in task.description.summary().items())


def _linear_weights(arrays: dict[str, np.ndarray], model: nn.Layer) -> dict[str, int]:
    """The arrays that are the weights of Linear layers, each with its layer's number of inputs."""
    layers = model.named_sublayers(include_self=True)
    inputs = {f"{path}.weight".lstrip("."): x.weight.shape[0] for path, x in layers if isinstance(x, nn.Linear)}
    return {key: count for key, count in inputs.items() if key in arrays and arrays[key].ndim >= 2}


@dataclass(frozen=True)
class _Evidence:
    """Of whose layout the Linear weights have. Each reason is filed under the layout that it speaks for."""

    linear: list[str]  # the names of these weights
    proofs: dict[str, str]  # from their shapes
    hints: dict[str, str]  # from names and metadata


def _gather_evidence(arrays: dict[str, np.ndarray], maker: str | None, model: nn.Layer) -> _Evidence:
    linear = _linear_weights(arrays, model)
    proofs: dict[str, str] = {}
    for key, num_inputs in linear.items():
        shape = list(arrays[key].shape)
        is_paddles = shape[:-1] == [num_inputs]
        is_torchs = math.prod(shape[1:]) == num_inputs
        if is_paddles != is_torchs:
            proofs.setdefault("paddle" if is_paddles else "pytorch", f"{key} is {shape} for {num_inputs} inputs")
    hints: dict[str, str] = {}
    for key in arrays:
        if layout := _STATISTICS.get(key.rpartition(".")[2]):
            hints.setdefault(layout, f"it holds {key}")
    if maker in _MAKERS:
        hints.setdefault(_MAKERS[maker], f"its metadata says format={maker}")
    return _Evidence(list(linear), proofs, hints)


def _choose_layout(evidence: _Evidence, setting: str, name: str) -> tuple[str, str | None]:
    """The layout, and why if it matters. A proof outweighs every hint, and the setting may not contradict one."""
    if not evidence.linear:
        return next(iter(evidence.hints), "pytorch"), None
    if setting != "auto" and evidence.proofs.keys() <= {setting}:
        return setting, "model.pretrained_layout says so"
    reasons = evidence.proofs or evidence.hints
    if setting == "auto" and len(reasons) == 1:
        return next(iter(reasons.items()))
    said = ", and ".join(f"{why}, as in {_FRAMEWORKS[layout]}" for layout, why in reasons.items())
    if evidence.proofs:
        remedy = "check that it is for this network" if len(reasons) > 1 else "set model.pretrained_layout=auto"
        raise CheckpointError(f"model.pretrained: in {name}, {said}; {remedy}.")
    aside = f" ({said})" if said else ""
    raise CheckpointError(
        f"model.pretrained: the shapes in {name} do not show whether {some(evidence.linear, 3)} must be transposed"
        f"{aside}; set model.pretrained_layout to paddle or pytorch, whichever saved it."
    )


def _with_paddles_names(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For BatchNorm's statistics."""
    parts = {key: key.rpartition(".") for key in arrays}
    return {path + dot + _TORCH_LEAVES.get(leaf, leaf): arrays[key] for key, (path, dot, leaf) in parts.items()}


def from_torch(arrays: dict[str, np.ndarray], model: nn.Layer) -> dict[str, np.ndarray]:
    """PyTorch's names for BatchNorm's statistics and its layout of linear weights, as Paddle's."""
    # timm stores some of them as convolutions.
    transposed = {key: arrays[key].reshape(len(arrays[key]), -1).T for key in _linear_weights(arrays, model)}
    return _with_paddles_names(arrays | transposed)


def _open(name: str, say: Callable[[str], None]) -> _Source:
    path = Path(name).expanduser()
    if checkpoint.holds_weights(path):
        found = checkpoint.find(path, None, say)
        return _Source(found.arrays(checkpoint.WEIGHTS), checkpoint.FORMAT_NAME, found.manifest.description)
    for candidate in (path, Path(f"{path}.safetensors"), path / checkpoint.WEIGHTS):
        if candidate.is_file():
            return _read_safetensors(candidate)
    if path.is_dir():
        held = some(sorted(entry.name for entry in path.iterdir())) or "nothing"
        raise CheckpointError(
            f"model.pretrained: {path} holds {held}, and no checkpoint or {checkpoint.WEIGHTS}; "
            "give a run or a safetensors file."
        )
    hub = _HUB_NAME.fullmatch(name)
    if hub is None or name.endswith(_WEIGHT_SUFFIXES) or (hub[1] == name and path.parent.is_dir()):
        raise CheckpointError(
            f"model.pretrained: {name} does not exist; give a run, a safetensors file, or a Hugging Face name "
            "of the form owner/model."
        )
    return _read_safetensors(_download(hub[1]))


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, checkpoint.WEIGHTS))
    except Exception as error:  # the hub's errors have no base in common across its HTTP libraries
        cause = str(error).strip().partition("\n")[0]
        raise CheckpointError(
            f"model.pretrained: {repository} is no local path, and its {checkpoint.WEIGHTS} could not be fetched "
            f"from Hugging Face ({type(error).__name__}: {cause}); check the name and the connection, or give a file."
        ) from error


def _read_safetensors(path: Path) -> _Source:
    try:
        with safe_open(path, "np") as file:
            maker = (file.metadata() or {}).get("format")
        # NumPy has no bfloat16, so the tensors are taken as bytes.
        arrays = {key: _to_array(path, key, entry) for key, entry in deserialize(path.read_bytes())}
    except SafetensorError as error:
        raise CheckpointError(f"model.pretrained: {path} is {_what_else(path)}, so 0 tensors matched.") from error
    return _Source(arrays, maker)


def _to_array(path: Path, key: str, entry: dict[str, Any]) -> np.ndarray:
    if entry["dtype"] == "BF16":
        return (np.frombuffer(entry["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(entry["shape"])
    if entry["dtype"] not in _NUMPY_TYPES:
        raise CheckpointError(f"model.pretrained: {key} in {path} is {entry['dtype']}; use unquantised weights.")
    return np.frombuffer(entry["data"], _NUMPY_TYPES[entry["dtype"]]).reshape(entry["shape"])


def _what_else(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(512)
    if path.suffix in (".pdmodel", ".pdiparams", ".onnx"):
        return "an inference export; give the run that it came from"
    if head[8:9] == b"{":
        return "a safetensors file that is cut short or damaged; download it again"
    if (head.startswith(b"\x80") and path.suffix != ".safetensors") or b"data.pkl" in head:
        owner = "Paddle" if path.suffix.startswith(".pd") else "PyTorch"
        return f"a {owner} pickle, which can run code and is never opened; convert it to safetensors"
    return f"{impostor(head) or 'not a safetensors file'}; give a safetensors file or a run"
