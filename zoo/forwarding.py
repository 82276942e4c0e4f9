"""Lets a task be written as one class that also has methods of its architecture and presenter (its parts).

A task forwards calls of these methods to the part. If a subclass overrides one, the override is installed on the part,
because the engine calls only the parts.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import cache, cached_property
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from zoo.architecture import Architecture
from zoo.errors import ConfigError
from zoo.presenter import Presenter

P = ParamSpec("P")
R = TypeVar("R")
_PARTS = {"architecture": Architecture, "presenter": Presenter}


class _Forwarded:
    """A descriptor that returns the part's own bound method.

    A wrapper function would not do: in Paddle 2.6, `to_static` loses a closure's variables.
    """

    def __init__(self, part: str, method: Callable[..., object]) -> None:
        self.forwards_to = (part, method.__name__)
        self.__doc__ = method.__doc__
        self.__signature__ = inspect.signature(method)

    def __get__(self, task: object, owner: type | None = None) -> Callable[..., object]:
        if task is None:
            return self
        part, name = self.forwards_to
        target = getattr(task, part)
        # Through the class, so that an override which calls `super()` does not reach itself.
        return MethodType(getattr(type(target), name), target)

    def __call__(self, task: object, /, *args: object, **kwargs: object) -> object:
        return self.__get__(task)(*args, **kwargs)


def forward(part: str, method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """Declares a method of a task that calls `method` of its `architecture` or `presenter`."""
    return cast("Callable[Concatenate[Any, P], R]", _Forwarded(part, method))


class Forwarding(ABC):
    """The base of `Task`."""

    @property
    @abstractmethod
    def architecture(self) -> Architecture[Any, Any, Any]: ...

    build_model = forward("architecture", Architecture.build_model)
    plan_weights = forward("architecture", Architecture.plan_weights)
    recompute_blocks = forward("architecture", Architecture.recompute_blocks)
    loss_weights = forward("architecture", Architecture.loss_weights)
    loss = forward("architecture", Architecture.loss)
    infer = forward("architecture", Architecture.infer)
    predict = forward("architecture", Architecture.predict)
    infer_arrays = forward("architecture", Architecture.infer_arrays)
    validation_loss = forward("architecture", Architecture.validation_loss)
    graphs = forward("architecture", Architecture.graphs)
    export_files = forward("architecture", Architecture.export_files)
    synthetic_batch = forward("architecture", Architecture.synthetic_batch)
    random_batch = forward("architecture", Architecture.random_batch)
    random_values = forward("architecture", Architecture.random_values)
    smaller_input = forward("architecture", Architecture.smaller_input)
    improvise = forward("architecture", Architecture.generate)

    report = forward("presenter", Presenter.report)
    headline = forward("presenter", Presenter.headline)
    draw = forward("presenter", Presenter.draw)
    mistakes = forward("presenter", Presenter.mistakes)
    num_alike = forward("presenter", Presenter.num_alike)
    exhibit = forward("presenter", Presenter.exhibit)
    exhibit_sample = forward("presenter", Presenter.exhibit_sample)
    write_prediction = forward("presenter", Presenter.write_prediction)
    write_reports = forward("presenter", Presenter.write_reports)

    def allows_cpu_kernels(self) -> bool:
        """A task that defines `loss` runs without the optimised CPU kernels, unless it overrides this too."""
        has_own_loss = "loss" in self._overrides("architecture", vars(self))
        return not has_own_loss and self.architecture.allows_cpu_kernels()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for part in _PARTS:
            if not isinstance(getattr(cls, part), property | cached_property):
                raise _name_is_taken(cls, part)

    if not TYPE_CHECKING:  # mypy would accept an assignment to any misspelt name

        def __setattr__(self, name: str, value: object) -> None:
            """Passes a new config, description or method on to the parts that already exist."""
            if name in _PARTS and not isinstance(value, _PARTS[name]):
                raise _name_is_taken(type(self), name)
            super().__setattr__(name, value)
            for part in _PARTS.keys() & vars(self).keys():
                if name in ("config", "description"):
                    setattr(getattr(self, part), name, value)
                elif hasattr(type(self), name):  # skip a task's own state, which may change in every step
                    self._apply_overrides(part, getattr(self, part))

    @classmethod
    def _overrides(cls, part: str, assigned: Collection[str] = ()) -> dict[str, str]:
        """Maps each of the part's methods that this class overrides, or that is `assigned`, to the task's name."""
        found = {}
        for name, method in _forwarded(cls, part):
            if name in assigned or not hasattr(getattr(cls, name), "forwards_to"):
                found[method] = name
        return found

    def _apply_overrides(self, part: str, target: object) -> None:
        for method, name in self._overrides(part, vars(self)).items():
            setattr(target, method, getattr(self, name))


@cache
def _forwarded(task: type, part: str) -> list[tuple[str, str]]:
    """Each name that a task or its bases forward to the part, and the method that it stands for."""
    targets = (
        (name, getattr(value, "forwards_to", ("", ""))) for base in task.__mro__ for name, value in vars(base).items()
    )
    return [(name, method) for name, (target, method) in targets if target == part]


def _name_is_taken(task: type, part: str) -> ConfigError:
    return ConfigError(f"{task.__name__} has an attribute `{part}`, the name of one of a task's parts; rename yours.")
