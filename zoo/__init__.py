"""A PaddlePaddle model zoo with one trainer. Importing this package does not import Paddle."""

import importlib
from typing import TYPE_CHECKING, Any

from zoo.version import __version__ as __version__

__all__ = [
    "Diverged",
    "InputError",
    "RankLost",
    "Run",
    "average",
    "benchmark",
    "check",
    "compare",
    "compare_benchmarks",
    "convert",
    "create_model",
    "estimate",
    "export",
    "extract",
    "load",
    "prepare",
    "report",
    "sample",
    "score",
    "sweep",
    "train",
]

if TYPE_CHECKING:
    from zoo.api import (
        Diverged,
        InputError,
        RankLost,
        Run,
        average,
        benchmark,
        check,
        compare,
        compare_benchmarks,
        convert,
        create_model,
        estimate,
        export,
        extract,
        load,
        prepare,
        report,
        sample,
        score,
        sweep,
        train,
    )


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module("zoo.api"), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
