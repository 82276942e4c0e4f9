"""Checks that the settings of several text models share."""


def check_heads(width: int, heads: int) -> None:
    """For a validator. Position encodings are half sines and half cosines, so the width must also be even."""
    if width % heads or width % 2:
        raise ValueError(f"model.width ({width}) must be even and a multiple of model.heads ({heads})")
