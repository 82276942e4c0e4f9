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
        None, description="The columns to forecast. Unset: every numeric one. For arrays, the columns of X that Y is."
    )
    features: Texts | None = Field(
        None, description="Columns to read besides the targets; text becomes categories. Unset: every numeric one."
    )
    window: PositiveInt = Field(48, description="Rows that a forecast looks at. Arrays bring their own.")
    horizon: PositiveInt | None = Field(None, description="Rows to forecast. Unset: 1, or what Y holds.")
    val_fraction: float = Field(0.15, gt=0, lt=1, description="The share of the time, before the test, to validate on.")
    test_fraction: float = Field(0.15, ge=0, lt=1, description="The share at the end that only `eval` scores.")
    time: Texts | None = Field(
        None, description="The column or columns of the time; `[]` takes the rows as they come. Unset: detected."
    )
    series_id: PathText | None = Field(None, description="The column that tells the file's series apart.")
    series_in: Literal["auto", "columns", "rows"] = Field(
        "auto", description="`rows`: each row is a series, and time runs to the right. `auto` is columns, checked."
    )
    consecutive: bool = Field(False, description="Each row follows the one before, whatever time lies between.")
    fill: Literal["never", "previous"] = Field(
        "never", description="`previous` fills a missing input with the last known value. Targets are never filled."
    )
    levels: bool = Field(True, description="Show the model each value's level, besides its change within the window.")
    date_order: DateOrder | None = Field(None, description="`dmy`, `mdy` or `ymd`, for dates such as 01/02/03.")
    time_format: str | None = Field(None, description="A `strptime` format, for times that are not recognised.")
    timezone: str | None = Field(None, description="Such as `UTC`: of times that name no zone, and of the forecasts.")
    decimal: DecimalMark | None = Field(None, description="`point` or `comma`. Unset: detected.")
    units: Texts = Field((), description="Units to take off the numbers, such as `[kW, '%']`.")
    missing_values: Texts = Field(
        (), description="What else marks a missing value, such as `[-999]`, or `[pressure=0]` in one column."
    )
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = Field(
        None, description="`comma`, `semicolon`, `tab`, `bar` or `space`. Unset: detected."
    )
    header_line: NonNegativeInt | None = Field(None, description="The header's line; 0 for none. Unset: detected.")
    max_file_bytes: PositiveInt = Field(MAX_FILE_BYTES, description="Largest table or array.")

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
