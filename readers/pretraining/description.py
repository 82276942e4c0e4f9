"""What a pretrained encoder remembers of its text."""

from functools import cached_property
from typing import Any

from readers.dataset import Description
from readers.subwords import Subwords


class PretrainingText(Description):
    tokenizer: str = ""  # as in a tokenizer.json
    vocabulary_size: int
    trained_on: str | None = None  # the digest of the training files' text
    has_held_out: bool = False  # validation was cut from those files
    key_stride: int = 1  # one in so many documents and sentences is checked for overlap

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self.tokenizer)

    def summary(self) -> dict[str, Any]:
        return {"vocabulary_size": self.vocabulary_size}
