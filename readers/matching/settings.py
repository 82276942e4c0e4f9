"""The `data` section for pairs of texts that match."""

from pydantic import Field, PositiveInt

from readers.labelled_text.settings import TextTableConfig
from readers.settings import Fraction, PathTexts


class MatchingDataConfig(TextTableConfig):
    use_labels: bool = Field(True, description="False reads no label, and so takes every row for a match.")
    match_labels: PathTexts = Field((), description="The labels of rows that match. Unset: 1, true or yes.")
    max_length: PositiveInt = Field(64, description="A text is cut after so many words, or Chinese characters.")
    negatives: PositiveInt = Field(1, description="Wrong candidates that each pair is trained against.")
    hard_negatives: Fraction = Field(
        0.5, description="Share of those that are the query's own rows with another label, if it has any."
    )
    max_candidates: int = Field(
        20_000, ge=4, description="A split with more candidates is scored in pools of at most so many."
    )
