"""Settings of a language model's text."""

from typing import Literal

from pydantic import Field, PositiveInt

from readers.settings import DataConfig, Fraction, PathText
from readers.text.vocabulary import Unit


class StreamDataConfig(DataConfig):
    unit: Unit = Field("words", description="What a token is. Words are split at white space.")
    window: PositiveInt = Field(20, description="Tokens of each stream in one step; gradients reach no further back.")
    train_file: PathText | None = Field(None, description="In the data folder. Unset: found by its name.")
    val_file: PathText | None = Field(None, description="Unset: found by its name, or else the end of training.")
    test_file: PathText | None = Field(None, description="Unset: found by its name.")
    val_fraction: float = Field(0.1, gt=0, lt=1, description="The end that is held out if there is no validation file.")
    vocabulary: PathText | None = Field(
        None, description="A vocabulary file. Unset: the folder's vocab.txt or vocab.json, or built from training."
    )
    max_vocabulary: int = Field(10_000, ge=3, description="Size limit of a built vocabulary, with `<unk>` and `<eos>`.")
    min_count: PositiveInt | Literal["auto"] = Field(
        "auto",
        description="Rarer tokens become `<unk>`. `auto` is 2, so that `<unk>` is learned, or 1 if the text has it.",
    )
    max_unknown: Fraction = Field(0.5, description="A split with a larger share of unknown tokens is refused.")
