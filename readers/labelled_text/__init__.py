"""Texts and pairs of texts with a class or a number, in TSV, CSV or JSON Lines."""

from readers.labelled_text.description import TextLabels
from readers.labelled_text.read import read_split, read_training_data
from readers.labelled_text.settings import LabelledTextConfig

__all__ = ["LabelledTextConfig", "TextLabels", "read_split", "read_training_data"]
