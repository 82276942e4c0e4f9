"""Text to ids and back: by a SentencePiece model, or by a token list for pre-tokenised ("ready") text."""

import base64
import itertools
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

# The ids that every vocabulary starts with, as in Paddle's released ones.
PAD = 0  # also starts a sentence
END = 1
UNKNOWN = 2


WORD_START = "▁"  # how SentencePiece writes the space ahead of a piece


def clean(text: str) -> str:
    """Single spaces and composed accents. Nothing else changes, so translations can spell all that training did."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def join_pieces(text: str) -> str:
    """Join the subwords of pre-tokenised text: `Fahr@@ rad`, or `▁Fahr rad`."""
    if WORD_START in text:
        return clean(text.replace(" ", "").replace(WORD_START, " "))
    return f"{text} ".replace("@@ ", "").rstrip()


class Tokenizer(ABC):
    """Encodes clean text, and never as `PAD` or `END`."""

    tokens: tuple[str, ...]  # by id

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def unknown(self, text: str) -> list[str]:
        """The parts of a text that become `UNKNOWN`."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """The fields of `Languages` that make this tokenizer again."""

    def reference(self, text: str) -> str:
        """A target as translations are compared with it. Its unknown words stay."""
        return text


class Tokenizers(NamedTuple):
    """Of a pair's two sides. If they share a vocabulary, both are one object."""

    source: Tokenizer
    target: Tokenizer

    @property
    def is_shared(self) -> bool:
        return self.source is self.target

    def stored(self) -> dict[str, Any]:
        """The fields of `Languages` that make them again."""
        own = {} if self.is_shared else {f"source_{name}": value for name, value in self.source.stored().items()}
        return {**self.target.stored(), **own}


class ReadyTokens(Tokenizer):
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tuple(tokens)
        self._ids = {clean(token): index for index, token in enumerate(tokens) if index not in (PAD, END)}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [list(map(self._ids.get, text.split(), itertools.repeat(UNKNOWN))) for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return join_pieces(" ".join(self.tokens[index] for index in ids))

    def unknown(self, text: str) -> list[str]:
        return [token for token in text.split() if self._ids.get(token, UNKNOWN) == UNKNOWN]

    def stored(self) -> dict[str, Any]:
        return {"tokens": self.tokens}

    def reference(self, text: str) -> str:
        return join_pieces(text)


class SentencePieces(Tokenizer):
    """`model` is the content of a .model file. Wherever it has its special tokens, they move to our ids."""

    def __init__(self, model: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        self.model = model
        self._processor = processor = SentencePieceProcessor(model_proto=model)
        plain = [i for i in range(len(processor)) if not processor.is_control(i) and not processor.is_unknown(i)]
        self._theirs = [processor.unk_id()] * (UNKNOWN + 1) + plain
        self._ours = {theirs: ours for ours, theirs in enumerate(self._theirs)}
        self.tokens = ("<pad>", "</s>", "<unk>", *map(processor.id_to_piece, plain))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [list(map(self._ours.__getitem__, ids)) for ids in self._processor.encode(list(texts))]

    def decode(self, ids: Sequence[int]) -> str:
        return clean(self._processor.decode([self._theirs[index] for index in ids])) if len(ids) else ""

    def unknown(self, text: str) -> list[str]:
        pieces = zip(self._processor.encode(text), self._processor.encode(text, out_type=str), strict=True)
        return [piece for index, piece in pieces if self._processor.is_unknown(index)]

    def stored(self) -> dict[str, Any]:
        return {"sentencepiece": base64.b64encode(self.model).decode()}
