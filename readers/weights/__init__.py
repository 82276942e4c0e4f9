"""Files of weights as NumPy arrays: safetensors, Paddle's and PyTorch's. Nothing that a file names is ever run."""

from readers.weights.files import SUFFIXES, WeightFile, read_weights

__all__ = ["SUFFIXES", "WeightFile", "read_weights"]
