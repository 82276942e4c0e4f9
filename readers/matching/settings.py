"""The `data` section for pairs of texts that match."""

from pydantic import Field, PositiveInt

from readers.labelled_text.settings import TextTableConfig
from readers.settings import Fraction, PathTexts


class MatchingDataConfig(TextTableConfig):
    use_labels: bool = Field(True, description="Whether to read the label column. If false, every row is a match.")
    match_labels: PathTexts = Field((), description="The labels that mean a match. Unset: 1, true or yes.")
    max_length: PositiveInt = Field(64, description="Texts are truncated to this many words, or Chinese characters.")
    negatives: PositiveInt = Field(1, description="Negative samples for each training pair.")
    hard_negatives: Fraction = Field(
        0.5, description="Share of the negatives that is drawn from the query's own non-matching rows, if it has any."
    )
    max_candidates: int = Field(
        20_000, ge=4, description="A split with more candidates is divided into pools of at most this size for ranking."
    )
