"""The `data` section for pretraining."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from readers.settings import Fraction, PathTexts
from readers.subwords.settings import SubwordDataConfig


class PretrainingDataConfig(SubwordDataConfig):
    train_files: PathTexts = Field((), description="Files, folders or patterns. Unset: all text of no other split.")
    val_files: PathTexts = Field((), description="Unset: those with `val`, `valid` or `dev` in their path.")
    test_files: PathTexts = Field((), description="Unset: those with `test` in their path.")
    documents: Literal["auto", "blank_lines", "lines", "files"] = Field(
        "auto", description="What a document is: the text between blank lines, one line, or a whole file."
    )
    split_sentences: bool | None = Field(
        None, description="Whether a line is split at the ends of sentences, or is one sentence. Unset: detected."
    )
    mask_rate: float = Field(0.15, gt=0, lt=1, description="Share of an input's tokens that are predicted.")
    whole_words: bool = Field(False, description="Predict all pieces of a word, or none of them.")
    short_rate: Fraction = Field(0.1, description="Share of inputs that aim at a random length below the longest.")
    val_fraction: float = Field(0.05, gt=0, lt=1, description="Share of documents held out, without a validation file.")
    split_seed: NonNegativeInt = Field(
        0, lt=2**63, description="Decides which documents are held out, and an evaluation's pairs and masks."
    )
