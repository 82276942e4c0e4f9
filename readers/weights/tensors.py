"""What the formats share: their number types, and a tensor whose values are read only when they are wanted."""

import math
from abc import ABC, abstractmethod

import numpy as np

BFLOAT16 = "<u2"  # NumPy has no such type, so these are its bits


def widen_bfloat16(array: np.ndarray) -> np.ndarray:
    """The bits of bfloat16 as float32, and any other array as it is."""
    return (array.astype("<u4") << 16).view("<f4") if array.dtype == BFLOAT16 else array


class StoredTensor(ABC):
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @abstractmethod
    def to_numpy(self) -> np.ndarray: ...
