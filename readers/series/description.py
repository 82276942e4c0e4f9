"""What a forecaster knows of its data: the columns, their scales in the training rows, and the time."""

from typing import Annotated, Any, Literal

from readers.dataset import Description
from readers.series.settings import DateOrder, DecimalMark
from readers.settings import Config, FromList


class Clock(Config):
    columns: Annotated[tuple[str, ...], FromList]
    is_date: bool = True  # then times are microseconds since 1970
    zone: str | float | None = None
    date_order: DateOrder | None = None
    step: float | None = None


class Column(Config):
    name: str
    mean: float = 0.0
    deviation: float = 1.0
    change: float = 1.0  # the usual distance from a window's last value
    categories: Annotated[tuple[str, ...], FromList] | None = None  # of a text column


class Origin(Config):
    """The data that was trained on, so that evaluation can repeat its cuts or point out an overlap."""

    fingerprint: str
    val_fraction: float
    test_fraction: float
    first_time: float | None = None  # of the training rows
    last_time: float | None = None


class Series(Description):
    kind: Literal["table", "arrays"] = "table"
    inputs: Annotated[tuple[Column, ...], FromList]
    targets: Annotated[tuple[Column, ...], FromList]
    # For each target, the input whose last value is the baseline. Without them it is the training mean.
    sources: Annotated[tuple[int, ...], FromList] | None
    # For each input, its place among the others in the table, which is the order that `predict` takes arrays in.
    table_order: Annotated[tuple[int, ...], FromList] | None = None
    horizon: int
    window: int | None = None  # of arrays; a table's is a setting
    levels: bool = True
    clock: Clock | None = None
    decimal: DecimalMark | None = None
    origin: Origin | None = None

    @property
    def width(self) -> int:
        """Of one time step, as the model sees it."""
        per_number = 1 if self.sources is None else 1 + self.levels
        return sum(per_number if column.categories is None else len(column.categories) for column in self.inputs)

    def summary(self) -> dict[str, Any]:
        return {
            "classes": [],
            "input_columns": [column.name for column in self.inputs],
            "target_columns": [column.name for column in self.targets],
            "time_columns": list(self.clock.columns) if self.clock else [],
            "horizon": self.horizon,
            "baseline": "training mean" if self.sources is None else "last value",
        }
