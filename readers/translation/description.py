"""What a translation model knows of its data. Every checkpoint holds it, and with it the whole vocabulary."""

import base64
import hashlib
import json
from typing import Annotated, Any, Literal

from readers.dataset import Description
from readers.settings import FromList
from readers.translation.tokenizers import ReadyTokens, SentencePieces, Tokenizer, Tokenizers

Script = Literal["spaced", "chinese", "unspaced"]


def _tokenizer(sentencepiece: str | None, tokens: tuple[str, ...]) -> Tokenizer:
    return SentencePieces(base64.b64decode(sentencepiece)) if sentencepiece else ReadyTokens(tokens)


class Languages(Description):
    source: str = "source"
    target: str = "target"
    vocabulary_size: int
    longest: int  # tokens on a side of a training pair
    target_script: Script = "spaced"
    sentencepiece: str | None = None  # the model's file, in Base64
    tokens: Annotated[tuple[str, ...], FromList] = ()  # of pre-tokenised text, by id
    held_out_of: str | None = None  # the digest of the corpus, if it gave the validation split too
    trained_on: str | None = None  # its digest, if all of it was used for training (data.validate_on)
    # If the source has its own vocabulary. The fields above are then the target's.
    source_vocabulary_size: int | None = None
    source_sentencepiece: str | None = None
    source_tokens: Annotated[tuple[str, ...], FromList] = ()

    @property
    def vocabulary_sizes(self) -> tuple[int, int]:
        """Of the source and of the target."""
        return self.source_vocabulary_size or self.vocabulary_size, self.vocabulary_size

    def tokenizer(self) -> Tokenizer:
        """The target's, which may be the source's too."""
        return _tokenizer(self.sentencepiece, self.tokens)

    def tokenizers(self) -> Tokenizers:
        target = self.tokenizer()
        source = _tokenizer(self.source_sentencepiece, self.source_tokens) if self.source_vocabulary_size else target
        return Tokenizers(source, target)

    def summary(self) -> dict[str, Any]:
        vocabularies = [self.sentencepiece, self.tokens]
        own = {}
        if self.source_vocabulary_size:
            vocabularies += [self.source_sentencepiece, self.source_tokens]
            own = {"source_vocabulary_size": self.source_vocabulary_size}
        return {
            "classes": [],
            "languages": [self.source, self.target],
            "tokenizer": "sentencepiece" if self.sentencepiece else "ready",
            "vocabulary_size": self.vocabulary_size,
            **own,
            "vocabulary_sha256": hashlib.sha256(json.dumps(vocabularies).encode()).hexdigest(),
        }
