"""What a task tells `export`: which of its methods become graphs, and how their results are compared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from readers.dataset import Batch
from zoo.errors import ConfigError

Arrays = Mapping[str, np.ndarray]
_TINY = 1e-6


def largest_difference(trained: Arrays, exported: Arrays) -> dict[str, float]:
    """For each output, as a share of its largest value. Infinite for another shape, or for NaN."""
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
    """Which of a graph's ONNX operators `export --int8` runs on integers.

    Whatever comes before the first layer with weights stays in float32, and so does a product of two activations.
    """

    operators: tuple[str, ...]
    float_outputs: tuple[str, ...] = ("Gemm", "MatMul")  # those of them whose results are not rounded to 8 bits
    smooth: bool = False  # shrink the outlying channels of Linear layers' inputs, and enlarge their weights instead


# Maps stay in 8 bits from one convolution to the next, through activations, shortcuts and pooling.
CONVOLUTIONS = Quantisation(
    ("Conv", "Gemm", "MatMul", "Relu", "Clip", "Add", "Mul", "MaxPool", "AveragePool", "GlobalAveragePool", "Concat")
)
# For attention layers. Their residual sums have outliers, which would leave the other values only a few levels.
LINEAR_LAYERS = Quantisation(("Gemm", "MatMul"), smooth=True)


@dataclass(frozen=True)
class Graph:
    """A method of the task that is called like `infer`, and whose inputs and outputs have a row per sample.

    The graph's inputs are the arrays of `example` that the method reads, and what it keeps in `inputs.carry`.
    """

    example: Batch
    # Besides the rows, the axes of any size: input -> axis -> name. Axes of one name have one size.
    free_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    multiple: int = 1  # of which those sizes are
    # The settings and sections that the graph is made from, so that they cannot change later. None: all the task's.
    settings: tuple[str, ...] | None = None
    difference: Callable[[Arrays, Arrays], dict[str, float]] = largest_difference
    onnx_obstacle: str | None = None  # why it is known not to convert
    # For ONNX, the method is converted for one row and run in a loop: paddle2onnx's RoIAlign and NMS take no more.
    onnx_by_row: bool = False
    int8: Quantisation | None = None  # None: it has no INT8 form
    max_sizes: Mapping[str, int] = field(default_factory=dict)  # of those free axes that have a limit, by name


class Exported:
    """What a task is given in place of its model, once the methods that `graphs` names run an export."""

    def eval(self) -> None:
        return

    def sublayers(self, include_self: bool = False) -> list[Any]:
        return []

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self._refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise ConfigError(
            "task: its `predict` uses the model outside the methods that are exported; "
            "use it only in `infer`, or name the other methods in `graphs`."
        )
