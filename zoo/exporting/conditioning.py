"""Prepares a float32 ONNX graph for quantisation: smoothing and bias correction, from its layers' input statistics.

Smoothing is that of SmoothQuant (Xiao et al., 2023), and bias correction that of Nagel et al. (2019).
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from zoo.graphs import Arrays

WITH_WEIGHTS = ("Conv", "Gemm", "MatMul")
WEIGHT_LEVELS = 64  # on each side of zero, as the quantiser's `reduce_range` has
_PLAIN_GEMM = {"transA": 0, "transB": 0, "alpha": 1, "beta": 1}


@dataclass
class Channels:
    """Of a layer's input, for each channel."""

    peak: np.ndarray  # the largest magnitude
    total: np.ndarray
    count: int

    @classmethod
    def of(cls, values: np.ndarray, axis: int) -> "Channels":
        others = tuple(np.delete(np.arange(values.ndim), axis))
        return cls(np.abs(values).max(others), values.sum(others, np.float64), values.size // values.shape[axis])

    def __add__(self, other: "Channels") -> "Channels":
        return Channels(np.maximum(self.peak, other.peak), self.total + other.total, self.count + other.count)


Input = tuple[str, int]  # a tensor's name, and the axis of its channels


def _input(layer: NodeProto) -> Input:
    return layer.input[0], 1 if layer.op_type == "Conv" else -1


def _plain_layers(graph: GraphProto, names: Collection[str]) -> list[NodeProto]:
    """Convolutions, and products with a matrix of [inputs, outputs]. Other forms are quantised as they are."""
    ranks = {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    layers = []
    for node in graph.node:
        if node.name in names and node.op_type in WITH_WEIGHTS and all(name in ranks for name in node.input[1:]):
            is_plain = all(helper.get_attribute_value(one) == _PLAIN_GEMM.get(one.name) for one in node.attribute)
            if node.op_type == "Conv" or (is_plain and ranks[node.input[1]] == 2):
                layers.append(node)
    return layers


def _statistics(model: ModelProto, inputs: Collection[Input], calls: Iterable[Arrays]) -> dict[Input, Channels]:
    names = sorted({name for name, _ in inputs})
    outputs = model.graph.output
    num_outputs = len(outputs)
    outputs.extend(map(helper.make_empty_tensor_value_info, set(names) - {port.name for port in outputs}))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised as well
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    del outputs[num_outputs:]
    found: dict[Input, Channels] = {}
    for arrays in calls:
        values = dict(zip(names, session.run(names, arrays), strict=True))
        for name, axis in inputs:
            seen = Channels.of(values[name], axis)
            found[name, axis] = found[name, axis] + seen if (name, axis) in found else seen
    return found


def _smoothing(peak: np.ndarray) -> np.ndarray:
    """What each channel is divided by. An outlier's excess is shared evenly between the input and the weights."""
    return np.sqrt(np.maximum(peak / (peak.mean() or 1), 1)).astype(np.float32)


def _rounded(weight: np.ndarray, axis: int) -> np.ndarray:
    """As the quantiser will round it, with a scale for each output along `axis`."""
    others = tuple(np.delete(np.arange(weight.ndim), axis))
    step = np.abs(weight).max(others, keepdims=True) / WEIGHT_LEVELS
    step[step == 0] = 1
    return np.rint(weight / step) * step


def _mean_output(layer: NodeProto, weight: np.ndarray, mean_input: np.ndarray) -> np.ndarray:
    """For each channel, without the bias. A convolution's padding is ignored."""
    if layer.op_type != "Conv":
        return mean_input @ weight
    by_group = mean_input.reshape(-1, weight.shape[1])
    sums = weight.reshape(len(by_group), len(weight) // len(by_group), weight.shape[1], -1).sum(-1)
    return np.einsum("goi,gi->go", sums, by_group).ravel()


class _Editor:
    """Layers may share their constants, so each changed one is a new tensor."""

    def __init__(self, graph: GraphProto) -> None:
        self._graph = graph
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}

    def read(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._tensors[name])

    def add(self, name: str, values: np.ndarray) -> str:
        self._graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def divide_input(self, layers: Sequence[NodeProto], divisors: np.ndarray) -> None:
        """The layers have one input, and are in the graph's order."""
        first = layers[0]
        smoothed = f"{first.input[0]}.smoothed"
        factors = self.add(f"{smoothed}.factors", 1 / divisors)
        place = next(at for at, node in enumerate(self._graph.node) if node.name == first.name)
        self._graph.node.insert(place, helper.make_node("Mul", [first.input[0], factors], [smoothed], smoothed))
        for layer in layers:
            layer.input[0] = smoothed

    def round_weight(self, layer: NodeProto, weight: np.ndarray, mean_input: np.ndarray) -> None:
        """Rounds the weight, and corrects the bias for the shift that this causes in each output's mean."""
        rounded = _rounded(weight, 0 if layer.op_type == "Conv" else 1)
        layer.input[1] = self.add(f"{layer.output[0]}.weight", rounded)
        if layer.op_type != "MatMul":  # which has no bias
            bias = self.read(layer.input.pop()) if layer.input[2:] else 0
            shift = _mean_output(layer, rounded - weight, mean_input)
            layer.input.append(self.add(f"{layer.output[0]}.bias", bias - shift))

    def drop_replaced(self, names: Collection[str]) -> None:
        unused = set(names) - {name for node in self._graph.node for name in node.input}
        for at in reversed(range(len(self._graph.initializer))):
            if self._graph.initializer[at].name in unused:
                del self._graph.initializer[at]


def condition(model: ModelProto, nodes: Collection[str], smooth: bool, calls: Iterable[Arrays]) -> None:
    """Rounds the weights of those `nodes` that have some. With `smooth`, evens out the Linear layers' inputs first."""
    by_input: dict[Input, list[NodeProto]] = {}
    for layer in _plain_layers(model.graph, nodes):
        by_input.setdefault(_input(layer), []).append(layer)
    if not by_input:
        return
    replaced = [name for layers in by_input.values() for layer in layers for name in layer.input[1:]]
    editor = _Editor(model.graph)
    for key, channels in _statistics(model, by_input, calls).items():
        layers = by_input[key]
        mean = channels.total / channels.count
        weights = [editor.read(layer.input[1]) for layer in layers]
        if smooth and layers[0].op_type != "Conv":
            divisors = _smoothing(channels.peak)
            editor.divide_input(layers, divisors)
            mean = mean / divisors
            weights = [weight * divisors[:, None] for weight in weights]
        for layer, weight in zip(layers, weights, strict=True):
            editor.round_weight(layer, weight, mean)
    editor.drop_replaced(replaced)
