"""Settings of parallel text."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from readers.settings import DataConfig, Fraction, FromList, PathText

Side = Literal["both", "source", "target"]  # what a vocabulary is for


class TranslationDataConfig(DataConfig):
    source: str | None = Field(
        None, min_length=1, description="The source language, as written in the file names. Unset: detected."
    )
    target: str | None = Field(None, min_length=1, description="The target language. Unset: detected.")
    train_file: PathText | None = Field(
        None,
        description="The training corpus in the data folder, with or without its language suffix. Unset: found by its "
        "name.",
    )
    val_file: PathText | None = Field(
        None, description="The validation corpus. Unset: found by its name, or else taken from the training pairs."
    )
    test_file: PathText | None = Field(None, description="The test corpus. Unset: found by its name.")
    val_fraction: float = Field(
        0.05,
        gt=0,
        le=0.5,
        description="Share of the training pairs that is used for validation if there is no validation file, up to "
        "2,000 pairs.",
    )
    header: bool | None = Field(None, description="Whether a table's first line is a header.")
    columns: Annotated[tuple[PositiveInt, PositiveInt], FromList] | None = Field(
        None,
        description="The source and target columns of a table, counted from 1. Unset: the table has only those two.",
    )
    quoted: bool | None = Field(None, description="Whether a table's fields may be quoted. Unset: only in a .csv file.")
    tokenizer: Literal["auto", "sentencepiece", "ready"] = Field(
        "auto",
        description="`sentencepiece` takes raw text. `ready` takes pre-tokenised text and splits it at spaces. `auto` "
        "chooses `ready` if there is a token list or the text has BPE marks.",
    )
    vocabulary: PathText | None = Field(
        None,
        description="A token list, or a SentencePiece .model file. Unset: the folder's vocab* file, or else learned "
        "from the text.",
    )
    vocabulary_size: int = Field(33_708, ge=8, le=1 << 20, description="Maximum size of a learned vocabulary.")
    source_vocabulary: PathText | None = Field(
        None, description="A separate vocabulary file for the source. `data.vocabulary` is then for the target only."
    )
    source_vocabulary_size: int | None = Field(
        None,
        ge=8,
        le=1 << 20,
        description="Maximum size of a separate, learned vocabulary for the source. Unset: both languages share one "
        "vocabulary.",
    )
    vocabulary_pairs: PositiveInt = Field(500_000, description="SentencePiece is trained on at most this many pairs.")
    max_length: int = Field(
        256, ge=2, le=1 << 15, description="Maximum sentence length in tokens, including the end token."
    )
    bucket_size: PositiveInt | None = Field(
        None,
        description="Build each training batch from several shuffled length buckets of at most this many tokens. "
        "Unset: a batch is one bucket.",
    )
    cut_long: bool = Field(
        False, description="Truncate training sentences that are too long, instead of skipping their pairs."
    )
    max_unknown: Fraction = Field(
        0.25, description="A source or target with a larger share of unknown tokens is rejected."
    )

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
            raise ValueError("data.columns names one column twice; give the source column and the target column")
        return self
