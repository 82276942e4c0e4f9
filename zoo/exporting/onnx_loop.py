"""Makes an ONNX graph that takes one sample loop over a batch."""

import numpy as np
import onnx
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from zoo.exporting.manifest import ROWS


def _reshaped(port: ValueInfoProto, name: str, first_axes: list[str]) -> ValueInfoProto:
    """With these axes in place of its first."""
    kind = port.type.tensor_type
    rest = [axis.dim_value if axis.dim_value > 0 else None for axis in kind.shape.dim[1:]]
    return helper.make_tensor_value_info(name, kind.elem_type, [*first_axes, *rest])


def loop_over_rows(model: ModelProto) -> None:
    """The graph becomes the body of a `Scan`. Its weights stay inside, where a runtime can still fuse them."""
    graph = model.graph
    inputs = [_reshaped(port, port.name, [ROWS]) for port in graph.input]
    outputs = [_reshaped(port, f"{port.name}.rows", [ROWS]) for port in graph.output]
    body = _row_body(graph)
    input_names, output_names = ([port.name for port in ports] for ports in (inputs, outputs))
    scan = helper.make_node("Scan", input_names, output_names, body=body, num_scan_inputs=len(inputs))
    model.graph.CopyFrom(helper.make_graph([scan], graph.name, inputs, outputs))


def _row_body(graph: onnx.GraphProto) -> onnx.GraphProto:
    """Its inputs and outputs lack the first axis. The outer graph has the inputs' names, so it uses others."""
    batched = {port.name: f"{port.name}.batch" for port in graph.input}
    for node in graph.node:
        node.input[:] = [batched.get(name, name) for name in node.input]
    first_axis = helper.make_node("Constant", [], ["first_axis"], value=numpy_helper.from_array(np.zeros(1, np.int64)))
    before = [helper.make_node("Unsqueeze", [f"{name}.row", "first_axis"], [new]) for name, new in batched.items()]
    after = [helper.make_node("Squeeze", [port.name, "first_axis"], [f"{port.name}.row"]) for port in graph.output]
    inputs, outputs = (
        [_reshaped(port, f"{port.name}.row", []) for port in ports] for ports in (graph.input, graph.output)
    )
    return helper.make_graph([first_axis, *before, *graph.node, *after], "row", inputs, outputs, graph.initializer)
