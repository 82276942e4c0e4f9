"""The `data` keys of forecasting."""

from pathlib import Path

import numpy as np
import pytest

from readers.errors import DataError
from tests.settings.probes import draws, read, sizes


def read_table(lines, *settings):
    Path("table.csv").write_text("\n".join(lines) + "\n")
    settings = ["window=3", "horizon=1", *settings]
    return read("lstm_series", "table.csv", *(f"data.{setting}" for setting in settings))


def columns(data):
    return [column.name for column in data.description.inputs]


SQUARES = ["a", *(str(row * row) for row in range(100))]


def test_the_shares_of_the_time_that_validate_and_test():
    """Training's first three rows are only looked at."""
    assert sizes(read_table(SQUARES, "val_fraction=0.3", "test_fraction=0.2")) == {"train": 50 - 3, "val": 30}


def test_the_lengths_of_the_window_and_the_horizon():
    (sample,) = draws(read_table(SQUARES, "window=5", "horizon=2"), 1)
    assert (len(sample["inputs"]), len(sample["targets"])) == (5, 2)


def test_without_levels_the_model_sees_only_the_changes():
    both = draws(read_table(SQUARES), 1)[0]["inputs"]
    changes = draws(read_table(SQUARES, "levels=false"), 1)[0]["inputs"]
    assert both.shape == (3, 2)
    np.testing.assert_allclose(changes / -changes[0], [[(0 - 4) / 4], [(1 - 4) / 4], [0]], rtol=1e-5)


def test_the_time_is_the_column_named():
    lines = ["a,tick", *(f"{row * row},{40 - row}" for row in range(40))]
    data = read_table(lines, "time=tick")
    assert columns(data) == ["a"]
    assert draws(data, 1)[0]["targets"].item() < 0  # by `tick`, the values fall


def test_the_separator_is_the_one_named():
    lines = ["a;x,b;y", *(f"{row % 7};1,{row * row};{row % 3}" for row in range(40))]
    assert columns(read_table(lines, "separator=semicolon", "decimal=comma")) == ["a", "x,b", "y"]
    with pytest.raises(DataError):
        read_table(lines, "separator=comma", "decimal=comma")


def test_the_header_is_the_line_named():
    """Years as names would pass for a row of numbers."""
    lines = ["a,b", "2020,2021", *(f"{row % 5},{row * row}" for row in range(40))]
    assert columns(read_table(lines, "header_line=2")) == ["2020", "2021"]
