"""Settings of parallel text."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from readers.settings import DataConfig, Fraction, FromList, PathText

Side = Literal["both", "source", "target"]  # what a vocabulary is for


class TranslationDataConfig(DataConfig):
    source: str | None = Field(
        None, min_length=1, description="The language to translate from, as the files' names spell it. Unset: detected."
    )
    target: str | None = Field(None, min_length=1, description="The language to translate into. Unset: detected.")
    train_file: PathText | None = Field(
        None, description="In the data folder, with or without the language. Unset: found by its name."
    )
    val_file: PathText | None = Field(None, description="Unset: found by its name, or else held out of training.")
    test_file: PathText | None = Field(None, description="Unset: found by its name.")
    val_fraction: float = Field(
        0.05, gt=0, le=0.5, description="Held out if there is no validation file, up to 2,000 pairs."
    )
    header: bool | None = Field(None, description="Whether a table's first line names its columns.")
    columns: Annotated[tuple[PositiveInt, PositiveInt], FromList] | None = Field(
        None, description="A table's source and target, counted from 1. Unset: it has just those two."
    )
    quoted: bool | None = Field(None, description="Whether a table's fields may be in quotes. Unset: only in a .csv.")
    tokenizer: Literal["auto", "sentencepiece", "ready"] = Field(
        "auto", description="`ready` text is split at spaces; `auto` takes it by a vocabulary file or by BPE's marks."
    )
    vocabulary: PathText | None = Field(
        None, description="A list of tokens, or a SentencePiece .model. Unset: the folder's vocab*, or learned."
    )
    vocabulary_size: int = Field(33_708, ge=8, le=1 << 20, description="Size limit of a learned vocabulary.")
    source_vocabulary: PathText | None = Field(
        None, description="Gives the source its own vocabulary, from this file. `vocabulary` is then the target's."
    )
    source_vocabulary_size: int | None = Field(
        None, ge=8, le=1 << 20, description="Likewise, with this limit if it is learned. Unset: both sides share one."
    )
    vocabulary_pairs: PositiveInt = Field(500_000, description="SentencePiece learns from at most so many pairs.")
    max_length: int = Field(256, ge=2, le=1 << 15, description="Tokens in a sentence, its end token included.")
    bucket_size: PositiveInt | None = Field(
        None, description="A training batch joins shuffled buckets of at most so many tokens. Unset: it is one bucket."
    )
    cut_long: bool = Field(False, description="Cut longer training sentences instead of skipping their pairs.")
    max_unknown: Fraction = Field(0.25, description="A side with a larger share of unknown tokens is refused.")

    @property
    def has_two_vocabularies(self) -> bool:
        return bool(self.source_vocabulary or self.source_vocabulary_size)

    def vocabulary_file(self, side: Side) -> tuple[str, str | None]:
        """The key that names it, and its value."""
        return ("source_vocabulary", self.source_vocabulary) if side == "source" else ("vocabulary", self.vocabulary)

    def vocabulary_limit(self, side: Side) -> tuple[str, int]:
        """The key that limits a learned one, and its value."""
        if side == "source" and self.source_vocabulary_size:
            return "source_vocabulary_size", self.source_vocabulary_size
        return "vocabulary_size", self.vocabulary_size

    @model_validator(mode="after")
    def _has_two_sides(self) -> "TranslationDataConfig":
        if self.source and self.target and self.source.lower() == self.target.lower():
            raise ValueError(f"data.source and data.target are both {self.source}; change one")
        if self.columns and self.columns[0] == self.columns[1]:
            raise ValueError("data.columns names one column twice; give the source's and the target's")
        return self
