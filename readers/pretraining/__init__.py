"""Plain text as pairs of passages with masked tokens, for pretraining an encoder."""

from readers.pretraining.description import PretrainingText
from readers.pretraining.read import read_split, read_training_data
from readers.pretraining.settings import PretrainingDataConfig

__all__ = ["PretrainingDataConfig", "PretrainingText", "read_split", "read_training_data"]
