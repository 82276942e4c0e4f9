"""What a forward pass changes in a model, such as BatchNorm's running means: copying it, and putting it back."""

from collections.abc import Sequence

import paddle
from paddle import Tensor


class Statistics:
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors

    def copy(self) -> list[Tensor]:
        return [tensor.clone() for tensor in self.tensors]

    def restore(self, copies: Sequence[Tensor]) -> None:
        for copy, tensor in zip(copies, self.tensors, strict=True):
            paddle.assign(copy, tensor)
