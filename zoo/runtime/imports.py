"""How `package.module:Class` in a config becomes a class."""

import importlib
import inspect
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

from readers.settings import IMPORT_PATH
from zoo.errors import ConfigError
from zoo.runtime.signals import signals_held_for_paddle
from zoo.runtime.trust import allow_import

T = TypeVar("T")


def outside_modules(settings: Mapping[str, Any]) -> dict[str, str]:
    """The modules that a config's classes and its hook come from, by dotted key."""
    paths = {key: str(settings.get(key)) for key in ("task", "model.name", "model.backbone", "data.hook")}
    modules = {key: path.partition(":")[0] for key, path in paths.items() if IMPORT_PATH.fullmatch(path)}
    return {key: module for key, module in modules.items() if not module.startswith("zoo.")}


def import_object(path: str, key: str) -> object:
    """What is at `package.module:Class`, installed or in the current folder; None if the module has no such name."""
    module_name, _, class_name = path.partition(":")
    is_outside = not module_name.startswith("zoo.")
    if is_outside:
        allow_import(module_name, key)
    try:
        with signals_held_for_paddle() if is_outside else nullcontext():
            module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{key}: cannot import {module_name} ({error}); install it, or put its folder on PYTHONPATH."
        ) from error
    return getattr(module, class_name, None)


def import_class(path: str, base: type[T], key: str) -> type[T]:
    """Nothing but a subclass of `base` is accepted."""
    found = import_object(path, key)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ConfigError(f"{key}: {path} is not a subclass of {base.__name__}; name one that is.")
    return found


def check_hook(path: str, has_workers: bool) -> None:
    """Imports `data.hook`, under the rules of trust. The reader workers then import it by the same name."""
    if path.startswith("__main__:") and has_workers:
        raise ConfigError(
            f"data.hook: reader workers cannot import {path} from a script or notebook; "
            "move it to a module, or set data.workers=0."
        )
    found: Any = import_object(path, "data.hook")
    if not callable(found):
        raise ConfigError(f"data.hook: {path} is not a function; name one that takes a sample and a random generator.")
    try:
        inspect.signature(found).bind({}, None)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"data.hook: {path} must take a sample and a random generator ({error}).") from None


def construct(kind: type[T], path: str, given: Mapping[str, Any], args: Mapping[str, Any]) -> T:
    """A user's class, made from what the task gives it and from `model.args`."""
    try:
        inspect.signature(kind.__init__).bind(None, **given, **args)
    except TypeError as error:
        raise ConfigError(f"model.args: {path} must take {', '.join(given)} and these arguments ({error}).") from None
    return kind(**given, **args)
