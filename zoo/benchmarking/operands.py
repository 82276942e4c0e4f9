"""The operators of mode `op`: their operands, the same numbers for both sides, and the error between the sides."""

import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from pydantic import ValidationError

from readers.errors import nearest
from readers.sizes import format_bytes
from zoo.benchmarking import processes, sides
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.runner import Facts, Runner, Sample, Workload
from zoo.config.messages import explain
from zoo.errors import ConfigError, Diverged, SetupError
from zoo.experiment import Experiment
from zoo.memory.budget import free_memory

Shape = tuple[int, ...]
_MACHINE_KEYS = ("seed", "device", "cpu.", "gpu.", "train.amp")
_COPIES = 16  # of each operand: its gradient, the float64 reference, and those on their way between processes


@dataclass(frozen=True)
class OperatorSignature:
    """`shapes` names each operand's axes, or is `...` for any. `weights` gives the shapes that follow from them."""

    shapes: tuple[str, ...]
    args: Mapping[str, Any] = field(default_factory=dict)  # with their defaults
    weights: Callable[[Sequence[Shape], Mapping[str, Any]], list[Shape]] = lambda shapes, args: []


def _per_channel(shapes: Sequence[Shape], args: Mapping[str, Any]) -> list[Shape]:
    return [shapes[0][1:2]] * 2


def _lstm_weights(shapes: Sequence[Shape], args: Mapping[str, Any]) -> list[Shape]:
    gates = 4 * args["hidden"]
    return [(gates, shapes[0][2]), (gates, args["hidden"]), (gates,), (gates,)]


_IMAGE = "NxCxHxW"
_WINDOW = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1, "bias": False}
_POOL = {"window": 2, "stride": 2, "padding": 0}
OPERATORS = {
    "conv2d": OperatorSignature(
        (_IMAGE, "OUTxINxKHxKW"), _WINDOW, lambda shapes, args: [shapes[1][:1]] if args["bias"] else []
    ),
    "conv2d_transpose": OperatorSignature((_IMAGE, "INxOUTxKHxKW"), {"stride": 1, "padding": 0}),
    "linear": OperatorSignature(
        ("...", "INxOUT"), {"bias": True}, lambda shapes, args: [shapes[1][1:]] if args["bias"] else []
    ),
    **dict.fromkeys(("matmul", "add", "multiply"), OperatorSignature(("...", "..."))),
    **dict.fromkeys(("relu", "sigmoid", "softmax", "log_softmax"), OperatorSignature(("...",))),
    "cross_entropy": OperatorSignature(("ROWSxCLASSES",)),
    "batch_norm": OperatorSignature((_IMAGE,), {}, _per_channel),
    "group_norm": OperatorSignature((_IMAGE,), {"groups": 32}, _per_channel),
    "layer_norm": OperatorSignature(("...",), {}, lambda shapes, args: [shapes[0][-1:]] * 2),
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), OperatorSignature((_IMAGE,), _POOL)),
    "global_mean": OperatorSignature((_IMAGE,)),
    "resize_bilinear": OperatorSignature((_IMAGE,), {"scale": 2, "align_corners": False}),
    "attention": OperatorSignature(("NxHEADSxQUERIESxWIDTH", "NxHEADSxKEYSxWIDTH", "NxHEADSxKEYSxWIDTH")),
    "lstm": OperatorSignature(("TIMExNxWIDTH",), {"hidden": 256}, _lstm_weights),
}


def arguments(case: BenchmarkCase) -> dict[str, Any]:
    """With the defaults, after checking them and the shapes."""
    name = str(case.op)
    if name not in OPERATORS:
        guess = nearest(name, OPERATORS)
        hint = f"did you mean {guess}?" if guess else f"choose {', '.join(OPERATORS)}."
        raise ConfigError(f"--op {name}: no such operator; {hint}")
    signature = OPERATORS[name]
    if len(case.shapes) != len(signature.shapes) or any(
        not shape or (sides != "..." and len(shape) != sides.count("x") + 1)
        for shape, sides in zip(case.shapes, signature.shapes, strict=True)
    ):
        raise ConfigError(f"--shapes do not match {name}; give {' '.join(signature.shapes).replace('...', 'ANY')}.")
    for key, value in case.args.items():
        if key not in signature.args:
            raise ConfigError(f"--args {key}: {name} takes {', '.join(signature.args) or 'no arguments'}.")
        kind = type(signature.args[key])
        least = int(key != "padding")
        if type(value) is not kind or (type(value) is int and not least <= value <= 1 << 16):
            expected = "true or false" if kind is bool else f"a whole number from {least} to 65536"
            raise ConfigError(f"--args {key} is {value!r}; expected {expected}.")
    return {**signature.args, **case.args}


def _shapes(case: BenchmarkCase) -> list[Shape]:
    args = arguments(case)
    return [*case.shapes, *OPERATORS[str(case.op)].weights(case.shapes, args)]


def machine_settings(case: BenchmarkCase) -> Experiment:
    """An operator has no recipe, and takes only the settings of the machine."""
    needed = _COPIES * 4 * sum(map(prod, _shapes(case)))
    free = free_memory(on_gpu=False)
    if needed > free.num_bytes:
        raise SetupError(f"These operands need about {format_bytes(needed)}, but there is {free}; use smaller shapes.")
    values: dict[str, Any] = {"task": "none", "train": {"batch_size": 1, "max_steps": 1}, "optimizer": {"lr": 1.0}}
    for key, value in case.settings().items():
        if not key.startswith(_MACHINE_KEYS):
            raise ConfigError(f"-o {key}: mode op takes only seed, device, cpu.* and gpu.*; see --args.")
        section, dot, leaf = key.partition(".")
        values[section] = {**values.get(section, {}), leaf: value} if dot else value
    try:
        return Experiment.model_validate(values)
    except ValidationError as error:
        raise explain(error, Experiment, values, {}, "-o") from None


class OperatorRunner(Runner):
    """A step is the forward pass and the gradient of every operand."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        case = workload.case
        self._rng = np.random.default_rng(workload.config.seed)
        self.name = str(case.op)
        self.args = arguments(case)
        self.arrays = [self._rng.standard_normal(shape, np.float32) for shape in _shapes(case)]
        if self.name == "lstm":  # or its gates would saturate
            self.arrays[1:] = [array * np.float32(self.args["hidden"] ** -0.5) for array in self.arrays[1:]]
        self.labels = self._rng.integers(case.shapes[0][-1], size=case.shapes[0][0])
        shapes = {f"operand {number}": list(array.shape) for number, array in enumerate(self.arrays, 1)}
        self.facts |= {"batch_size": 1, "shapes": shapes}
        self._passes: list[tuple[float, float]] = []

    def upstream(self, shape: Sequence[int]) -> np.ndarray:
        """The gradient of the output."""
        return np.asarray(np.random.default_rng(1).standard_normal(tuple(shape), np.float32))

    @abstractmethod
    def forward(self) -> Any: ...

    @abstractmethod
    def backward(self, output: Any) -> None: ...

    def step(self, sample: Sample) -> None:
        started = time.perf_counter()
        output = self.forward()
        self.synchronise(sample)
        middle = time.perf_counter()
        self.backward(output)
        self.synchronise(sample)
        self._passes.append((middle - started, time.perf_counter() - middle))
        sample.count += 1

    def run(self, steps: int) -> Sample:
        self._passes = []
        return super().run(steps)

    def finish(self) -> Facts:
        forward, backward = np.median(self._passes, axis=0).tolist()
        return {**super().finish(), "passes_s": {"forward": forward, "backward": backward}}


def errors_against_torch(workload: Workload) -> dict[str, float]:
    """Our largest error against PyTorch in float64, as a share of the largest value. PyTorch judges the shapes."""
    found = []
    for side in (sides.torch(workload), sides.ours(workload)):
        with processes.started(side) as group:
            group.answer()
            found.append(group.call("values"))
    names = ["output", *(f"gradient of operand {number}" for number in range(1, len(found[0])))]
    errors = {
        name: float(np.abs(ours - exact).max() / (np.abs(exact).max() or 1))
        for name, exact, ours in zip(names, *found, strict=True)
    }
    if not np.isfinite(list(errors.values())).all():
        raise Diverged(f"The result is void: {workload.case.op} gave NaN or infinite values; use --precision fp32.")
    return errors
