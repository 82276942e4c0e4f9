"""What a matching model remembers of its data. Words are hashed, so there is no vocabulary."""

from typing import Annotated, Any

from readers.dataset import Description
from readers.settings import FromList


class PairDescription(Description):
    # The most terms, which are words and phrases, of a training text.
    longest_query: int
    longest_match: int
    columns: Annotated[tuple[str, ...], FromList] = ()  # of the training table: query, match, and perhaps the label
    held_out_from: str | None = None  # the fingerprint of the data that validation was cut from

    def summary(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include={"columns"})
