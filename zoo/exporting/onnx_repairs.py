"""Workarounds for operators that paddle2onnx 2.1 converts wrongly."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from unittest import mock

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional as F

_CONSTANTS = ("full", "assign_value")


def narrow_attributes(program: Path) -> None:
    """Paddle 3.3 saves GroupNorm's epsilon and a resize's scale as doubles, which the converter reads as floats."""

    def narrowed(node: dict[str, Any]) -> dict[str, Any]:
        if "A" in node and not node["#"].partition(".")[2].startswith(_CONSTANTS):  # an operator and its attributes
            node["A"] = json.loads(json.dumps(node["A"]).replace('"0.a_f64"', '"0.a_f32"'))
        return node

    program.write_text(json.dumps(json.loads(program.read_bytes(), object_hook=narrowed)), encoding="utf-8")


def _means(length: int, num_bins: int) -> Tensor:
    """[num_bins, length]"""
    bins = np.arange(num_bins)[:, None]
    places = np.arange(length)
    inside = (places >= bins * length // num_bins) & (places < -(-(bins + 1) * length // num_bins))
    return paddle.assign((inside / inside.sum(axis=1, keepdims=True)).astype(np.float32))


@contextmanager
def adaptive_pooling_as_products() -> Iterator[None]:
    """The converter gives all bins one width, which is right only if they divide the feature map."""
    original = F.adaptive_avg_pool2d

    @paddle.jit.not_to_static
    def pool(
        x: Tensor, output_size: Any, data_format: Literal["NCHW", "NHWC"] = "NCHW", name: str | None = None
    ) -> Tensor:
        sides = x.shape[2:]
        bins = [output_size] * 2 if isinstance(output_size, int) else list(output_size)
        is_known = data_format == "NCHW" and all(isinstance(size, int) and size > 0 for size in (*sides, *bins))
        if not is_known or not (sides[0] % bins[0] or sides[1] % bins[1]):
            return original(x, output_size, data_format, name)
        return paddle.matmul(paddle.matmul(_means(sides[0], bins[0]), x), _means(sides[1], bins[1]).transpose([1, 0]))

    with mock.patch.object(F, "adaptive_avg_pool2d", pool):
        yield


@contextmanager
def stacking_by_concatenation() -> Iterator[None]:
    """The converter takes tensors of shape [1] for scalars, and so stacks them to one axis too few."""
    original = paddle.stack

    @paddle.jit.not_to_static
    def stack(x: Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
        if list(x[0].shape) != [1]:
            return original(x, axis, name)
        return paddle.concat([one.unsqueeze(axis) for one in x], axis)

    with mock.patch.object(paddle, "stack", stack):
        yield


@contextmanager
def repaired_operators() -> Iterator[None]:
    with adaptive_pooling_as_products(), stacking_by_concatenation():
        yield
