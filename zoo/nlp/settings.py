"""Types and checks that the settings of several text models share."""

from typing import Annotated

from pydantic import Field

DropoutRate = Annotated[float, Field(ge=0, lt=1)]


def check_heads(width: int, heads: int) -> None:
    """For a validator. Position encodings are half sines and half cosines, so the width must also be even."""
    if width % heads or width % 2:
        raise ValueError(f"model.width ({width}) must be even and a multiple of model.heads ({heads})")
