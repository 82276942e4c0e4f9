"""The vocabularies of BERT and its relatives, through the `tokenizers` library."""

from readers.subwords.vocabulary import Subwords

__all__ = ["Subwords"]
