"""Changing how some layers run for a while, leaving the model's code, names and tensors as they are."""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from paddle import nn


@contextmanager
def wrapped(layers: Iterable[nn.Layer], wrapper: Callable[..., Any]) -> Iterator[None]:
    """Inside the block, calling one of the layers calls `wrapper(layer, forward, *args, **kwargs)`."""
    earlier = [(layer, vars(layer).get("forward")) for layer in dict.fromkeys(layers)]
    for layer, _ in earlier:
        vars(layer)["forward"] = functools.partial(wrapper, layer, layer.forward)
    try:
        yield
    finally:
        for layer, forward in earlier:
            if forward is None:
                del vars(layer)["forward"]
            else:
                vars(layer)["forward"] = forward
