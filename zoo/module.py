"""The base class of the zoo's layers."""

from typing import TYPE_CHECKING, ClassVar

from paddle import nn


class Module(nn.Layer):
    """A `paddle.nn.Layer` on which a type checker finds a misspelt attribute. It runs as any other layer does."""

    if TYPE_CHECKING:
        # `Layer.__getattr__` is declared to accept any name. This hides it.
        __getattr__: ClassVar[None]  # type: ignore[assignment, misc]
