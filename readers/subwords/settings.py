"""The settings of all data that an encoder reads."""

from typing import Annotated

from pydantic import Field

from readers.settings import DataConfig, Fraction, MayBePath, PathText


class SubwordDataConfig(DataConfig):
    vocabulary: Annotated[PathText | None, MayBePath(resolves_links=False)] = Field(
        None,
        description="A tokenizer.json, vocab.txt or spiece.model, or a folder, run, URL or Hugging Face model that "
        "has one. Unset: the vocabulary of `model.pretrained`, or else one learned from the training text.",
    )
    lowercase: bool | None = Field(
        None,
        description="Whether to convert text to lower case. It has no effect on a tokenizer.json. Unset: detected "
        "from the vocabulary, and true for a learned one.",
    )
    max_length: int = Field(
        128, ge=8, le=1 << 15, description="Maximum sequence length in tokens, including special tokens."
    )
    max_unknown: Fraction = Field(0.2, description="A split with a larger share of unknown tokens is rejected.")
