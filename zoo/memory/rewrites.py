"""Rewrites of a traced step: for kernels' reserves, optimised CPU kernels, GPU kernels and gradient checkpointing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from zoo.memory.graph import HOLD, Kernel, Operator, Trace, Value
from zoo.memory.operators import recurrent_reserve

_KERNEL = "kernel"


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
    """Each kernel's operators become one in each pass. Empty ones stay in their places, so positions still hold."""
    owners = {position: kernel for kernel in graph.kernels for position in kernel.operators}
    backward: dict[Kernel, list[int]] = {}
    for index, source in forward_sources(graph).items():
        op = graph.operators[index]
        kernel = owners.get(source)
        if kernel is None or op.name == HOLD:
            continue
        # Some gradients, as that of a cast, are operators of the same name. `forward_sources` cannot place those.
        is_own = any(graph.operators[position].name == op.name.removesuffix("_grad") for position in kernel.operators)
        made = {value for earlier in backward.get(kernel, ()) for value in graph.operators[earlier].outputs}
        if is_own or (op.name == "add_n" and made.issuperset(op.inputs)):
            backward.setdefault(kernel, []).append(index)
    last_read = {value: index for index, op in enumerate(graph.operators) if not op.is_backward for value in op.inputs}
    last_read |= dict.fromkeys(graph.operators[-1].inputs, len(graph.operators))
    read_by: dict[Value, set[int]] = {}
    for index, op in enumerate(graph.operators):
        for value in op.inputs:
            read_by.setdefault(value, set()).add(index)
    made_backward = {value for op in graph.operators if op.is_backward for value in op.outputs}
    operators = list(graph.operators)
    for kernel in dict.fromkeys(owners.values()):
        own = Value((kernel.result.key, "own"), (kernel.own_bytes,), 1, False)
        inputs, outputs = _absorbed(operators, kernel.operators)
        outputs = [
            value for value in outputs if last_read.get(value, 0) >= kernel.operators.stop or value in kernel.keeps
        ]
        first = graph.operators[kernel.operators.start]
        results = tuple(dict.fromkeys([kernel.result, *outputs, own]))
        operators[kernel.operators.start] = Operator(_KERNEL, tuple(inputs), results, layer=first.layer)
        if indices := backward.get(kernel):
            inputs, outputs = _absorbed(operators, indices)
            incoming = [value for value in inputs if value in made_backward]
            outputs = [value for value in outputs if value in graph.gradients or read_by.get(value, set()) - {*indices}]
            temporary = Value((kernel.result.key, "temporary"), (kernel.temporary_bytes,), 1, False)
            unread = frozenset({kernel.result}.difference(kernel.keeps))
            needed = (*incoming, *kernel.keeps, own, *unread)
            operators[indices[0]] = Operator(
                f"{_KERNEL}_grad", needed, (*outputs, temporary), unread, first.layer, True
            )
    return replace(
        graph, operators=_breadth_first(operators, graph.gradients) if owners else graph.operators, kernels=()
    )


def _rounds(nodes: Sequence[Sequence[Operator]]) -> list[int]:
    """When each node of the backward pass runs. In eager mode the branches take turns, so a short one gets ahead."""
    depths: dict[Value, int] = {}
    rounds = []
    for node in nodes:
        takes_a_turn = node[0].name != "add_n" and bool(node[0].inputs)
        rounds.append(max((depths.get(value, 0) for op in node for value in op.inputs), default=0) + takes_a_turn)
        depths.update({value: rounds[-1] for op in node for value in op.outputs})
    return rounds


def _breadth_first(operators: Sequence[Operator], gradients: frozenset[Value]) -> tuple[Operator, ...]:
    """Within a round, assume the worst: the largest gradients of weights come first."""
    *others, last = operators
    backward = [op for op in others if op.is_backward and op.name != HOLD]
    sizes = [-sum(value.num_bytes for value in op.outputs if value in gradients) for op in backward]
    order = sorted(zip(_rounds([[op] for op in backward]), sizes, range(len(backward)), strict=True))
    return (*(op for op in others if not op.is_backward), *(backward[index] for *_, index in order), last)


def _absorbed(operators: list[Operator], indices: Sequence[int]) -> tuple[list[Value], list[Value]]:
    """Empties these operators. Gives what they read from others, and all that they make."""
    outputs = [value for index in indices for value in operators[index].outputs]
    inputs = [value for index in indices for value in operators[index].inputs if value not in outputs]
    for index in indices:
        operators[index] = Operator(HOLD, (), is_backward=operators[index].is_backward)
    return inputs, outputs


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


def _with_copies_for_kernels(backward: list[Operator], incoming: set[Value]) -> list[Operator]:
    """Nor can the CPU's kernels reuse that copy."""

    def copies(op: Operator) -> list[Value]:
        read = incoming.intersection(op.inputs) if op.name == f"{_KERNEL}_grad" else ()
        return [Value((value.key, "copy"), (value.num_bytes,), 1, False) for value in read]

    return [replace(op, outputs=(*op.outputs, *copies(op))) for op in backward]


def with_recompute(graph: Trace) -> Trace:
    """Each block runs again just before its backward operators, which then read the second run's values."""
    block_of = {position: block for block in graph.blocks for position in block}
    spans: dict[range, list[int]] = {}
    for index, source in forward_sources(graph).items():
        if source in block_of and graph.operators[index].name != HOLD:
            spans.setdefault(block_of[source], []).append(index)
    replacements: dict[int, list[Operator]] = {}
    made_backward = {value for op in graph.operators if op.is_backward for value in op.outputs}
    for block, indices in spans.items():
        ran = [graph.operators[position] for position in block]
        copies = {v: replace(v, key=(v.key, "again")) for op in ran for v in op.outputs if v not in graph.weights}
        backward = [renamed(graph.operators[index], copies) for index in indices]
        replay = [renamed(op, copies) for op in ran]
        local = graph.weights.union(*(op.outputs for op in (*replay, *backward)))
        entering = tuple({value for op in backward for value in op.inputs if value not in local})
        backward = [_with_copied_gradient(op, entering) for op in backward]
        backward = _with_copies_for_kernels(backward, made_backward.intersection(entering))
        # The block's arguments and results, and the gradient that came in, stay until its backward pass returns.
        hold = Operator(HOLD, replay[-1].inputs + entering, is_backward=True)
        replacements.update({index: [] for index in indices})
        replacements[indices[0]] = [*replay, *backward, hold]  # in one piece, as no other branch runs meanwhile
    steps = [replacements.get(index, [op]) for index, op in enumerate(graph.operators)]
    if any(op.name == _KERNEL for op in graph.operators):
        steps = _blocks_as_one_turn(steps)
    return replace(graph, operators=tuple(op for step in steps for op in step), blocks=())


def _blocks_as_one_turn(steps: list[list[Operator]]) -> list[list[Operator]]:
    """A recomputed block is one node, so what follows it comes sooner than in the trace."""
    *others, last = filter(None, steps)
    forward = [step for step in others if not step[-1].is_backward]
    backward = [step for step in others if step[-1].is_backward]
    order = sorted(range(len(backward)), key=_rounds(backward).__getitem__)
    return [*forward, *(backward[index] for index in order), last]


def needing_gradients(graph: Trace) -> set[Value]:
    """The values of the forward pass that depend on a trainable parameter."""
    need_gradient = set(graph.trainable)
    for op in graph.operators:
        if not op.is_backward and not need_gradient.isdisjoint(op.inputs):
            need_gradient.update(value for value in op.outputs if value.is_float32 and value not in graph.weights)
    return need_gradient


def with_gpu_kernels(graph: Trace) -> Trace:
    """On a GPU, a product with a constant keeps only the constant for the backward pass."""
    need_gradient = needing_gradients(graph)
    operators = []
    for op in graph.operators:
        if op.name == "multiply_grad" and len(op.outputs) == 1:
            op = replace(op, shape_only=op.shape_only | need_gradient.intersection(op.inputs[:2]))
        operators.append(op)
    return replace(graph, operators=tuple(operators))
