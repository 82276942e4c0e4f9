"""The `data` section for pretraining."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from readers.settings import Fraction, PathTexts
from readers.subwords.settings import SubwordDataConfig


class PretrainingDataConfig(SubwordDataConfig):
    train_files: PathTexts = Field(
        (), description="Training files, folders or glob patterns. Unset: all text files that belong to no other split."
    )
    val_files: PathTexts = Field(
        (),
        description="Validation files, folders or patterns. Unset: files with `val`, `valid` or `dev` in their path.",
    )
    test_files: PathTexts = Field(
        (), description="Test files, folders or patterns. Unset: files with `test` in their path."
    )
    documents: Literal["auto", "blank_lines", "lines", "files"] = Field(
        "auto", description="What a document is: the text between blank lines, one line, or a whole file."
    )
    split_sentences: bool | None = Field(
        None,
        description="Whether to split each line into sentences. If false, each line is one sentence. Unset: detected.",
    )
    mask_rate: float = Field(
        0.15, gt=0, lt=1, description="Share of an input's tokens that are chosen for masked language modelling."
    )
    whole_words: bool = Field(False, description="Whole word masking: choose all pieces of a word together.")
    short_rate: Fraction = Field(0.1, description="Share of inputs that get a random length below `data.max_length`.")
    val_fraction: float = Field(
        0.05, gt=0, lt=1, description="Share of the text that is used for validation if there is no validation file."
    )
    split_seed: NonNegativeInt = Field(
        0,
        lt=2**63,
        description="Random seed for choosing the validation documents, and the pairs and masks of an evaluation.",
    )
