"""The layout of feature maps: [N, C, H, W], or inside `channels_last(True)`, [N, H, W, C].

Weights have one layout, so checkpoints do not depend on it. docs/guides/speed.md explains how to support it in a model.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Literal

from paddle import Tensor

from zoo.runtime.context import set_to

_IS_LAST = ContextVar("channels last", default=False)


def channels_last(on: bool) -> AbstractContextManager[None]:
    return set_to(_IS_LAST, on)


def is_channels_last() -> bool:
    return _IS_LAST.get()


def data_format() -> Literal["NHWC", "NCHW"]:
    return "NHWC" if is_channels_last() else "NCHW"


def channel_axis() -> int:
    return 3 if is_channels_last() else 1


def spatial_axes() -> list[int]:
    return [1, 2] if is_channels_last() else [2, 3]


def sides(maps: Tensor) -> Sequence[int]:
    """Height and width."""
    return maps.shape[1:3] if is_channels_last() else maps.shape[2:]


def shape(images: int, channels: int, size: Sequence[int]) -> list[int]:
    return [images, size[0], size[1], channels] if is_channels_last() else [images, channels, size[0], size[1]]
