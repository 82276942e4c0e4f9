"""What a translation model knows of its data. Every checkpoint holds it, and with it the whole vocabulary."""

import base64
import hashlib
import json
from typing import Annotated, Any, Literal

from readers.dataset import Description
from readers.settings import FromList
from readers.translation.tokenizers import ReadyTokens, SentencePieces, Tokenizer

Script = Literal["spaced", "chinese", "unspaced"]


class Languages(Description):
    source: str = "source"
    target: str = "target"
    vocabulary_size: int
    longest: int  # tokens on a side of a training pair
    target_script: Script = "spaced"
    sentencepiece: str | None = None  # the model's file, in Base64
    tokens: Annotated[tuple[str, ...], FromList] = ()  # of ready text, by id
    held_out_of: str | None = None  # the digest of the corpus, if it gave the validation split too
    trained_on: str | None = None  # its digest, if `data.validate_on` had all of it train

    def tokenizer(self) -> Tokenizer:
        return SentencePieces(base64.b64decode(self.sentencepiece)) if self.sentencepiece else ReadyTokens(self.tokens)

    def summary(self) -> dict[str, Any]:
        return {
            "classes": [],
            "languages": [self.source, self.target],
            "tokenizer": "sentencepiece" if self.sentencepiece else "ready",
            "vocabulary_size": self.vocabulary_size,
            "vocabulary_sha256": hashlib.sha256(json.dumps([self.sentencepiece, self.tokens]).encode()).hexdigest(),
        }
