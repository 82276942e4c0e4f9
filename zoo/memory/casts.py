"""A traced step as it would run under `auto_cast`, which only a GPU can trace. The rules are Paddle's own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from zoo.engine.precision import Precision
from zoo.memory.graph import HOLD, Operator, Trace, Value
from zoo.memory.rewrites import forward_sources, needing_gradients, renamed
from zoo.runtime import compat, fused

# These follow their first input, and leave their parameters in float32.
_NORMS = frozenset({"batch_norm", "sync_batch_norm", "layer_norm"})


def _in_half(value: Value) -> Value:
    return replace(value, item_bytes=2)


def _copy_of(value: Value, use: object, is_half: bool) -> Value:
    return replace(value, key=(value.key, use), item_bytes=2 if is_half else 4)


def _with_kernel_names(operators: frozenset[str]) -> frozenset[str]:
    return operators | frozenset(map(compat.kernel_name, operators))


def _bucket_cast(sources: Sequence[Value], targets: Sequence[Value], is_backward: bool) -> Iterator[Operator]:
    """As `fused.cast` does it."""
    if len(sources) > 1:
        joined = Value(
            (sources[0].key, "joined"), (sum(prod(one.shape) for one in sources),), sources[0].item_bytes, True
        )
        cast = replace(joined, key=(joined.key, "cast"), item_bytes=targets[0].item_bytes)
        yield Operator("concat", tuple(sources), (joined,), is_backward=is_backward)
        yield Operator("cast", (joined,), (cast,), is_backward=is_backward)
        sources = [*sources, cast]
    yield Operator("split", tuple(sources), tuple(targets), is_backward=is_backward)


class _Casts:
    """Values are equal by their keys, so `_typed` gives each in the type that it has been found to have."""

    def __init__(self, graph: Trace, precision: Precision) -> None:
        self._graph = graph
        self._always_half, self._always_single = map(_with_kernel_names, precision.operators())
        self._sources = forward_sources(graph)
        self._need_gradient = needing_gradients(graph)
        self._scalars = {op.outputs[0] for op in graph.operators if op.name == "full" and op.outputs[0].num_bytes <= 4}
        self._casts: dict[int, dict[Value, Value]] = {}  # of each forward operator's inputs
        self._typed: dict[Value, Value] = {}
        self._widened: list[Value] = []  # what the model has cast itself, and the backward pass has yet to reach
        self.operators: list[Operator] = []

    def assume(self, value: Value, replacement: Value) -> None:
        self._typed[value] = replacement

    def add(self, index: int) -> None:
        op = self._graph.operators[index]
        if op.name == HOLD:
            self.operators.append(renamed(op, self._typed))
        elif op.name == "cast":
            self._own_cast(op)
        elif not op.is_backward:
            self._forward(index, op)
        elif op.name == f"{self._graph.operators[self._sources[index]].name}_grad":
            self._backward(self._sources[index], op)
        else:  # it sums gradients, or scales or joins them
            self._type_outputs(op, self._all_half(self._floats(op)))
            self.operators.append(renamed(op, self._typed))

    def _is_half(self, value: Value) -> bool:
        return self._typed.get(value, value).item_bytes == 2

    def _all_half(self, values: Sequence[Value]) -> bool:
        return bool(values) and all(map(self._is_half, values))

    def _floats(self, op: Operator) -> list[Value]:
        """A trace makes tensors of the plain numbers among an operator's arguments."""
        return [value for value in op.inputs if value.is_float32 and value not in self._scalars]

    def _type_outputs(self, op: Operator, is_half: bool) -> None:
        for value in op.outputs[:1] if op.name in (*_NORMS, "group_norm") else op.outputs:
            if is_half and value.is_float32 and value not in self._typed:
                self._typed[value] = _in_half(value)

    def _own_cast(self, op: Operator) -> None:
        """A model's `astype`, which is taken to give float32, or its gradient. It is free if the type stays."""
        source = op.inputs[0]
        result = op.outputs[0]
        if not op.is_backward and source in self._need_gradient:
            self._widened.append(source)
        elif op.is_backward and (earlier := [value for value in self._widened if value.shape == result.shape]):
            self._widened.remove(earlier[-1])
            self._type_outputs(op, self._is_half(earlier[-1]))
        is_free = source.is_float32 and result.is_float32 and self._is_half(source) == self._is_half(result)
        name = ("reshape_grad" if op.is_backward else "reshape") if is_free and not compat.IS_PADDLE_2 else op.name
        self.operators.append(replace(renamed(op, self._typed), name=name))

    def _forward(self, index: int, op: Operator) -> None:
        floats = self._floats(op)[:1] if op.name in _NORMS else self._floats(op)
        is_half = op.name in self._always_half or (op.name not in self._always_single and self._all_half(floats))
        casts = {value: _copy_of(value, index, is_half) for value in floats if self._is_half(value) != is_half}
        self._casts[index] = casts
        self._type_outputs(op, is_half)
        originals = tuple(self._typed.get(value, value) for value in casts)
        for original, copy in zip(originals, casts.values(), strict=True):
            self.operators.append(Operator("cast", (original,), (copy,), layer=op.layer))
        self.operators.append(renamed(renamed(op, casts), self._typed))
        if casts:
            self.operators.append(Operator(HOLD, originals, layer=op.layer))

    def _backward(self, source: int, op: Operator) -> None:
        """A gradient has the type of what the kernel read, and is cast back where that was a copy."""
        casts = self._casts.get(source, {})
        unpaired = [value for value in self._floats(self._graph.operators[source]) if value in self._need_gradient]
        uncast = {}
        for gradient in op.outputs:
            if (value := next((one for one in unpaired if one.shape == gradient.shape), None)) is None:
                continue
            unpaired.remove(value)
            if self._is_half(value):
                self._typed.setdefault(gradient, _in_half(gradient))
            if value in casts:
                uncast[gradient] = _copy_of(gradient, "uncast", not self._is_half(value))
        self.operators.append(renamed(renamed(op, casts | uncast), self._typed))
        for gradient, result in uncast.items():
            cast = Operator("cast", (result,), (self._typed.get(gradient, gradient),), layer=op.layer, is_backward=True)
            self.operators.append(cast)


def with_half_precision(graph: Trace, precision: Precision) -> Trace:
    casts = _Casts(graph, precision)
    copies: dict[Value, Value] = {}
    deliveries: dict[int, list[Operator]] = {}
    if precision.level == "O1":
        for bias in (weight for weight in graph.half_weights if len(weight.shape) == 1):
            casts.assume(bias, _in_half(bias))  # its copy is too small to count
    else:
        copies = {weight: _copy_of(weight, "half", True) for weight in graph.half_weights}
        deliveries = _with_half_weights(graph, casts, copies)
    starts = []
    for index in range(len(graph.operators)):
        starts.append(len(casts.operators))
        casts.add(index)
        casts.operators += deliveries.get(index, ())
    held = Operator(HOLD, tuple(copies.values()), is_backward=graph.operators[-1].is_backward)
    blocks = tuple(range(starts[block.start], starts[block.stop]) for block in graph.blocks)
    return replace(graph, operators=(*casts.operators, held), blocks=blocks)


def _with_half_weights(graph: Trace, casts: _Casts, copies: dict[Value, Value]) -> dict[int, list[Operator]]:
    """Level O2. Returns the operators that cast each bucket's gradients back, by the position that they follow."""
    made_at = {value: index for index, op in enumerate(graph.operators) for value in op.outputs}
    deliveries: dict[int, list[Operator]] = {}
    for run in fused.buckets([prod(weight.shape) for weight in graph.half_weights]):
        weights = graph.half_weights[run.start : run.stop]
        casts.operators += _bucket_cast(weights, [copies[weight] for weight in weights], is_backward=False)
        gradients = [graph.gradient_of[weight] for weight in weights if weight in graph.gradient_of]
        halves = [_copy_of(gradient, "half", True) for gradient in gradients]
        for value, replacement in (*zip(gradients, halves, strict=True), *((one, copies[one]) for one in weights)):
            casts.assume(value, replacement)
        if gradients:
            last = max(made_at[gradient] for gradient in gradients)
            deliveries.setdefault(last, []).extend(_bucket_cast(halves, gradients, is_backward=True))
    return deliveries
