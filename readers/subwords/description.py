"""What a model that reads subwords stores about its vocabulary."""

from functools import cached_property

from readers.dataset import Description
from readers.subwords.vocabulary import FILE, Subwords


class SubwordDescription(Description):
    tokenizer: str = ""  # the content of a tokenizer.json
    vocabulary_size: int

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self.tokenizer)

    def vocabulary_files(self) -> dict[str, bytes]:
        """By name, for an export."""
        return {FILE: self.tokenizer.encode()}
