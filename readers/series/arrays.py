"""Ready-made windows X and their targets Y, in an .npz file or as .npy files in a folder."""

import hashlib
import re
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from readers.account import leave_split
from readers.dataset import Split
from readers.errors import DataError, some
from readers.files import list_folder
from readers.findings import Findings
from readers.overlap import Keys
from readers.reading import Reading
from readers.series.description import Origin, Series
from readers.series.numbers import without_markers
from readers.series.settings import SeriesDataConfig
from readers.series.suspect_data import warn_of_outliers
from readers.series.tabular import split_ends
from readers.series.windows import Spans, Windows, fit_columns
from readers.splits import SPLIT_NAMES, no_test_split
from readers.temporal.arrays import ArrayReader

_ROLES = {"x": "X", "inputs": "X", "features": "X", "arr_0": "X", "y": "Y", "targets": "Y", "labels": "Y", "arr_1": "Y"}
_EXPECTED = "expected X [samples, window, columns] and Y [samples, horizon, targets], or X_train, Y_train, X_val, ..."
_NUM_COMPARED = 200


def _role(key: str) -> tuple[str, str] | None:
    """Such as (X, val) for x_valid or validX; the split is empty if the name has none."""
    for split, spellings in SPLIT_NAMES.items():
        for spelling in spellings:
            rest = re.sub(f"^{spelling}_?|_?{spelling}$", "", key.lower())
            if rest != key.lower() and rest in _ROLES:
                return _ROLES[rest], split
    return (_ROLES[key.lower()], "") if key.lower() in _ROLES else None


def real(array: np.ndarray, where: str) -> np.ndarray:
    if array.dtype.kind not in "fiub":
        raise DataError(f"{where}: holds {array.dtype} values; give real numbers, such as with astype(float).")
    return array


def _places(path: Path) -> dict[str, tuple[Path, str | None]]:
    """Each array's file and its member in that, by its name. A lone .npy file is X."""
    places: dict[str, tuple[Path, str | None]]
    if path.is_dir():
        places = {Path(name).stem: (path / name, None) for name in list_folder(path)[1] if name.endswith(".npy")}
    elif path.suffix.lower() == ".npy":
        places = {"X": (path, None)}
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                keys = [name.removesuffix(".npy") for name in archive.namelist()]
        except (zipfile.BadZipFile, OSError) as error:
            raise DataError(
                f"{path}: is truncated or is not an .npz file ({error}); write it with numpy.savez."
            ) from error
        places = {key: (path, key) for key in keys}
    return places


def load_arrays(path: Path, config: SeriesDataConfig) -> dict[tuple[str, str], np.ndarray]:
    """By role and split."""
    places = _places(path)
    arrays = {}
    for key, (file, member) in places.items():
        if (role := _role(key)) in arrays:
            raise DataError(f"{path}: two of the arrays {some(places)} could each be {' '.join(role or ())}; keep one.")
        if role is not None:
            arrays[role] = real(ArrayReader(member, None, config.max_file_bytes).read(str(file)), f"{path}, {key}")
    if not any(role == "X" for role, _ in arrays):
        raise DataError(f"{path}: holds {some(places) or 'nothing'}; {_EXPECTED}")
    return arrays


@dataclass(frozen=True)
class _Pairs:
    """All splits end to end. Y is [samples, values] until it is known which of them are steps."""

    x: np.ndarray
    y: np.ndarray
    given: dict[str, np.ndarray]  # the positions of each split that the file names

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.x, self.y):
            for start in range(0, len(array), 1024):
                digest.update(array[start : start + 1024].astype("<f8").tobytes())
        return digest.hexdigest()


def _pairs(path: Path, reading: Reading[SeriesDataConfig]) -> _Pairs:
    arrays = load_arrays(path, reading.config)
    for key, (file, _) in _places(path).items():
        if _role(key):
            reading.use([file])
        elif not path.is_dir():
            reading.note(f"In {path.name}, the array {key[:60]}: not used.")
    xs: list[np.ndarray] = []
    ys: list[np.ndarray] = []
    given = {}
    for split in (split for split in ("", *SPLIT_NAMES) if ("X", split) in arrays or ("Y", split) in arrays):
        x = arrays.get(("X", split))
        y = arrays.get(("Y", split))
        label = f"_{split}" if split else ""
        if x is None or y is None:
            raise DataError(f"{path}: has no {'X' if x is None else 'Y'}{label}; {_EXPECTED}")
        shapes = f"X{label} is {list(x.shape)} and Y{label} is {list(y.shape)}"
        if x.ndim not in (2, 3) or y.ndim not in (1, 2, 3) or len(x) != len(y) or not x.size or not y.size:
            raise DataError(f"{path}: {shapes}; {_EXPECTED.partition(', or')[0]}, with as many samples in each.")
        x = np.atleast_3d(x)
        y = y.reshape(len(y), 1) if y.ndim == 1 else y
        if xs and (x.shape[1:], y.shape[1:]) != (xs[0].shape[1:], ys[0].shape[1:]):
            raise DataError(f"{path}: {shapes}, unlike the other splits; give all the same window and columns.")
        if (split or "train") in given:
            raise DataError(f"{path}: has both X and X_train; keep one.")
        given[split or "train"] = sum(map(len, xs)) + np.arange(len(x))
        xs.append(x)
        ys.append(y)
    x, y = (parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in (xs, ys))
    return _Pairs(x, y, given)


def _positions(pairs: _Pairs, origin: Origin, overlap: int) -> dict[str, np.ndarray]:
    """The splits that the file lacks come from the end of training. `overlap` samples share targets with the next."""
    splits = dict(pairs.given)
    if "val" not in splits:
        rows = splits["train"]
        first, second = split_ends(len(rows), origin.val_fraction, 0 if "test" in splits else origin.test_fraction)
        has_test = second < len(rows)
        if origin.val_fraction or has_test:
            splits["train"] = rows[: max(first - overlap, 0)]
        if origin.val_fraction:
            splits["val"] = rows[first : max(second - overlap, 0) if has_test else second]
        if has_test:
            splits["test"] = rows[second:]
    return splits


def _source_columns(x: np.ndarray, y: np.ndarray) -> tuple[int, ...] | None:
    """For each target the column of X in which it turns up, if each window is the one before moved on by a row."""
    count = min(len(x) - 1, _NUM_COMPARED)
    sources = []
    for first in y[:count, 0].T.astype(np.float64):
        matches = np.isclose(x[1 : count + 1, -1].astype(np.float64), first[:, None], 1e-6, 0, True).sum(axis=0)
        if count < 2 or matches.max() < 0.9 * count or (first == first[0]).all():
            return None
        sources.append(int(matches.argmax()))
    return tuple(sources)


def _interpret(path: Path, pairs: _Pairs, config: SeriesDataConfig) -> tuple[np.ndarray, tuple[int, ...] | None]:
    """Y as [samples, horizon, targets], and the columns of X that the targets continue."""
    x = pairs.x
    y = pairs.y
    sources = None
    if config.target is not None:
        texts = [text.strip().removeprefix("x") for name in config.target for text in name.split(",")]
        if not all(text.isdecimal() and int(text) < x.shape[2] for text in texts):
            raise DataError(f"{path}: X has the columns 0 to {x.shape[2] - 1}; correct data.target.")
        sources = tuple(map(int, texts))
    if y.ndim == 2:
        slides = len(y) > 2 and y.shape[1] > 1 and np.array_equal(y[1:3, :-1], y[:2, 1:]) and y[0, 0] != y[0, 1]
        horizon = y.shape[1] if slides else 1
        if sources:
            horizon = y.shape[1] // len(sources)
        horizon = config.horizon or horizon
        y = y.reshape(len(y), horizon, -1) if horizon and y.shape[1] % horizon == 0 else y[:, None]
    if config.horizon not in (None, y.shape[1]) or (sources and len(sources) != y.shape[2]):
        raise DataError(
            f"{path}: Y is {list(pairs.y.shape)}, which does not match data.horizon or data.target; unset that setting."
        )
    return y, sources or _source_columns(x, y)


def _spans(
    path: Path, name: str, x: np.ndarray, y: np.ndarray, rows: np.ndarray, config: SeriesDataConfig, findings: Findings
) -> tuple[Spans, Spans, np.ndarray]:
    if not len(rows):
        raise DataError(
            f"{path}: {len(x):,} samples leave none for the split {name}; give more samples, or change "
            "data.val_fraction and data.test_fraction."
        )
    is_bad = np.zeros(len(rows), bool)
    for start in range(0, len(rows), 1024):
        for array in (x, y):
            values = without_markers(array[rows[start : start + 1024]].astype(np.float64), config)
            is_bad[start : start + 1024] |= np.isnan(values).any(axis=(1, 2))
    for row in rows[is_bad]:
        findings.skip("window with a missing value", f"sample {row}")
    rows = rows[~is_bad]
    findings.enforce(f"{path}, {name}", len(rows), config)
    past, future = (Spans(a.reshape(-1, a.shape[2]), rows * a.shape[1], a.shape[1]) for a in (x, y))
    return past, future, rows


def _split(
    path: Path, spans: tuple[Spans, Spans, np.ndarray], series: Series, findings: Findings, has_keys: bool
) -> Split:
    windows = Windows(spans[0], spans[1], series, str(path), spans[2])
    return Split(windows, windows.fingerprint(), findings, keys=windows.keys() if has_keys else ())


def _overlap(horizon: int, sources: tuple[int, ...] | None) -> int:
    return horizon - 1 if sources else 0


def _warn_of_suspect_data(x: np.ndarray, y: np.ndarray, reading: Reading[SeriesDataConfig]) -> None:
    last = without_markers(x[:, -1].astype(np.float64), reading.config)
    names = [f"x{at}" for at in range(x.shape[2])]
    warn_of_outliers(last, names, lambda row: f"sample {row}", reading, is_table=False)
    for target, values in enumerate(y[:, 0].T):
        same = np.flatnonzero((x[:_NUM_COMPARED, -1] == values[:_NUM_COMPARED, None]).all(axis=0))
        if len(same) and len(np.unique(values[:_NUM_COMPARED])) > 2:
            reading.warn(
                f"target {target} of Y equals the last row of X in column {same[0]}, so the answer is among the "
                "inputs; take Y from the rows after each window."
            )


def _note_shapes_and_splits(
    pairs: _Pairs, series: Series, rows: dict[str, np.ndarray], reading: Reading[SeriesDataConfig]
) -> None:
    x = pairs.x
    reading.note(
        f"X: {len(x):,} windows of {x.shape[1]} rows and {x.shape[2]} columns, {x.dtype}. "
        f"Y: horizon {series.horizon}, targets {len(series.targets)} (data.horizon)."
    )
    if series.sources:
        reading.note(
            f"Y holds future values of column {some(series.sources)} of X; the baseline repeats the last value "
            "(data.target)."
        )
    else:
        reading.note("Y is not matched to a column of X (data.target), so the baseline is the training mean.")
    uses = {"val": "{:,} are for validation", "test": "the last {:,} for `eval --split test`"}
    if cuts := [use.format(len(rows[name])) for name, use in uses.items() if name in rows.keys() - pairs.given]:
        reading.note(f"The samples are assumed to be in time order: {', and '.join(cuts)}.")


def read_training_arrays(path: Path, reading: Reading[SeriesDataConfig]) -> tuple[Series, dict[str, Split]]:
    config = reading.config
    pairs = _pairs(path, reading)
    if "train" not in pairs.given:
        raise DataError(f"{path}: has nothing to train on; {_EXPECTED}")
    if config.features is not None or config.series_id or config.fill != "never":
        raise DataError(f"{path}: data.features, data.series_id and data.fill apply only to tables; unset them.")
    x = pairs.x
    y, sources = _interpret(path, pairs, config)
    origin = Origin(
        fingerprint=pairs.fingerprint(), val_fraction=config.held_out_fraction, test_fraction=config.test_fraction
    )
    rows = _positions(pairs, origin, _overlap(y.shape[1], sources))
    if config.validate_on == "test" and "test" not in rows:
        raise no_test_split(path, "add X_test and Y_test" if "val" in rows else "raise data.test_fraction")
    taken = {"train": "train"} if config.validate_on == "none" else {"train": "train", "val": config.validate_on}
    findings = {name: Findings() for name in taken}
    spans = {name: _spans(path, own, x, y, rows[own], config, findings[name]) for name, own in taken.items()}
    names = ([f"x{at}" for at in range(x.shape[2])], [f"y{at}" for at in range(y.shape[2])])
    inputs, targets = fit_columns(*spans["train"][:2], names, sources, findings["train"])
    series = Series(
        kind="arrays",
        inputs=inputs,
        targets=targets,
        sources=sources,
        horizon=y.shape[1],
        window=x.shape[1],
        levels=config.levels,
        origin=origin,
    )
    _note_shapes_and_splits(pairs, series, rows, reading)
    _warn_of_suspect_data(x, y, reading)
    splits = {
        name: _split(path, spans[name], series, findings[name], own in pairs.given) for name, own in taken.items()
    }

    def keys(name: str, reading: Reading[SeriesDataConfig]) -> Keys:
        return _split(path, _spans(path, name, x, y, rows[name], config, Findings()), series, Findings(), True).keys

    for name in (name for name in pairs.given if name not in taken.values()):
        leave_split(name, partial(keys, name), splits["train"].keys, reading)
    return series, splits


def read_arrays_split(path: Path, split: str, known: Series, reading: Reading[SeriesDataConfig]) -> Split:
    """The training arrays are split as in training. Others are scored whole, unless they name splits."""
    config = reading.config
    pairs = _pairs(path, reading)
    findings = Findings()
    shape = (known.horizon, len(known.targets))
    fits = pairs.y.shape[1:] in (shape, (shape[0] * shape[1],))
    if pairs.x.shape[2] != len(known.inputs) or not fits:
        raise DataError(
            f"{path}: X is {list(pairs.x.shape)} and Y is {list(pairs.y.shape)}, but the model takes "
            f"{len(known.inputs)} columns and gives {list(shape)}; give arrays like those it was trained on."
        )
    splits = pairs.given
    has_keys = True
    if known.origin is not None and known.origin.fingerprint == pairs.fingerprint():
        has_keys = split in pairs.given
        splits = _positions(pairs, known.origin, _overlap(known.horizon, known.sources))
    elif len(splits) == 1:
        splits = {split: np.arange(len(pairs.x))}
        reading.note(f"{path.name} is not the training data, so all of it is scored.")
    if split not in splits:
        raise DataError(f"{path}: has no split {split}, only {some(splits)}; choose one, or give other --data.")
    spans = _spans(path, split, pairs.x, pairs.y.reshape(-1, *shape), splits[split], config, findings)
    return _split(path, spans, known, findings, has_keys)
