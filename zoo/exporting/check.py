"""Comparing an export with the trained model: on every call that real predictions make, then at other sizes."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import paddle
from paddle import nn

from readers.dataset import Batch, Dataset, num_rows
from readers.order import Stream, generator
from zoo.errors import ExportError
from zoo.exporting.capture import with_state
from zoo.exporting.engines import Engine, fastest_engine
from zoo.exporting.loaded import fed_arrays, predictor
from zoo.exporting.manifest import ROWS, STATE, Export
from zoo.exporting.runners import GraphFailure, GraphRunner, cause_of
from zoo.graphs import Arrays, Graph
from zoo.kernels.switch import switched
from zoo.runtime import cpu
from zoo.runtime.console import Console
from zoo.runtime.upload import to_tensor
from zoo.task import AnyTask, Inputs

TOLERANCE = 1e-3
_NUM_SAMPLES = 8
_BATCH = 2
_ENOUGH_CALLS = 16  # of each graph: one large image may be many windows
_NUM_VARIED_ROWS = 3
_DEEPEST_STRIDE = 32


def _larger(size: int, multiple: int) -> int:
    """A larger size. If possible it is odd at every stride, since errors in padding and rounding show there."""
    if multiple > 1:
        return size + multiple
    return size + 1 if size < _DEEPEST_STRIDE else (size // _DEEPEST_STRIDE + 1) * _DEEPEST_STRIDE + 1


def _smaller(size: int, multiple: int) -> int:
    return multiple * max(1, int(0.6 * size / multiple))


class Mismatch(Exception):
    """An export gives other results than the model."""


class _GraphCheck:
    """Runs a graph and the method that it came from on the same inputs."""

    def __init__(self, name: str, graph: Graph, runner: GraphRunner, task: AnyTask, model: nn.Layer) -> None:
        self._name = name
        self._graph = graph
        self._runner = runner
        self._method = task.graph_method(name)
        self._model = model
        self._recent: deque[Arrays] = deque(maxlen=_NUM_VARIED_ROWS)
        self._last_batch: Batch = {}
        self.num_calls = 0
        self.largest = 0.0
        self.sizes: dict[str, set[int]] = {}

    def __call__(self, inputs: Inputs) -> dict[str, np.ndarray]:
        self._recent.append(fed_arrays(self._runner.signature, inputs))
        self._last_batch = inputs.host
        self.num_calls += 1
        return self._compare(self._recent[-1], Inputs(inputs.host, to_tensor, dict(inputs.carry)))

    def _compare(self, arrays: Arrays, inputs: Inputs) -> dict[str, np.ndarray]:
        with switched(False):  # Paddle's own kernels, as in the graph
            expected = {name: x.numpy() for name, x in with_state(self._method(self._model, inputs), inputs).items()}
        for name, values in expected.items():
            if not np.isfinite(values).all():
                raise FloatingPointError(f"the model's {name} are not finite")
        found = self._runner(arrays)
        sizes = self._free_sizes(arrays)
        name, difference = max(self._graph.difference(expected, found).items(), key=lambda entry: entry[1])
        if not difference <= TOLERANCE:
            where = ", ".join(f"{axis} {size}" for axis, size in sizes.items())
            how = (
                f"by {difference:.2g} (the limit is {TOLERANCE:g})"
                if difference < np.inf
                else "in its shape, or has NaN"
            )
            raise Mismatch(f"at {where}, its `{name}` differs from the trained model's {how}")
        self.largest = max(self.largest, difference)
        for axis, size in sizes.items():
            self.sizes.setdefault(axis, set()).add(size)
        return found

    def _free_sizes(self, arrays: Arrays) -> dict[str, int]:
        ports = self._runner.signature.inputs
        pairs = (zip(ports[name].shape, arrays[name].shape, strict=True) for name in ports if name in arrays)
        return {axis: size for axis, size in itertools.chain(*pairs) if isinstance(axis, str)}

    def vary(self) -> None:
        """Compares the last calls' samples again at other batch sizes, cropped or tiled to other input sizes."""
        if not self._recent:
            raise ExportError(f"task: `predict` never calls `{self._name}`, so nothing checks it; correct `graphs`.")
        last = self._free_sizes(self._recent[-1])
        multiple = self._graph.multiple
        for count, change in ((1, _larger), (_NUM_VARIED_ROWS, _smaller)):
            sizes = {axis: change(size, multiple) for axis, size in last.items()}
            sizes |= {axis: min(sizes[axis], most) for axis, most in self._graph.max_sizes.items()}
            rows = [(call, row) for call in reversed(self._recent) for row in range(num_rows(dict(call)))]
            chosen = [self._resized(*rows[at % len(rows)], sizes, shift=at // len(rows)) for at in range(count)]
            arrays = {name: np.concatenate([row[name] for row in chosen]) for name in chosen[0]}
            host = {
                name: arrays[name] if name in arrays else values.take(np.arange(count), 0, mode="wrap")
                for name, values in self._last_batch.items()
            }
            carry = {name.removeprefix(STATE): to_tensor(arrays[name]) for name in arrays if name not in host}
            self._compare(arrays, Inputs(host, to_tensor, carry))

    def _resized(self, arrays: Arrays, row: int, sizes: dict[str, int], shift: int) -> Arrays:
        """A row that is used again is rolled, since equal rows would hide a graph that confuses them."""
        resized = {}
        for name, port in self._runner.signature.inputs.items():
            one = arrays[name][row : row + 1]
            resized[name] = np.roll(one, shift, min(1, one.ndim - 1))
            for axis, label in enumerate(port.shape):
                if isinstance(label, str) and label != ROWS:
                    resized[name] = resized[name].take(np.arange(sizes[label]), axis, mode="wrap")
        return resized


def _batches(dataset: Dataset, seed: int, checks: Sequence[_GraphCheck]) -> Iterator[Batch]:
    indices = np.unique(np.linspace(0, len(dataset) - 1, _NUM_SAMPLES).round().astype(int)).tolist()
    for start in range(0, len(indices), _BATCH):
        if all(one.num_calls >= _ENOUGH_CALLS for one in checks):
            return
        part = indices[start : start + _BATCH]
        yield dataset.collate([dataset.load(index, generator(Stream.SAMPLE, seed, 0, index)) for index in part])


def check(export: Export, task: AnyTask, model: nn.Layer, dataset: Dataset, console: Console) -> dict[str, Any]:
    """What was compared, and the largest difference. Raises Mismatch, or the runner's GraphFailure.

    Each graph runs on its fastest engine. If one fails there, all are compared again on the plain one.
    """
    engines = {name: fastest_engine(export, name) for name in export.manifest.graphs}
    if set(engines.values()) != {"plain"}:
        try:
            return _check_on(engines, export, task, model, dataset, console)
        except (Mismatch, GraphFailure) as error:
            console.say(f"The export fails with oneDNN: {cause_of(error)}. It is compared again without oneDNN.")
    return _check_on(dict.fromkeys(engines, "plain"), export, task, model, dataset, console)


def _check_on(
    engines: Mapping[str, Engine], export: Export, task: AnyTask, model: nn.Layer, dataset: Dataset, console: Console
) -> dict[str, Any]:
    threads = cpu.num_threads(task.config.cpu)
    num_samples = 0
    checks = {
        name: _GraphCheck(name, graph, GraphRunner(export, name, threads, engines[name]), task, model)
        for name, graph in task.architecture.graphs().items()
    }
    both = predictor(task.with_config(), checks, console.say)
    with console.bar("Comparing") as bar:
        for _, predictions in both.run(_batches(dataset, task.config.seed, list(checks.values()))):
            num_samples += len(predictions)
            bar(num_samples, min(len(dataset), _NUM_SAMPLES))
    with paddle.no_grad():
        for one in checks.values():
            one.vary()
    sizes = {name: {axis: [min(seen), max(seen)] for axis, seen in one.sizes.items()} for name, one in checks.items()}
    largest = max(one.largest for one in checks.values())
    result = {"samples": num_samples, "largest_difference": largest, "tolerance": TOLERANCE, "sizes": sizes}
    return {**result, "engines": dict(engines)}
