"""Running a training loss in an evaluation, so that training goes on as if it had not run."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import paddle


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """The global generators start from `seed`, so that a random loss repeats. Afterwards they are as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    paddle_states = {device: paddle.get_rng_state(device) for device in ("cpu", None)}
    seed %= 2**31
    random.seed(seed)
    np.random.seed(seed)
    paddle.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for device, state in paddle_states.items():
            paddle.set_rng_state(state, device)


@contextmanager
def state_kept(owner: object, parts: Iterable[Any]) -> Iterator[None]:
    """Puts back the attributes that `owner` has, such as a counter of steps, and the state of each `Stateful` part."""
    attributes = dict(getattr(owner, "__dict__", {}))
    states = [(part, {name: _copied(value) for name, value in part.state().items()}) for part in parts]
    try:
        yield
    finally:
        getattr(owner, "__dict__", {}).update(attributes)
        for part, state in states:
            part.load_state(state)


def _copied(value: Any) -> Any:
    return deepcopy(value.numpy() if isinstance(value, paddle.Tensor) else value)
