"""The `data` section for labelled text."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from readers.settings import DataConfig, OneOrMore, PathText
from readers.subwords.settings import SubwordDataConfig


class TextTableConfig(DataConfig):
    """Of all data that is a table of texts."""

    train_file: PathText | None = Field(None, description="Unset: the table with `train` in its name, or the only one.")
    val_file: PathText | None = Field(None, description="Unset: the table with `val` or `dev` in its name.")
    test_file: PathText | None = Field(None, description="Unset: the table with `test` in its name.")
    text_columns: Annotated[tuple[PathText, ...], OneOrMore, Field(max_length=2)] = Field(
        (), description="One column, or two for pairs, by name or by number from 1. Unset: detected."
    )
    label_column: PathText | None = Field(None, description="By name, or by number from 1. Unset: detected.")
    header: bool | None = Field(None, description="Whether the first row names the columns. Unset: detected.")
    quoted: bool | None = Field(
        None, description="Whether quotation marks enclose cells. Unset: they do in CSV, and are plain text in TSV."
    )
    drop_leaked: bool = Field(False, description="Leave out of training the rows that are also in `val` or `test`.")
    val_fraction: float = Field(0.1, gt=0, lt=1, description="Share held out if there is no validation split.")
    split_seed: NonNegativeInt = Field(0, description="Decides which rows are held out.")


class LabelledTextConfig(SubwordDataConfig, TextTableConfig):
    labels: Literal["auto", "classes", "numbers"] = Field(
        "auto", description="`numbers` is regression; `auto` takes it if the labels are numbers and some have decimals."
    )
    class_list: PathText | None = Field(None, description="A file that names the classes in order. Unset: detected.")
    length_pool: PositiveInt = Field(
        50, description="The texts of so many batches are sorted by length before they are dealt out; 1 is no grouping."
    )
