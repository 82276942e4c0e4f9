"""Loading a file's tensors into a model: their names, their layout and the head. Every skipped tensor is reported."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from paddle import nn

from readers.errors import some
from zoo.architecture import WeightPlan, foreign_names
from zoo.errors import CheckpointError
from zoo.pretrained.source import Source, find_source
from zoo.runs import checkpoint, weights
from zoo.runtime.console import Console
from zoo.task import AnyTask

Arrays = dict[str, np.ndarray]
_TORCH_LEAVES = {"running_mean": "_mean", "running_var": "_variance"}
_FRAMEWORKS = {"paddle": "Paddle", "pytorch": "PyTorch"}
_STATISTICS = {"_variance": "paddle", "running_var": "pytorch"}
_LAYOUT_OF_FORMAT = {"pd": "paddle", "paddle": "paddle", "pt": "pytorch", "torch": "pytorch"}
_COUNTERS = ("num_batches_tracked", "n_averaged")
# DataParallel, Lightning and Paddle's DataParallel hold the model under these names.
_WRAPPERS = ("module.", "model.", "net.", "network.", "_layers.")
_COMPILED = "_orig_mod."  # torch.compile puts it after the path of whatever it has compiled
_NO_NAME = re.compile(r"n?[0-9]+")  # a class number, or a WordNet id


@dataclass(frozen=True)
class Translated:
    """A file's tensors under the model's names, and in Paddle's layout."""

    arrays: Arrays
    plan: WeightPlan
    layout: str
    notes: list[str]


@dataclass(frozen=True)
class LoadReport:
    source: str
    count: int
    not_loaded: list[str]  # the layers that stay randomly initialised
    notes: list[str]

    def lines(self) -> list[str]:
        warning = f"Randomly initialised, since the file lacks them or the classes differ: {some(self.not_loaded)}."
        notes = [*self.notes, warning] if self.not_loaded else self.notes
        return [f"Loaded {self.count} tensors from {self.source}.", *(f"  {note}" for note in notes)]


def load_pretrained(task: AnyTask, model: nn.Layer, source: Source | str, say: Callable[[str], None]) -> None:
    if isinstance(source, str):
        source = find_source(source, Console(quiet=True))
    for line in load_weights(task, model, source).lines():
        say(line)


def load_weights(task: AnyTask, model: nn.Layer, source: Source, keeps_head: bool = False) -> LoadReport:
    """The head is not loaded if the classes differ. With `keeps_head`, different class names alone do not count."""
    translated = translate(task, model, source)
    arrays = translated.arrays
    plan = translated.plan
    tensors = weights.named_tensors(model)
    not_loaded = [key for key in tensors if key.startswith(plan.new) and key not in arrays]
    head = {key: tensor for key, tensor in tensors.items() if key.startswith(plan.head) and key not in not_loaded}
    their_head = {key: array for key, array in arrays.items() if key.startswith(plan.head)}
    if weights.mismatches(head, their_head) or not (keeps_head or _same_classes(task, source)):
        not_loaded += head
        arrays = {key: array for key, array in arrays.items() if key not in their_head}
    wanted = {key: tensor for key, tensor in tensors.items() if key not in not_loaded}
    remedy = "choose the config that matches these weights"
    weights.assign(wanted, arrays, f"{source.name} ({_FRAMEWORKS[translated.layout]} weights)", remedy)
    return LoadReport(source.name, len(wanted), _outermost(not_loaded, wanted), translated.notes)


def translate(task: AnyTask, model: nn.Layer, source: Source) -> Translated:
    """It reads only the names and the shapes of the model's tensors."""
    if source.metadata.incompatibility:
        raise CheckpointError(f"{source.name}: {source.metadata.incompatibility}; choose other weights.")
    file = source.read()
    notes = [file.note] if file.note else []
    arrays = {key: array for key, array in file.arrays.items() if not key.endswith(_COUNTERS)}
    num_counters = len(file.arrays) - len(arrays)
    arrays, plan, prefixes = _without_wrappers(task, model, arrays)
    if prefixes:
        notes.append(f"Prefixes removed from the tensor names: {some(prefixes)}")
    unused = [key for key in arrays if key.startswith(plan.unused)]
    arrays = {plan.rename.get(key, key): array for key, array in arrays.items() if not key.startswith(plan.unused)}
    layout = "paddle"
    if file.saved_by != checkpoint.FORMAT_NAME:
        evidence = _gather_evidence(arrays, file.saved_by, model)
        layout, reason = _choose_layout(evidence, task.config.model.pretrained_layout, source.name)
        notes += [f"Linear weights are read in {_FRAMEWORKS[layout]}'s layout, since {reason}."] if reason else []
    arrays = from_torch(arrays, model) if layout == "pytorch" else _from_paddle(arrays, model)
    notes += [f"Not used by this model: {some(unused)}."] if unused else []
    notes += [f"Not needed in Paddle: {num_counters} num_batches_tracked counters."] if num_counters else []
    return Translated(plan.convert(arrays) if plan.convert else arrays, plan, layout, notes)


def _without_wrappers(task: AnyTask, model: nn.Layer, arrays: Arrays) -> tuple[Arrays, WeightPlan, list[str]]:
    """A prefix stays if the names fit with it, since the model may have a layer of that name."""
    own = model.state_dict()
    prefixes = [_COMPILED] if any(_COMPILED in key for key in arrays) else []
    arrays = {key.replace(_COMPILED, ""): array for key, array in arrays.items()}
    while True:
        plan = task.architecture.plan_weights(model, arrays.keys())
        plan = replace(plan, rename={**foreign_names(model, arrays), **plan.rename})
        prefix = next((one for one in _WRAPPERS if arrays and all(key.startswith(one) for key in arrays)), None)
        if prefix is None or any(plan.rename.get(key, key) in own for key in arrays):
            return arrays, plan, prefixes
        prefixes.append(prefix)
        arrays = {key.removeprefix(prefix): array for key, array in arrays.items()}


def _outermost(names: list[str], others: Iterable[str]) -> list[str]:
    """The largest layers that hold these tensors and none of the others."""
    shared = {path for name in others for path in accumulate(name.split("."), "{}.{}".format)}
    paths = (accumulate(name.split("."), "{}.{}".format) for name in names)
    return list(dict.fromkeys(next(path for path in own if path not in shared) for own in paths))


def _same_classes(task: AnyTask, source: Source) -> bool:
    own = task.description.summary()
    if source.found is None:
        return _may_be_same(own.get("classes"), source.metadata.classes)
    manifest = source.found.manifest
    theirs = dict(manifest.description)
    if manifest.origin is not None and _may_be_same(own.get("classes"), theirs.get("classes")):
        theirs.pop("classes", None)
    return all(theirs.get(key, value) == value for key, value in own.items())


def _may_be_same(ours: Sequence[str] | None, theirs: Sequence[str] | None) -> bool:
    """Classes that are only numbered on one side cannot be told from the other's."""
    if ours is None or theirs is None or list(ours) == list(theirs):
        return True
    return any(all(map(_NO_NAME.fullmatch, names)) for names in (ours, theirs))


def _linear_weights(arrays: Arrays, model: nn.Layer) -> dict[str, int]:
    """The arrays that are the weights of Linear layers, each with its layer's number of inputs."""
    layers = model.named_sublayers(include_self=True)
    inputs = {f"{path}.weight".lstrip("."): x.weight.shape[0] for path, x in layers if isinstance(x, nn.Linear)}
    return {key: count for key, count in inputs.items() if key in arrays and arrays[key].ndim >= 2}


@dataclass(frozen=True)
class _Evidence:
    """Evidence of which framework's layout the Linear weights have, keyed by the layout that it points to."""

    linear: list[str]  # the names of these weights
    proofs: dict[str, str]  # from their shapes
    hints: dict[str, str]  # from names and metadata


def _gather_evidence(arrays: Arrays, saved_by: str | None, model: nn.Layer) -> _Evidence:
    linear = {key: count for key, count in _linear_weights(arrays, model).items() if arrays[key].ndim == 2}
    proofs: dict[str, str] = {}
    for key, num_inputs in linear.items():
        shape = list(arrays[key].shape)
        is_paddles = shape[0] == num_inputs
        is_torchs = shape[1] == num_inputs
        if is_paddles != is_torchs:
            proofs.setdefault("paddle" if is_paddles else "pytorch", f"{key} is {shape} for {num_inputs} inputs")
    hints: dict[str, str] = {}
    for key in arrays:
        if layout := _STATISTICS.get(key.rpartition(".")[2]):
            hints.setdefault(layout, f"it holds {key}")
    if saved_by in _LAYOUT_OF_FORMAT:
        hints.setdefault(_LAYOUT_OF_FORMAT[saved_by], f"it has format={saved_by}")
    return _Evidence(list(linear), proofs, hints)


def _choose_layout(evidence: _Evidence, setting: str, name: str) -> tuple[str, str | None]:
    """The layout, and why if it matters. A proof outweighs every hint, and the setting may not contradict one."""
    if not evidence.linear:
        return next(iter(evidence.hints), "pytorch"), None
    if setting != "auto" and evidence.proofs.keys() <= {setting}:
        return setting, "it is set in model.pretrained_layout"
    reasons = evidence.proofs or evidence.hints
    if setting == "auto" and len(reasons) == 1:
        return next(iter(reasons.items()))
    said = ", and ".join(f"{why}, as in {_FRAMEWORKS[layout]}" for layout, why in reasons.items())
    if evidence.proofs:
        remedy = "check that the file is for this network" if len(reasons) > 1 else "set model.pretrained_layout=auto"
        raise CheckpointError(f"In {name}, {said}; {remedy}.")
    aside = f" ({said})" if said else ""
    raise CheckpointError(
        f"The shapes in {name} do not show whether {some(evidence.linear, 3)} must be transposed{aside}; set "
        "model.pretrained_layout to paddle or pytorch, whichever framework saved the file."
    )


def _with_paddles_names(arrays: Arrays) -> Arrays:
    """For BatchNorm's statistics."""
    parts = {key: key.rpartition(".") for key in arrays}
    return {path + dot + _TORCH_LEAVES.get(leaf, leaf): arrays[key] for key, (path, dot, leaf) in parts.items()}


def _from_paddle(arrays: Arrays, model: nn.Layer) -> Arrays:
    """A convolution that stands for a linear layer has its outputs first, in either framework."""
    kernels = {key: arrays[key] for key in _linear_weights(arrays, model) if arrays[key].ndim > 2}
    return _with_paddles_names(arrays | from_torch(kernels, model))


def from_torch(arrays: Arrays, model: nn.Layer) -> Arrays:
    """PyTorch's names for BatchNorm's statistics and its layout of linear weights, as Paddle's."""
    # timm stores some of them as convolutions.
    transposed = {key: arrays[key].reshape(len(arrays[key]), -1).T for key in _linear_weights(arrays, model)}
    return _with_paddles_names(arrays | transposed)
