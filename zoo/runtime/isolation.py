"""Running a training loss in an evaluation, so that training goes on as if it had not run."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import paddle
from paddle.base import core


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """The global generators start from `seed`, so that a random loss repeats. Afterwards they are as they were."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    cpu = core.default_cpu_generator()  # Paddle 2.6's set_rng_state fails if it is given a device
    cpu_state, device_state = cpu.get_state(), paddle.get_rng_state()
    seed %= 2**31
    random.seed(seed)
    np.random.seed(seed)
    paddle.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        cpu.set_state(cpu_state)
        paddle.set_rng_state(device_state)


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
