"""The built-in tasks, and how a name in a config becomes a class."""

import importlib
import re
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

from readers.errors import nearest
from zoo.errors import ConfigError
from zoo.runtime.interrupts import signals_held_for_paddle
from zoo.runtime.trust import allow_import
from zoo.task import Task

TASKS = {
    "classification": "zoo.cv.classification.task:Classification",
    "detection": "zoo.cv.detection.task:Detection",
    "language": "zoo.nlp.language.task:LanguageModelling",
    "localisation": "zoo.video.localisation.task:Localisation",
    "segmentation": "zoo.cv.segmentation.task:Segmentation",
    "series": "zoo.series.task:Forecasting",
    "translation": "zoo.nlp.translation.task:Translation",
}
# Their PyTorch twins in benchmarks/twins, which only a benchmark's child process imports.
TWINS = {
    "classification": "classifier:Classifier",
    "detection": "mask_rcnn:Detector",
    "language": "lstm:LanguageModel",
    "localisation": "ctcn:Localiser",
    "segmentation": "deeplab:Segmenter",
    "series": "lstm:Forecaster",
    "translation": "transformer:Translator",
}

IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+")
T = TypeVar("T")


def task_type(name: str) -> type[Task[Any, Any]]:
    if name not in TASKS and not IMPORT_PATH.fullmatch(name):
        guess = nearest(name, TASKS)
        hint = f"did you mean {guess}?" if guess else f"choose {', '.join(TASKS)}, or your own package.module:Class."
        raise ConfigError(f"task: {name!r} is unknown; {hint}")
    return import_class(TASKS.get(name, name), Task, "task")  # type: ignore[type-abstract]


def outside_modules(settings: Mapping[str, Any]) -> dict[str, str]:
    """The modules that a config's classes come from, by dotted key."""
    paths = {key: str(settings.get(key)) for key in ("task", "model.name", "model.backbone")}
    modules = {key: path.partition(":")[0] for key, path in paths.items() if IMPORT_PATH.fullmatch(path)}
    return {key: module for key, module in modules.items() if not module.startswith("zoo.")}


def import_class(path: str, base: type[T], key: str) -> type[T]:
    """The class at `package.module:Class`, installed or in the current folder. Nothing but a `base` is accepted."""
    module_name, _, class_name = path.partition(":")
    if is_outside := not module_name.startswith("zoo."):
        allow_import(module_name, key)
    try:
        with signals_held_for_paddle() if is_outside else nullcontext():
            module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{key}: cannot import {module_name} ({error}); install it, or put its folder on PYTHONPATH."
        ) from error
    found = getattr(module, class_name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ConfigError(f"{key}: {path} is not a subclass of {base.__name__}; name one that is.")
    return found
