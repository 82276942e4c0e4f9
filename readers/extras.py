"""The optional dependencies in pyproject.toml, and the error that says which extra to install."""

import importlib.util
from dataclasses import dataclass

from readers.errors import InputError


@dataclass(frozen=True)
class Extra:
    name: str
    purpose: str
    requirements: dict[str, str]  # by the name of the module that each provides

    def missing(self, *modules: str) -> list[str]:
        """Those of `modules` that are not installed; by default, of all that the extra provides."""
        return [module for module in modules or self.requirements if importlib.util.find_spec(module) is None]

    def remedy(self, modules: list[str]) -> str:
        packages = " ".join(f'"{self.requirements[module]}"' for module in modules)
        return f'`pip install ".[{self.name}]"` in the paddle-zoo source folder, or `pip install {packages}`'

    def require(self, action: str, *modules: str, error: type[InputError] = InputError) -> None:
        """`action` starts the message, as in "Decoding videos"."""
        if missing := self.missing(*modules):
            remedy = self.remedy(self.missing())  # all of the extra, so that one installation is enough
            raise error(f"{action} needs {', '.join(missing)}, from the extra `{self.name}`; run {remedy}.")


VIDEO = Extra("video", "`extract`, and action localisation on video files", {"av": "av>=17.1"})
TEXT = Extra("text", "BERT, ERNIE and XLNet", {"tokenizers": "tokenizers>=0.20,<1"})
ONNX = Extra(
    "onnx",
    "`export --format onnx` and `--int8` on Paddle 3",
    {
        "paddle2onnx": "paddle2onnx>=2.1",
        "onnx": "onnx>=1.16",
        "onnxruntime": "onnxruntime>=1.18",
        "ml_dtypes": "ml_dtypes>=0.5",
    },
)
HDF5 = Extra("hdf5", "features in HDF5 files", {"h5py": "h5py>=3.8"})
BENCH = Extra(
    "bench",
    "`benchmark --versus torch`",
    {"torch": "torch>=2.4", "torchvision": "torchvision>=0.19", "timm": "timm>=1.0"},
)
EXTRAS = (VIDEO, TEXT, ONNX, HDF5, BENCH)
