"""Converting Paddle's graphs to ONNX, in a process of its own: the converter aborts the process on many errors."""

import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from readers.processes import python_command
from zoo.errors import ExportError
from zoo.exporting.manifest import Signature
from zoo.graphs import Graph
from zoo.runtime import devices

OPSET = 17
ONNX_TOOLS = ("paddle2onnx", "onnx", "onnxruntime")
INT8_TOOLS = (*ONNX_TOOLS, "ml_dtypes")


def to_onnx(folder: Path, signatures: Mapping[str, Signature], graphs: Mapping[str, Graph]) -> dict[str, Signature]:
    """Replaces the graphs' files."""
    by_row = [name for name, graph in graphs.items() if graph.onnx_by_row]
    output = _in_child([str(folder), json.dumps({name: one.model_dump() for name, one in signatures.items()}), *by_row])
    for name, signature in signatures.items():
        if not (folder / f"{name}.onnx").exists():
            raise ExportError(f"paddle2onnx cannot convert this model ({_cause(output)}); use --format paddle.")
        for file in signature.files:
            (folder / file).unlink()
    return {name: signature.model_copy(update={"files": [f"{name}.onnx"]}) for name, signature in signatures.items()}


def _in_child(arguments: list[str]) -> str:
    command = python_command("zoo.exporting.to_onnx", *arguments)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.decode(errors="replace")


def _cause(output: str) -> str:
    lines = [line.strip() for line in re.sub(r"\x1b\[[0-9;]*m", "", output).splitlines() if line.strip()]
    if "unsupported operators" in output:
        return "an operator is not supported"
    errors = [line for line in lines if "ERROR" in line or "Error" in line]
    line = (errors or lines or ["it exited without a message"])[0]
    line = re.sub(r".*\[(ERROR|Paddle2ONNX)\]\s*(Failed to convert PaddlePaddle model: )?", "", line)
    return line[:200].rstrip(".")


def main(folder: str, signatures: str, *by_row: str) -> None:
    devices.import_paddle()
    for name, signature in json.loads(signatures).items():
        _convert(Path(folder), name, Signature.model_validate(signature), name in by_row)


def _convert(folder: Path, name: str, signature: Signature, by_row: bool) -> None:
    import onnx
    import paddle2onnx

    from zoo.exporting.onnx_loop import loop_over_rows
    from zoo.exporting.onnx_repairs import narrow_attributes

    narrow_attributes(folder / signature.files[0])
    program, weights = (str(folder / file) for file in (signature.files[0], f"{name}.pdiparams"))
    # With a file to save to, it would run an optimiser that installs packages by itself.
    model = onnx.load_from_string(paddle2onnx.export(program, weights, None, OPSET))
    if by_row:
        loop_over_rows(model)
    for port in model.graph.input:
        for dimension, size in zip(port.type.tensor_type.shape.dim, signature.inputs[port.name].shape, strict=True):
            if isinstance(size, str):
                dimension.dim_param = size
    for port, output in zip(model.graph.output, signature.outputs, strict=True):
        if output not in signature.inputs:  # ONNX has one space of names
            model.graph.node.append(onnx.helper.make_node("Identity", [port.name], [output]))
            port.name = output
    onnx.checker.check_model(model)
    partial = folder / f"{name}.partial.onnx"
    onnx.save(model, partial)
    partial.rename(folder / f"{name}.onnx")
