"""Linear layers, products with an embedding table, and embedding lookups."""

from collections.abc import Hashable

import numpy as np

from zoo.kernels import packing
from zoo.kernels.autograd import Gradients, Result, empty, empty_if, kernel
from zoo.kernels.elementwise import Mask
from zoo.kernels.epilogues import epilogue_gradients
from zoo.kernels.native import call
from zoo.kernels.products import FEW_ROWS, Epilogue, Packed, pack, product, rows_of

MAX_PACKED_VALUES = 1 << 24  # a copy of a larger weight is not worth its memory


def for_product(weight: np.ndarray, num_rows: int, key: Hashable) -> np.ndarray | Packed:
    """Packed and kept under `key`, if that is allowed and pays."""
    packs = key is not None and num_rows > FEW_ROWS and weight.size <= MAX_PACKED_VALUES and packing.is_keeping()
    return packing.kept(key, lambda: pack(weight)) if packs else weight


@kernel
def linear(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    *,
    relu: bool = False,
    mask: Mask | None = None,
    key: Hashable = None,
) -> Result:
    """`mask` is that of a dropout after the ReLU. Under `key`, the packed weight may be kept."""
    y = empty(*x.shape[:-1], weight.shape[1])
    rows = rows_of(x)
    product(rows, for_product(weight, len(rows), key), rows_of(y), epilogue=Epilogue(None, bias, None, relu))
    if mask is not None:
        mask.apply(y, y)
    activated = y if relu else None

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        gain = None if mask is None else np.full(dy.shape[-1], mask.factor, np.float32)
        dy, d_bias, _ = epilogue_gradients(dy, activated, gain, wanted[2], False)
        if d_bias is not None and mask is not None:
            d_bias *= mask.factor
        dx = empty_if(wanted[0], x)
        if dx is not None:
            product(rows_of(dy), weight.T, rows_of(dx))
        dw = product(rows_of(x).T, rows_of(dy), empty(*weight.shape)) if wanted[1] else None
        return dx, dw, d_bias

    return y, backward


@kernel
def dot_with_rows(x: np.ndarray, table: np.ndarray) -> Result:
    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        dx = product(dy, table, empty(*x.shape)) if wanted[0] else None
        return dx, product(dy.T, x, empty(*table.shape)) if wanted[1] else None

    return product(x, table.T, empty(len(x), len(table))), backward


@kernel
def embedding(table: np.ndarray, *, ids: np.ndarray, padding_id: int) -> Result:
    """`ids` are int64 and lie in the table. Those equal to `padding_id` give zeros."""
    y = empty(*ids.shape, table.shape[1])
    np.take(table, ids, 0, y, "clip")
    y[ids == padding_id] = 0

    def backward(wanted: list[bool], dy: np.ndarray) -> Gradients:
        d_table = empty(*table.shape)
        call("embedding_gradient", dy, ids, ids.size, padding_id, d_table, *table.shape)
        return (d_table,)

    return y, backward
