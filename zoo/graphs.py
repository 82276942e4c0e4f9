"""What a model tells `export`: which methods become graphs, and how their outputs are compared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from readers.dataset import Batch
from zoo.errors import ConfigError

Arrays = Mapping[str, np.ndarray]
_TINY = 1e-6


def largest_difference(trained: Arrays, exported: Arrays) -> dict[str, float]:
    """The largest difference in each output, relative to its largest value. Infinite for NaN or a wrong shape."""
    differences = dict.fromkeys(trained, np.inf)
    for name, expected in trained.items():
        if expected.shape == exported[name].shape:
            kind = np.promote_types(expected.dtype, np.float32)
            expected = expected.astype(kind, copy=False)
            found = exported[name].astype(kind, copy=False)
            share = np.abs(found - expected).max(initial=0) / np.abs(expected).max(initial=_TINY)
            differences[name] = np.inf if np.isnan(share) else float(share)
    return differences


@dataclass(frozen=True)
class Quantisation:
    """Which ONNX operators `export --int8` quantises. `CONVOLUTIONS` and `LINEAR_LAYERS` are ready-made values.

    Everything before the first layer with weights stays in float32, and so does a product of two activations.
    """

    operators: tuple[str, ...]
    """The names of the operator types."""
    float_outputs: tuple[str, ...] = ("Gemm", "MatMul")
    """Those of them whose outputs stay in float32."""
    smooth: bool = False
    """Whether to apply SmoothQuant to the inputs of Linear layers."""


# Feature maps stay in 8 bits from one convolution to the next, through activations, shortcuts and pooling.
CONVOLUTIONS = Quantisation(
    ("Conv", "Gemm", "MatMul", "Relu", "Clip", "Add", "Mul", "MaxPool", "AveragePool", "GlobalAveragePool", "Concat")
)
# For attention layers. Their residual sums have outliers, which would leave the other values only a few levels.
LINEAR_LAYERS = Quantisation(("Gemm", "MatMul"), smooth=True)


@dataclass(frozen=True)
class Graph:
    """Describes one exported method. It is called like `infer`, and its inputs and outputs have one row per sample.

    The graph's inputs are the arrays of `example` that the method reads, and the tensors that it puts in
    `inputs.carry`.
    """

    example: Batch
    """Required. A batch on which the method is traced."""
    free_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """The dynamic axes besides the batch, as `{input: {axis: name}}`. Axes with the same name have the same size."""
    multiple: int = 1
    """The sizes of the dynamic axes are multiples of this."""
    settings: tuple[str, ...] | None = None
    """The config keys and sections that are built into the graph. None means all that are specific to the task."""
    difference: Callable[[Arrays, Arrays], dict[str, float]] = largest_difference
    """Compares the model's outputs with the graph's, and returns the difference in each."""
    onnx_obstacle: str | None = None
    """The reason why the graph cannot be converted to ONNX, if it cannot."""
    onnx_by_row: bool = False
    """Convert the graph for one sample, and loop over the batch in ONNX. paddle2onnx's RoIAlign and NMS need this."""
    int8: Quantisation | None = None
    """How `--int8` quantises the graph. None leaves it in float32."""
    max_sizes: Mapping[str, int] = field(default_factory=dict)
    """The largest size of each dynamic axis that has a limit, by the axis's name."""


class Exported:
    """The `model` argument that `predict` gets when it runs from an export. Calling it is an error."""

    def eval(self) -> None:
        return

    def sublayers(self, include_self: bool = False) -> list[Any]:
        return []

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self._reject()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._reject()

    def _reject(self) -> NoReturn:
        raise ConfigError(
            "task: its `predict` uses the model outside the methods that are exported; "
            "use it only in `infer`, or name the other methods in `graphs`."
        )
