"""Settings of a language model's text."""

from typing import Literal

from pydantic import Field, PositiveInt

from readers.settings import DataConfig, Fraction, PathText
from readers.text.vocabulary import Unit


class StreamDataConfig(DataConfig):
    unit: Unit = Field("words", description="Whether a token is a word or a character. Words are split at white space.")
    window: PositiveInt = Field(
        20, description="Sequence length of one step, for truncated backpropagation through time."
    )
    train_file: PathText | None = Field(
        None, description="The training file, in the data folder. Unset: found by its name."
    )
    val_file: PathText | None = Field(
        None, description="The validation file. Unset: found by its name, or else the end of the training text is used."
    )
    test_file: PathText | None = Field(None, description="The test file. Unset: found by its name.")
    val_fraction: float = Field(
        0.1,
        gt=0,
        lt=1,
        description="Share of the text, from its end, that is used for validation if there is no validation file.",
    )
    vocabulary: PathText | None = Field(
        None,
        description="A vocabulary file. Unset: the folder's vocab.txt or vocab.json, or else built from the training "
        "text.",
    )
    max_vocabulary: int = Field(
        10_000,
        ge=3,
        description="Maximum size of a vocabulary that is built from the text, including `<unk>` and `<eos>`.",
    )
    min_count: PositiveInt | Literal["auto"] = Field(
        "auto",
        description="Tokens that occur less often become `<unk>`. `auto` is 2, or 1 if the text already contains "
        "`<unk>`.",
    )
    max_unknown: Fraction = Field(0.5, description="A split with a larger share of unknown tokens is rejected.")
