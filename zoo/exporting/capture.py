"""From a task's method to a Paddle inference model with dynamic axes."""

import contextlib
import re
from pathlib import Path

import numpy as np
import paddle
from paddle import Tensor, nn

from readers.errors import InputError
from zoo.architecture import Method
from zoo.errors import ExportError
from zoo.exporting.manifest import NEXT_STATE, ROWS, STATE, Format, Port, Signature
from zoo.exporting.onnx_repairs import repaired_operators
from zoo.graphs import Graph
from zoo.kernels.switch import for_onnx
from zoo.runtime import compat
from zoo.runtime.upload import tensor_dtype, to_tensor
from zoo.task import AnyTask, Inputs


class _WatchedInputs(Inputs):
    """Notes which arrays are read as tensors, and takes those from `tensors` if it has them."""

    def __init__(self, graph: Graph, tensors: dict[str, Tensor]) -> None:
        carry = {name.removeprefix(STATE): tensors[name] for name in tensors if name not in graph.example}
        super().__init__(graph.example, to_tensor, carry)
        self.tensors = tensors

    @property
    def read(self) -> list[str]:
        return [name for name in self.host if name in self.tensors]


class _MethodLayer(nn.Layer):
    def __init__(self, method: Method, model: nn.Layer, graph: Graph, signature: Signature) -> None:
        super().__init__()
        self.model = model
        self._method = method
        self._graph = graph
        self._inputs = list(signature.inputs)
        self._outputs = signature.outputs

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        inputs = _WatchedInputs(self._graph, dict(zip(self._inputs, tensors, strict=True)))
        outputs = with_state(self._method(self.model, inputs), inputs)
        return _distinct([outputs[name] for name in self._outputs], tensors)


def _distinct(outputs: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    """A graph cannot give one tensor twice, and Paddle optimises a plain copy away."""
    earlier = list(inputs)
    distinct = []
    for output in outputs:
        count = sum(output is other for other in earlier)
        distinct.append(paddle.stack([output] * (count + 1))[count] if count else output)
        earlier.append(output)
    return distinct


def with_state(outputs: dict[str, Tensor], inputs: Inputs) -> dict[str, Tensor]:
    return {**outputs, **{NEXT_STATE + name: state for name, state in inputs.carry.items()}}


def _signature(name: str, method: Method, model: nn.Layer, graph: Graph) -> Signature:
    given = _WatchedInputs(graph, {})
    outputs = with_state(method(model, given), given)
    arrays = {key: graph.example[key] for key in given.read}
    if not arrays:
        raise ExportError(f"task: `{name}` reads no tensor of its inputs; take them as inputs[name], not inputs.host.")
    arrays |= {STATE + key: state.numpy() for key, state in given.carry.items()}
    ports = {key: _port(array, {0: ROWS, **graph.free_axes.get(key, {})}) for key, array in arrays.items()}
    files = [f"{name}{compat.PROGRAM_SUFFIX}", f"{name}.pdiparams"]
    return Signature(files=files, inputs=ports, outputs=list(outputs), multiple=graph.multiple)


def _port(array: np.ndarray, axes: dict[int, str]) -> Port:
    return Port(dtype=tensor_dtype(array).name, shape=[axes.get(axis, size) for axis, size in enumerate(array.shape)])


def _input_spec(name: str, port: Port, one_row: bool) -> paddle.static.InputSpec:
    shape = [-1 if isinstance(size, str) else size for size in port.shape]
    if one_row:
        shape[0] = 1
    return paddle.static.InputSpec(shape, np.dtype(port.dtype).type, name)


def _place(error: Exception) -> str:
    """Paddle marks the line of the model's own code."""
    before, mark, _ = str(error).partition("<--- HERE")
    places = re.findall(r'File "(.*)", line ([0-9]+)', before)
    return " at {}, line {}".format(*places[-1]) if mark and places else ""


def _save_graph(layer: _MethodLayer, specs: list[paddle.static.InputSpec], path: Path) -> None:
    """Only an error in here is reported as the model's fault."""
    try:
        paddle.jit.save(paddle.jit.to_static(layer, [specs], full_graph=True), str(path))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Paddle raises many kinds of error for code that it cannot trace
        raise ExportError(
            f"Paddle cannot turn `{path.name}` into a graph{_place(error)} ({compat.error_summary(error)}); "
            "do not use .numpy(), .item() or inputs.host in that method or the model."
        ) from error


def capture(task: AnyTask, model: nn.Layer, folder: Path, form: Format) -> dict[str, Signature]:
    """Writes each of the task's graphs. Paddle rewrites the layers' methods, so the model cannot be used afterwards."""
    with paddle.no_grad():
        graphs = task.architecture.graphs()
        signatures = {name: _signature(name, task.graph_method(name), model, graph) for name, graph in graphs.items()}
    for name, signature in signatures.items():
        layer = _MethodLayer(task.graph_method(name), model, graphs[name], signature)
        layer.eval()
        one_row = form == "onnx" and graphs[name].onnx_by_row
        specs = [_input_spec(key, port, one_row) for key, port in signature.inputs.items()]
        repairs = repaired_operators() if form == "onnx" else contextlib.nullcontext()
        with compat.quietly(), compat.converting_python(), compat.legacy_linear(), for_onnx(form == "onnx"), repairs:
            _save_graph(layer, specs, folder / name)
        (folder / f"{name}.pdiparams.info").unlink(missing_ok=True)  # a pickle, which only further training needs
        compat.drop_call_stacks(folder / signature.files[0])
        signature.files = [file for file in signature.files if (folder / file).exists()]
    return signatures
