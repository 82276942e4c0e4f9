"""From a float32 ONNX graph to an INT8 one, with ONNX Runtime's static quantiser. It needs the extra `onnx`."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime import quantization

from zoo.exporting.conditioning import WITH_WEIGHTS, condition
from zoo.graphs import Arrays, Quantisation


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, calls: Iterable[Arrays]) -> None:
        self._calls = iter(calls)

    def get_next(self) -> Arrays | None:
        return next(self._calls, None)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or "onnxruntime" not in record.pathname


@contextmanager
def _quiet_root_logger() -> Iterator[None]:
    """The quantiser may write a line for each channel to the root logger, and gives that a handler if it has none."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    logging.root.addFilter(_is_worth_logging)
    try:
        yield
    finally:
        logging.root.removeFilter(_is_worth_logging)
        logging.root.removeHandler(handler)


def _simplify(source: Path, target: Path) -> None:
    """Folds batch norms and biases into the layers before them. `quant_pre_process` can too, but prints warnings."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # no processor's own forms
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 4  # errors are raised as well
    onnxruntime.InferenceSession(str(source), options, ["CPUExecutionProvider"])
    quantization.quant_pre_process(target, target, skip_optimization=True, skip_symbolic_shape=True)


def _chosen_nodes(graph: onnx.GraphProto, plan: Quantisation) -> list[str]:
    """The graph's nodes must be sorted, as ONNX demands."""
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    activations: set[str] = set()  # the tensors downstream of a layer with weights
    chosen = []
    for node in graph.node:
        has_weights = node.op_type in WITH_WEIGHTS and node.input[1] in ranks
        if has_weights and node.op_type == "MatMul":
            has_weights = ranks[node.input[1]] == 2  # the kernel has no scales by channel for a stack of matrices
        if has_weights or not activations.isdisjoint(node.input):
            activations.update(node.output)
            if node.op_type in plan.operators and (has_weights or node.op_type not in WITH_WEIGHTS):
                chosen.append(node.name)
    return chosen


def _replace_relus(graph: onnx.GraphProto, plan: Quantisation) -> None:
    """ONNX Runtime runs a quantised layer with a float output in float32 if `Relu` follows, but not if `Max` does."""
    floats = {node.output[0] for node in graph.node if node.op_type in plan.float_outputs}
    for node in graph.node:
        if node.op_type == "Relu" and node.input[0] in floats:
            zero = onnx.helper.make_tensor(f"{node.output[0]}.zero", onnx.TensorProto.FLOAT, [], [0])
            graph.initializer.append(zero)
            node.op_type = "Max"
            node.input.append(zero.name)


def quantise(source: Path, target: Path, plan: Quantisation, calls: Sequence[Arrays]) -> bool:
    """`calls` are inputs of the graph, which set each activation's range. False if nothing can be quantised."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, _quiet_root_logger():
        prepared = Path(scratch) / "prepared.onnx"
        _simplify(source, prepared)
        model = onnx.load(prepared)
        _replace_relus(model.graph, plan)
        if not (nodes := _chosen_nodes(model.graph, plan)):
            return False
        calls = [{port.name: arrays[port.name] for port in model.graph.input} for arrays in calls]
        condition(model, nodes, plan.smooth, calls)
        onnx.save(model, prepared)
        del model
        quantization.quantize_static(
            prepared,
            target,
            _Calibration(calls),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=list(plan.operators),
            nodes_to_quantize=nodes,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # weights within ±64: without VNNI, x86 adds two products in 16 bits, which saturate
            extra_options={"OpTypesToExcludeOutputQuantization": list(plan.float_outputs)},
        )
    return True
