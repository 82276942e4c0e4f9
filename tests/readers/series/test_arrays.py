"""Ready-made X and Y."""

from pathlib import Path

import numpy as np
import pytest

from readers.errors import DataError
from readers.series.read import read_split, read_training_data
from readers.series.settings import SeriesDataConfig

ROWS = np.random.default_rng(0).integers(0, 120, (47, 3))
SPANS = np.stack([ROWS[start : start + 7] for start in range(40)])
X, Y = SPANS[:, :5], SPANS[:, 5, 1]


def read(settings=None, **arrays):
    np.savez("data.npz", **arrays)
    return read_training_data(Path("data.npz"), SeriesDataConfig(**(settings or {})))


@pytest.mark.parametrize("dtype", ["float16", ">f4", "float64", "longdouble", "uint8", "int64"])
def test_any_real_type_gives_the_same_float32_samples(dtype):
    data, plain = read(x=np.asfortranarray(X.astype(dtype)), y=Y.astype(dtype)), read(X=X, Y=Y)
    assert data.description == plain.description
    assert data.splits["val"].fingerprint == plain.splits["val"].fingerprint
    sample = data.splits["val"].dataset.load(0, None)
    assert {array.dtype.name for array in sample.values()} == {"float32"}
    assert sample["targets"] * data.description.targets[0].change == pytest.approx(Y[28] - X[28, -1, 1], rel=1e-6)


@pytest.mark.parametrize(
    ("y", "settings", "horizon", "sources", "num_train"),
    [
        (Y, {}, 1, (1,), 28),
        (SPANS[:, 5, ::-1], {}, 1, (2, 1, 0), 28),
        (SPANS[:, 5:, 2], {}, 2, (2,), 27),
        (SPANS[:, 5:, :2], {}, 2, (0, 1), 27),
        (X.sum(axis=(1, 2)), {}, 1, None, 28),
        (SPANS[:, 6, 0], {"target": 0}, 1, (0,), 28),
    ],
)
def test_the_horizon_and_the_baseline_are_found_and_no_target_is_in_two_splits(
    y, settings, horizon, sources, num_train
):
    data = read(settings, X=X, Y=y)
    assert (data.description.horizon, data.description.sources) == (horizon, sources)
    assert len(data.splits["train"].dataset) == num_train
    test = read_split(Path("data.npz"), "test", data.description, SeriesDataConfig()).splits["test"].dataset
    np.testing.assert_array_equal(test.future[0].ravel(), y[34].ravel())


def test_named_splits_are_kept_and_bad_samples_skipped():
    x = X.astype(float)
    x[3, 2, 1] = np.inf
    Path("arrays").mkdir()
    for name, array in {"x_train": x[:30], "y_train": Y[:30], "valid_x": x[30:], "valid_y": Y[30:]}.items():
        np.save(f"arrays/{name}.npy", array)
    splits = read_training_data(Path("arrays"), SeriesDataConfig()).to_json()["splits"]
    assert (splits["train"]["samples"], splits["val"]["samples"]) == (29, 10)
    assert splits["train"]["examples"] == {"window with a missing value": ["sample 3"]}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": X}, "has no Y"),
        ({"first": X, "second": Y}, "holds first, second; expected X"),
        ({"X": X, "Y": Y[:-1]}, r"X is \[40, 5, 3\] and Y is \[39\]"),
        ({"X": X[None], "Y": Y[None]}, r"X is \[1, 40, 5, 3\]"),
        ({"X": X * 1j, "Y": Y}, "complex128"),
        ({"X": X.astype(object), "Y": Y}, "nothing was run"),
        ({"X": X[:2], "Y": Y[:2]}, "2 samples leave none for the split val"),
    ],
)
def test_bad_arrays_are_refused(arrays, message):
    with pytest.raises(DataError, match=message):
        read(**arrays)
