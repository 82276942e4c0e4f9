"""Settings of a time series."""

import zoneinfo
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from readers.settings import MAX_FILE_BYTES, DataConfig, PathText

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


def _as_texts(value: Any) -> Any:
    """One name stands for a list of one, and a column may well be called 0."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(str(item) if type(item) in (int, float) else item for item in items)


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class SeriesDataConfig(DataConfig):
    target: Texts | None = Field(
        None,
        description="The columns to forecast. Unset: every numeric column. "
        "For arrays: the numbers of the columns of X whose future values Y holds.",
    )
    features: Texts | None = Field(
        None,
        description="Input columns besides the targets. A text column is one-hot encoded. Unset: every numeric column.",
    )
    window: PositiveInt = Field(
        48, description="Length of the input window (look-back), in rows. For arrays, the shape of X sets it."
    )
    horizon: PositiveInt | None = Field(
        None, description="Number of rows to forecast. Unset: 1, or for arrays the horizon of Y."
    )
    val_fraction: float = Field(
        0.15, gt=0, lt=1, description="Fraction of the time steps, just before the test split, used for validation."
    )
    test_fraction: float = Field(
        0.15, ge=0, lt=1, description="Fraction of the time steps, at the end, kept for `eval --split test`."
    )
    time: Texts | None = Field(
        None, description="The time column or columns. `[]` uses the rows in file order. Unset: detected."
    )
    series_id: PathText | None = Field(
        None, description="The column that identifies each series, if the file holds several."
    )
    series_in: Literal["auto", "columns", "rows"] = Field(
        "auto",
        description="`rows`: each row is a series (wide format). `columns`: each row is a time step. "
        "`auto`: as `columns`, but reports a table that looks wide.",
    )
    consecutive: bool = Field(
        False, description="Treat the rows as consecutive and ignore gaps in time, as for trading days."
    )
    fill: Literal["never", "previous"] = Field(
        "never",
        description="`previous` fills a missing input with the last known value (forward fill). "
        "Targets are never filled.",
    )
    levels: bool = Field(
        True, description="Give the model each standardised value, besides its difference from the window's last row."
    )
    date_order: DateOrder | None = Field(None, description="`dmy`, `mdy` or `ymd`, for dates such as 01/02/03.")
    time_format: str | None = Field(None, description="A `strptime` format, for times that are not recognised.")
    timezone: str | None = Field(
        None, description="The time zone, such as `UTC`, of the forecasts and of times that state no zone."
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark: `point` or `comma`. Unset: detected.")
    units: Texts = Field((), description="Units to strip from the numbers, such as `[kW, '%']`.")
    missing_values: Texts = Field(
        (), description="Extra markers of a missing value, such as `[-999]`, or `[pressure=0]` for one column."
    )
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = Field(
        None, description="`comma`, `semicolon`, `tab`, `bar` or `space`. Unset: detected."
    )
    header_line: NonNegativeInt | None = Field(
        None, description="Line number of the header, or 0 if there is none. Unset: detected."
    )
    max_file_bytes: PositiveInt = Field(MAX_FILE_BYTES, description="Size limit of a table or an array, in bytes.")

    @property
    def held_out_fraction(self) -> float:
        """`val_fraction`, or nothing if its rows train too."""
        return self.val_fraction if self.validate_on == "val" else 0.0

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name if name is None else zoneinfo.ZoneInfo(name).key
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("expected a time zone such as UTC or Asia/Shanghai") from None

    @model_validator(mode="after")
    def _leaves_something(self) -> "SeriesDataConfig":
        if self.held_out_fraction + self.test_fraction >= 1:
            raise ValueError("data.val_fraction and data.test_fraction leave nothing to train on; lower them")
        if self.target == ():
            raise ValueError("data.target names no column; name one, or leave it unset")
        return self
