"""The subword vocabularies of BERT, ERNIE and XLNet. They need the `tokenizers` library (the extra `text`)."""

from readers.subwords.vocabulary import Subwords

__all__ = ["Subwords"]
