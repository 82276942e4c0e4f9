"""Translation: parallel text, tokenised once and memory-mapped."""

from readers.translation.description import Languages
from readers.translation.read import read_split, read_training_data
from readers.translation.settings import TranslationDataConfig

__all__ = ["Languages", "TranslationDataConfig", "read_split", "read_training_data"]
