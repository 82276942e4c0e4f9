"""The memory of sparse gradients in the worst case, in which all ids in a batch are different."""

from typing import NamedTuple

from zoo.memory.graph import Table

_ID_BYTES = 8
_COPIES_IN_UPDATE = {"sgd": 0, "adagrad": 2}  # of the rows, by Paddle's operators. Adam has three


class SparseBytes(NamedTuple):
    lookups: int  # the ids and the results' gradients, which stay until the step's last backward pass has ended
    rows: int  # their sums by row
    temporary: int  # while those are summed, or applied
    exchange: int  # between ranks


def sparse_bytes(
    tables: tuple[Table, ...], num_passes: int, optimizer: str, on_kernels: bool, has_average: bool, num_ranks: int
) -> SparseBytes:
    """`num_passes` is the number of micro-batches."""
    lookups = 0
    rows = 0
    temporary = 0
    exchange = 0
    for table in tables:
        num_rows, width = table.weight.shape
        num_ids = num_passes * sum(table.num_ids)
        row_bytes = 4 * width + _ID_BYTES
        own = min(num_ids, num_rows) * row_bytes
        summed = min(num_ids * num_ranks, num_rows) * row_bytes
        lookups += num_passes * table.kept_bytes
        rows += own
        temporary = max(temporary, 3 * summed * has_average)
        if not on_kernels:
            summing = _ID_BYTES * num_ids + max(4 * width * max(table.num_ids, default=0), 2 * _ID_BYTES * num_ids)
            temporary = max(temporary, summing, (_COPIES_IN_UPDATE.get(optimizer, 3) + has_average) * summed)
        if num_ranks > 1:
            exchange += num_ranks * own + max(own, summed - own)
    return SparseBytes(lookups, rows, temporary, exchange)
