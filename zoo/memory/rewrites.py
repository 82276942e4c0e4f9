"""A traced step as it would be with its kernels' reserves, on the CPU's fast paths or a card, or with recomputation."""

from collections.abc import Mapping
from dataclasses import replace

from zoo.memory.graph import HOLD, Operator, Trace, Value
from zoo.memory.operators import PRODUCTS, recurrent_reserve


def renamed(op: Operator, names: Mapping[Value, Value]) -> Operator:
    def new(values: tuple[Value, ...] | frozenset[Value]) -> tuple[Value, ...]:
        return tuple(names.get(value, value) for value in values)

    return replace(op, inputs=new(op.inputs), outputs=new(op.outputs), shape_only=frozenset(new(op.shape_only)))


def with_reserves(graph: Trace) -> Trace:
    """A trace leaves the size of a recurrent kernel's reserve open."""
    reserves: dict[Value, Value] = {}
    # The kernel copies a transposed gradient, whose original stays meanwhile.
    originals = {op.outputs[0]: op.inputs[-1] for op in graph.operators if op.name == "transpose_grad"}
    operators = []
    for op in graph.operators:
        if op.name == "rnn":
            reserve = Value((op.outputs[0].key, "reserve"), (recurrent_reserve(op),), 1, False)
            reserves[op.outputs[0]] = reserve
            op = replace(op, outputs=(*op.outputs, reserve))
        elif op.name == "rnn_grad":
            # The layer's input may be an earlier layer's result; its own result comes later in the list.
            reserve = [reserves[value] for value in op.inputs if value in reserves][-1]
            op = replace(op, inputs=(*op.inputs, reserve, *(originals[v] for v in op.inputs if v in originals)))
        operators.append(op)
    return replace(graph, operators=tuple(operators))


def with_cpu_kernels(graph: Trace) -> Trace:
    """The fast paths add a bias in place, never overwrite a gradient, and keep their scratch memory to themselves."""
    products: set[Value] = set()
    winners: dict[Value, Value] = {}
    # Regions from several levels are written into one tensor, where the trace adds up one for each level.
    pooled = {op.outputs[0] for op in graph.operators if op.name == "roi_align"}
    addends = pooled.intersection(op.inputs[1] for op in graph.operators if op.name == "add")
    operators = []
    for op in graph.operators:
        if op.name == "roi_align" and op.outputs[0] in addends:
            op = replace(op, outputs=(replace(op.outputs[0], item_bytes=0),))
        elif op.name in PRODUCTS:
            products.update(op.outputs)
        elif op.name == "pool2d":  # keeps a byte for each result, and neither map
            winners[op.outputs[0]] = Value((op.outputs[0].key, "winners"), op.outputs[0].shape, 1, False)
            op = replace(op, outputs=(*op.outputs, winners[op.outputs[0]]))
        elif op.name == "pool2d_grad" and op.inputs[1] in winners:
            op = replace(op, inputs=(*op.inputs, winners[op.inputs[1]]), shape_only=frozenset(op.inputs[:2]))
        elif op.name == "group_norm_grad":  # does not read the result
            op = replace(op, shape_only=op.shape_only.union(op.inputs[3:4]))
        is_bias = op.name in ("add", "add_grad") and (op.inputs[0] in products or op.inputs[1] in addends)
        is_gate = op.name == "multiply_grad" and op.inputs[1].shape[2:] == (1, 1)
        is_fast = is_bias or is_gate or op.name in ("relu_grad", "layer_norm_grad") or "conv2d" in op.name
        operators.append(replace(op, is_fast=True) if is_fast else op)
    return replace(graph, operators=tuple(operators))


def forward_sources(graph: Trace) -> dict[int, int]:
    """For each backward operator's position, that of the forward one it differentiates.

    The backward pass mirrors the forward one, so one sweep pairs them by name and shared values. Parallel
    branches take turns in it, so an operator that the sweep has passed is looked for among those left behind.
    Some, such as a transposition, share no value; first come those whose result the incoming gradient is for.
    """
    forward = [op for op in graph.operators if not op.is_backward]
    known = graph.weights.union(*(op.outputs for op in forward), *(op.inputs for op in forward))
    sources = {}
    position = len(forward)
    unpaired: dict[str, list[int]] = {}
    for index, op in enumerate(forward):
        unpaired.setdefault(f"{op.name}_grad", []).append(index)
    gradient_of: dict[Value, set[Value]] = {}  # the forward values that each may be the gradient of
    for index, op in enumerate(graph.operators[len(forward) :], len(forward)):
        wanted = set[Value]().union(*(gradient_of.get(value, ()) for value in op.inputs))
        if op.name.endswith("_grad"):
            shared = known.intersection(op.inputs)
            ranks = [
                (wanted.isdisjoint(forward[at].outputs), at >= position, -at, at) for at in unpaired.get(op.name, ())
            ]
            for *_, earlier in sorted(ranks):
                if shared <= {*forward[earlier].inputs, *forward[earlier].outputs}:
                    position = earlier
                    wanted = set(forward[earlier].inputs)
                    unpaired[op.name].remove(earlier)
                    break
        sources[index] = position
        gradient_of.update(dict.fromkeys(op.outputs, wanted))
    return sources


def _with_copied_gradient(op: Operator, entering: tuple[Value, ...]) -> Operator:
    """A block's backward pass starts from a copy of the incoming gradient, which a recurrent kernel cannot reuse."""
    if op.name != "rnn_grad":
        return op
    # If it came transposed there are two already.
    sides = sorted(op.inputs[0].shape[:2])
    sequences = [v for v in op.inputs[1:] if v in entering and len(v.shape) == 3 and sorted(v.shape[:2]) == sides]
    if len(sequences) != 1:
        return op
    copy = Value((sequences[0].key, "copy"), (sequences[0].num_bytes,), 1, False)
    return replace(op, outputs=(*op.outputs, copy))


def with_recompute(graph: Trace) -> Trace:
    """Each block runs again just before its backward operators, which then read the second run's values."""
    block_of = {position: block for block in graph.blocks for position in block}
    spans: dict[range, list[int]] = {}
    for index, source in forward_sources(graph).items():
        if source in block_of and graph.operators[index].name != HOLD:
            spans.setdefault(block_of[source], []).append(index)
    replacements: dict[int, list[Operator]] = {}
    for block, indices in spans.items():
        ran = [graph.operators[position] for position in block]
        copies = {v: replace(v, key=(v.key, "again")) for op in ran for v in op.outputs if v not in graph.weights}
        backward = [renamed(graph.operators[index], copies) for index in indices]
        replay = [renamed(op, copies) for op in ran]
        local = graph.weights.union(*(op.outputs for op in (*replay, *backward)))
        entering = tuple({value for op in backward for value in op.inputs if value not in local})
        backward = [_with_copied_gradient(op, entering) for op in backward]
        # The block's arguments and results, and the gradient that came in, stay until its backward pass returns.
        hold = Operator(HOLD, replay[-1].inputs + entering, is_backward=True)
        replacements.update({index: [] for index in indices})
        replacements[indices[0]] = [*replay, *backward, hold]  # in one piece, as no other branch runs meanwhile
    operators = [new for index, op in enumerate(graph.operators) for new in replacements.get(index, [op])]
    return replace(graph, operators=tuple(operators), blocks=())


def needing_gradients(graph: Trace) -> set[Value]:
    """The values of the forward pass that depend on a trainable parameter."""
    learning = set(graph.trainable)
    for op in graph.operators:
        if not op.is_backward and not learning.isdisjoint(op.inputs):
            learning.update(value for value in op.outputs if value.is_float32 and value not in graph.weights)
    return learning


def on_a_card(graph: Trace) -> Trace:
    """There, a product with a constant keeps only the constant."""
    learning = needing_gradients(graph)
    operators = []
    for op in graph.operators:
        if op.name == "multiply_grad" and len(op.outputs) == 1:
            op = replace(op, shape_only=op.shape_only | learning.intersection(op.inputs[:2]))
        operators.append(op)
    return replace(graph, operators=tuple(operators))
