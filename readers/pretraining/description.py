"""What a pretrained encoder remembers of its text."""

from typing import Any

from readers.subwords.description import SubwordDescription


class PretrainingText(SubwordDescription):
    trained_on: str | None = None  # the digest of the training files' text
    has_held_out: bool = False  # validation was cut from those files
    key_stride: int = 1  # one in so many documents and sentences is checked for overlap

    def summary(self) -> dict[str, Any]:
        return {"vocabulary_size": self.vocabulary_size}
