"""The settings of all data that an encoder reads."""

from pydantic import Field

from readers.settings import DataConfig, Fraction, PathText


class SubwordDataConfig(DataConfig):
    vocabulary: PathText | None = Field(
        None,
        description="A tokenizer.json, vocab.txt or spiece.model; or a folder, run, URL or hub name that has one. "
        "Unset: that of `model.pretrained`, or else one learned from the training text.",
    )
    lowercase: bool | None = Field(
        None, description="For a vocabulary that is learned, or that has no tokenizer.json. Unset: as it shows."
    )
    max_length: int = Field(128, ge=8, le=1 << 15, description="Tokens in one input, special ones included.")
    max_unknown: Fraction = Field(0.2, description="Share of a split's tokens that the vocabulary may lack.")
