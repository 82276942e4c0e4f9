"""Tracing a task's real model and loss in Paddle's static mode, which gives every shape and allocates nothing."""

import itertools
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import nn

from readers.dataset import Batch
from readers.errors import InputError
from zoo.architecture import Update
from zoo.engine import tuning
from zoo.engine.passes import UpdatePass, model_to_train
from zoo.engine.precision import Precision, half_weights
from zoo.kernels.layers import applied
from zoo.kernels.switch import for_gpu, for_half
from zoo.kernels.tracing import listening
from zoo.memory import programs
from zoo.memory.graph import HOLD, Kernel, Operator, Table, Trace, Value
from zoo.runs.ema import averaged_tensors
from zoo.runtime import compat, layer_internals
from zoo.runtime.freezing import batch_norms
from zoo.runtime.patching import wrapped
from zoo.runtime.upload import tensor_dtype
from zoo.task import AnyTask, Inputs


class Untraceable(Exception):
    """The model's code needs the values of its tensors, which a trace does not have."""


@contextmanager
def _short_stacks() -> Iterator[None]:
    """Paddle formats the Python stack for every operator, which is slow, and never frees the text."""
    earlier = getattr(sys, "tracebacklimit", None)
    sys.tracebacklimit = 1
    try:
        yield
    finally:
        del sys.tracebacklimit
        if earlier is not None:
            sys.tracebacklimit = earlier


@contextmanager
def _static_program() -> Iterator[Any]:
    device = paddle.get_device()
    paddle.enable_static()  # it goes back to the device that Paddle started with: the first GPU, if there is one
    try:
        paddle.set_device(device)
        program = paddle.static.Program()
        with (
            paddle.static.program_guard(program, paddle.static.Program()),
            paddle.utils.unique_name.guard(),
            warnings.catch_warnings(),
            _short_stacks(),
        ):
            warnings.simplefilter("ignore")
            yield program
    finally:
        paddle.disable_static(device)


class _Recorder:
    """Notes, after which operator, each layer starts and returns. It is also the `Listener` of the kernels."""

    def __init__(self, reader: Any, model: nn.Layer, blocks: list[nn.Layer], is_for_kernels: bool) -> None:
        self.is_for_kernels = is_for_kernels
        self.is_training = model.training
        self._kernels: list[tuple[Any, Any, Kernel]] = []  # each after the marks around it
        self._reader = reader
        self.paths = {layer: path for path, layer in model.named_sublayers(include_self=True)}
        self._blocks = set(blocks)
        self._events: dict[Any, list[tuple[nn.Layer | None, tuple[Value, ...] | None]]] = {}

    def values(self, nested: Any) -> tuple[Value, ...]:
        handles = [leaf for leaf in paddle.utils.flatten(nested) if hasattr(leaf, "stop_gradient")]
        return tuple(value for handle in handles for value in self._reader.values(handle))

    def call(self, layer: nn.Layer, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._events.setdefault(self._reader.last(), []).append((layer, None))
        result = forward(*args, **kwargs)
        self._events.setdefault(self._reader.last(), []).append((layer, self.values([args, kwargs, result])))
        return result

    def position(self) -> Any:
        """The last operator, and how many holds follow it so far."""
        mark = self._reader.last()
        return mark, sum(held is not None for _, held in self._events.get(mark, ()))

    def kernel(self, start: Any, result: Any, keeps: Sequence[Any], own: float, temporary: float) -> None:
        if self.is_for_kernels and start[0] != self._reader.last() and (value := self.values(result)[0]).is_float32:
            sizes = (int(share * value.num_bytes) for share in (own, temporary))
            self._kernels.append((start, self.position(), Kernel(range(0), value, self.values(keeps), *sizes)))

    def hold(self, tensors: Sequence[Any]) -> None:
        self._events.setdefault(self._reader.last(), []).append((None, self.values(tensors)))

    def operators(self, forward_end: Any) -> tuple[list[Operator], list[range], list[Kernel]]:
        ends = {}  # for each mark, the position after its operator
        operators: list[Operator] = []
        blocks = []
        running = [("", 0)]
        is_backward = False
        for mark, operator in self._reader.operators():
            if operator is not None:
                operators.append(replace(operator, layer=running[-1][0], is_backward=is_backward))
            ends[mark] = len(operators)
            for layer, held in self._events.get(mark, ()):
                if layer is None:
                    operators.append(Operator(HOLD, held or (), layer=running[-1][0]))
                    continue
                if held is None:
                    running.append((self.paths[layer], len(operators)))
                    continue
                path, start = running.pop()
                operators.append(Operator(HOLD, held, layer=path))
                if layer in self._blocks:
                    blocks.append(range(start, len(operators)))
            is_backward = is_backward or mark == forward_end
        spans = (
            (range(ends[start[0]] + start[1], ends[end[0]] + end[1]), kernel) for start, end, kernel in self._kernels
        )
        return operators, blocks, [replace(kernel, operators=span) for span, kernel in spans if span]


def trace(
    task: AnyTask, size: int, training: bool, precision: Precision, on_gpu: bool = False, position: int = 0
) -> Trace:
    """Both passes of the update at `position` on a worst-case batch, or without `training`, evaluation's one pass."""
    batch = task.architecture.synthetic_batch(size, training)
    update = task.architecture.updates()[position] if training else None
    if update is not None and update.second_order:
        raise Untraceable(f"its update {update.name} takes the gradient of a gradient")
    on_kernels = not on_gpu and tuning.uses_cpu_kernels(task)
    try:
        with (
            _static_program() as program,
            compat.legacy_linear(),
            for_gpu(on_gpu),
            for_half(precision.is_half),
            programs.keeping_casts() if precision.is_half else nullcontext(),
        ):
            traced = Precision() if precision.is_half else precision  # `casts` adds what `auto_cast` would
            return _trace(task, batch, update, traced, programs.reader(program), on_gpu, on_kernels)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Paddle raises all sorts at code that static mode cannot follow
        cause = str(error).strip().partition("\n")[0][:160]
        raise Untraceable(f"{type(error).__name__}: {cause}") from error


class _Gradients(NamedTuple):
    """What the backward pass gives. An evaluation has none of it."""

    gradient_of: dict[Value, Value]
    tables: tuple[Table, ...] = ()
    held: Sequence[Any] = ()  # until its end


def _backward(recorder: _Recorder, reader: Any, update_pass: UpdatePass, loss: Any) -> _Gradients:
    """A sparse table has no gradient in the graph. The results of its lookups have."""
    sparse = update_pass.tables
    leaves = [one for path, one in update_pass.parameters.items() if path not in sparse.gradients]
    leaves += [lookup.result for lookup in sparse.lookups]
    gradients = [] if loss is None else reader.gradients(loss, leaves)
    pairs = (recorder.values(pair) for pair in zip(leaves, gradients, strict=False))
    tables = []
    for path, gradient in sparse.gradients.items():
        own = [recorder.values([one.ids, one.result]) for one in sparse.lookups if one.path == path]
        num_ids = tuple(math.prod(ids.shape) for ids, _ in own)
        kept_bytes = sum(value.num_bytes for pair in own for value in pair)
        tables.append(Table(recorder.values(gradient.table)[0], num_ids, kept_bytes))
    held = [[lookup.ids, lookup.result] for lookup in sparse.lookups]
    return _Gradients({pair[0]: pair[1] for pair in pairs if len(pair) == 2}, tuple(tables), held)


def _trace(
    task: AnyTask,
    batch: Batch,
    update: Update | None,
    precision: Precision,
    reader: Any,
    on_gpu: bool,
    on_kernels: bool,
) -> Trace:
    training = update is not None
    paddle.zeros([])  # so that there is an operator to mark positions by
    model = model_to_train(task)
    if training:
        model.train()
    else:
        model.eval()
    recorder = _Recorder(reader, model, task.architecture.recompute_blocks(model), on_kernels)
    layers = layer_internals.all_layers(model)
    channels_last = tuning.uses_channels_last(layers, task, on_gpu)
    averaged = recorder.values(list(averaged_tensors(model).values())) if task.config.train.ema else ()
    fed: list[Any] = []
    numbers = itertools.count()

    def placeholder(array: np.ndarray) -> Any:
        fed.append(paddle.static.data(f"input_{next(numbers)}", list(array.shape), tensor_dtype(array).name))
        return fed[-1]

    inputs = Inputs(batch, placeholder)
    trainable = [parameter for parameter in model.parameters() if not parameter.stop_gradient]
    gradients = _Gradients({})
    result: object
    if update is None:
        with (
            applied(layers, on_kernels, channels_last),
            listening(recorder),
            wrapped(recorder.paths, recorder.call),
            paddle.no_grad(),
        ):
            result = task.architecture.infer(model, inputs)
        forward_end = reader.last()
    else:
        update_pass = UpdatePass(task, model, update, precision)
        trainable = list(update_pass.parameters.values())
        with applied(layers, on_kernels, channels_last), update_pass.applied():
            with listening(recorder), wrapped(recorder.paths, recorder.call):
                result = update_pass.total(update_pass.forward(inputs, task.architecture.loss_weights(batch)))
            forward_end = reader.last()
            gradients = _backward(recorder, reader, update_pass, result)
    operators, blocks, kernels = recorder.operators(forward_end)
    operators.append(Operator(HOLD, recorder.values([fed, result, inputs.carry, gradients.held]), is_backward=training))
    weights = frozenset(recorder.values([model.parameters(), model.buffers()]))
    halved = dict.fromkeys(recorder.values([getattr(layer, name) for layer, name in half_weights(model)]))
    parts = (tuple(blocks), tuple(kernels), tuple(halved), averaged, gradients.tables)
    graph = Trace(tuple(operators), weights, recorder.values(trainable), gradients.gradient_of, *parts)
    takes_statistics = not all(map(layer_internals.frozen_statistics, batch_norms(model).values()))
    return replace(graph, takes_batch_statistics=takes_statistics, is_channels_last=channels_last)
