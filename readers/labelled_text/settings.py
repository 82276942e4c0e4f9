"""The `data` section for labelled text."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from readers.settings import DataConfig, OneOrMore, PathText
from readers.subwords.settings import SubwordDataConfig


class TextTableConfig(DataConfig):
    """Of all data that is a table of texts."""

    train_file: PathText | None = Field(
        None, description="The training table. Unset: the table with `train` in its name, or the only table."
    )
    val_file: PathText | None = Field(
        None, description="The validation table. Unset: the table with `val` or `dev` in its name."
    )
    test_file: PathText | None = Field(None, description="The test table. Unset: the table with `test` in its name.")
    text_columns: Annotated[tuple[PathText, ...], OneOrMore, Field(max_length=2)] = Field(
        (), description="The text column, or two columns for pairs, by name or by number (from 1). Unset: detected."
    )
    label_column: PathText | None = Field(
        None, description="The label column, by name or by number (from 1). Unset: detected."
    )
    header: bool | None = Field(None, description="Whether the first row is a header. Unset: detected.")
    quoted: bool | None = Field(
        None,
        description="Whether cells are quoted. Unset: quotation marks enclose cells in CSV, and are plain text in TSV.",
    )
    drop_leaked: bool = Field(False, description="Remove the training rows that are also in `val` or `test`.")
    val_fraction: float = Field(
        0.1,
        gt=0,
        lt=1,
        description="Share of the training rows that is used for validation if there is no validation split.",
    )
    split_seed: NonNegativeInt = Field(0, description="Random seed for choosing those validation rows.")


class LabelledTextConfig(SubwordDataConfig, TextTableConfig):
    labels: Literal["auto", "classes", "numbers"] = Field(
        "auto",
        description="`classes` is classification and `numbers` is regression. `auto` chooses regression if the labels "
        "are numbers and some have decimals.",
    )
    class_list: PathText | None = Field(
        None, description="A file that lists the class names in order. Unset: detected."
    )
    length_pool: PositiveInt = Field(
        50,
        description="Texts are sorted by length within groups of this many batches, to reduce padding. 1 turns this "
        "off.",
    )
