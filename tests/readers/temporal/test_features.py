"""Feature files as users bring them."""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from readers.errors import DataError
from readers.pickles import pickled_arrays
from readers.temporal import TemporalDataConfig
from readers.temporal.features import FeatureReader
from tests.readers.temporal.folders import (
    ROOT,
    database,
    matrix,
    read,
    training,
    write,
    write_annotations,
    write_features,
)


def save_hdf5(path, x):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["features"] = x


def save_python2_pickle(path, x):
    """Protocol 2 as Python 2 wrote it: text and the array's bytes are both `str`."""
    content = x.astype("<f4").tobytes()
    path.write_bytes(
        b"\x80\x02}U\x06scorescnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K%cK%c\x86"
        b"cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T%b%btbs."
        % (*x.shape, len(content).to_bytes(4, "little"), content)
    )


def save_table(path, x, head="", separator=",", point=".", numbered=False):
    lines = [separator.join(map(str, [at] * numbered + row)).replace(".", point) for at, row in enumerate(x.tolist())]
    path.write_text(head + "\r\n".join(lines), encoding="utf-8-sig")


SAVERS = {
    "half.npy": lambda path, x: np.save(path, x.astype(np.float16)),
    "double.npy": lambda path, x: np.save(path, np.asfortranarray(x.astype(">f8"))),
    "singletons.npy": lambda path, x: np.save(path, x[None, :, :, None]),
    "lone.npz": lambda path, x: np.savez_compressed(path, x),
    "known.npz": lambda path, x: np.savez(path, feats=x, times=np.arange(len(x))),
    "matlab.mat": lambda path, x: scipy.io.savemat(path, {"A": x, "note": "text"}),
    "hdf5.h5": save_hdf5,
    "python2.pkl": save_python2_pickle,
    "bare.pkl": lambda path, x: path.write_bytes(pickle.dumps(x)),
    "plain.csv": save_table,
    "bsn.csv": lambda path, x: save_table(path, x, "f0,f1,f2,f3,f4,f5\n"),
    "reversed.csv": lambda path, x: save_table(path, x[:, ::-1], "f5,f4,f3,f2,f1,f0\n"),
    "pandas.csv": lambda path, x: save_table(path, x, ",0,1,2,3,4,5\n", numbered=True),
    "german.csv": lambda path, x: save_table(path, x, "Merkmale\n", ";", ","),
}


def assert_reads_the_clean_features(split):
    assert len(split.dataset) == 4
    for index in range(4):
        assert split.dataset.features(index).dtype == np.float32
        np.testing.assert_array_equal(split.dataset.features(index), matrix(index))


@pytest.mark.parametrize("kind", SAVERS)
def test_every_format_reads_the_same(kind):
    write(save=SAVERS[kind], name="features/v{}" + Path(kind).suffix)
    split = training()
    assert_reads_the_clean_features(split)
    assert split.findings.lines() == []


@pytest.mark.parametrize("kind", ["half.npy", "known.npz", "matlab.mat", "hdf5.h5", "python2.pkl", "bsn.csv"])
def test_a_file_cut_anywhere_never_crashes_or_yields_other_values(kind):
    path, reader = Path(kind), FeatureReader.of(TemporalDataConfig())
    SAVERS[kind](path, matrix(0))
    whole = path.read_bytes()
    for size in np.linspace(0, len(whole) - 1, 25).astype(int):
        path.write_bytes(whole[:size])
        try:
            found = reader.read(kind)
        except DataError:
            continue
        assert kind in ("bsn.csv", "matlab.mat")  # a table has no mark of its end, and the .mat loses only its note
        np.testing.assert_array_equal(found.ravel()[:-1], matrix(0).ravel()[: found.size - 1])


@pytest.mark.parametrize("entry", ["v{}", "v{}/c3d_features"])
def test_one_hdf5_file_holds_all_videos(entry, monkeypatch):
    write_annotations(database())
    with pytest.importorskip("h5py").File(ROOT / "features.h5", "w") as file:
        for index in range(6):
            file[entry.format(index)] = matrix(index)
    assert_reads_the_clean_features(training())
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(DataError, match="reading HDF5 needs h5py, from the extra `hdf5`"):
        read()


@given(
    arrays.arrays(arrays.floating_dtypes(sizes=(16, 32, 64)) | arrays.integer_dtypes(), arrays.array_shapes()),
    st.integers(0, 5),
    st.booleans(),
)
def test_pickled_arrays_come_back_equal(array, protocol, transposed):
    array = array.T if transposed else array
    content = pickle.dumps({"scores": array, "fps": np.float32(25), "name": "x"}, protocol)
    np.testing.assert_array_equal(pickled_arrays(io.BytesIO(content), "file")["scores"].to_numpy(), array)


class MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("ran"),)


@pytest.mark.parametrize("name", ["v0.pkl", "v0.npy"])
def test_other_objects_are_refused_and_never_run(name):
    write()
    (ROOT / "features/v0.npy").unlink()
    if name.endswith(".pkl"):
        (ROOT / "features" / name).write_bytes(pickle.dumps({"scores": MakesAFolder()}))
    else:
        np.save(ROOT / "features" / name, np.array([MakesAFolder()]))
    with pytest.raises(DataError, match=f"{name}.*nothing was run"):
        read()
    assert not Path("ran").exists()


def test_an_unclear_key_is_refused_until_it_is_set():
    write(save=lambda path, x: np.savez(path, A=x, X=x[:, :2]), name="features/v{}.npz")
    with pytest.raises(DataError, match=r"arrays A, X.*data\.feature_key"):
        read()
    assert_reads_the_clean_features(training(feature_key="A"))


@pytest.mark.parametrize("settings", [{}, {"feature_width": 6}])
def test_channels_first_is_repaired(settings):
    write(make=lambda index: matrix(index).T)
    split = training(**settings)
    assert_reads_the_clean_features(split)
    assert split.findings.repaired["channels first"].count == 4


def test_square_files_need_a_layout_unless_the_others_show_it():
    write(make=lambda index: matrix(index, rows=6))
    with pytest.raises(DataError, match=r"\[6, 6\].*data\.feature_layout"):
        read(feature_width=6)
    np.testing.assert_array_equal(training(feature_layout="channels_first").dataset.features(0), matrix(0, 6).T)
    write(make=lambda index: matrix(index, rows=6 + index).T)
    np.testing.assert_array_equal(training().dataset.features(0), matrix(0, 6))
    write(make=lambda index: matrix(index, rows=6 if index > 3 else None).T)
    np.testing.assert_array_equal(read().splits["val"].dataset.features(0), matrix(4, 6))


def test_another_width_is_refused_with_both_shapes():
    write()
    with pytest.raises(DataError, match=r"\[20, 6\].*\[rows, 12\].*data\.feature_width"):
        read(feature_width=12)
    np.save(ROOT / "features/v1.npy", matrix(1, width=3))
    with pytest.raises(DataError, match=r"v1\.npy.*\[22, 3\].*\[rows, 6\]"):
        read()


def test_crops_are_averaged_only_on_request():
    write(make=lambda index: np.stack([matrix(index) - 1, matrix(index) + 1], axis=1))
    with pytest.raises(DataError, match=r"\[20, 2, 6\].*data\.crop_axis"):
        read()
    assert_reads_the_clean_features(training(crop_axis=1))


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        (("rgb/v{}.npy", "flow/v{}.npy"), {}),
        (("features/senet_rgb/v{}.npy", "features/senet_flow/v{}.npy"), {}),
        (("z/v{}.npy", "a/v{}.npy"), {"features": ["z", "a"]}),
        (("features/v{}-rgb.npy", "features/v{}-flow.npy"), {"file_pattern": ["*-rgb", "*-flow"]}),
    ],
)
def test_rgb_and_flow_are_joined_in_order(names, settings):
    write(name=names[0], make=lambda index: matrix(index)[:, :4])
    write_features(name=names[1], make=lambda index: matrix(index)[:, 4:])
    assert_reads_the_clean_features(training(**settings))
    np.save(ROOT / names[1].format(0), matrix(0)[:-1, 4:])
    np.save(ROOT / names[1].format(1), matrix(1)[:-2, 4:])
    (ROOT / names[1].format(2)).unlink()
    split = training(**settings)
    np.testing.assert_array_equal(split.dataset.features(0), matrix(0)[:-1])
    assert split.to_json()["skipped"] == {"missing features": 1, "streams differ in length": 1}
    assert split.to_json()["repaired"] == {"streams one step apart, so the tail is trimmed": 1}


def spoiled(value):
    features = matrix(1).astype(np.float64)
    features[7:, 2] = value
    return features


@pytest.mark.parametrize(
    ("spoil", "line"),
    [
        (Path.unlink, "missing features x1: v1"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated or damaged features x1: v1"),
        (lambda path: path.write_bytes(b""), "empty features x1: v1"),
        (lambda path: path.write_text("<html>404</html>"), "unreadable features x1: v1 (the file is a web page)"),
        (lambda path: np.save(path, np.zeros((0, 6))), "empty features x1: v1"),
        (lambda path: np.save(path, np.zeros((22, 6))), "all-zero features x1: v1"),
        (lambda path: np.save(path, spoiled(np.nan)), "non-finite features x1: v1 (first at step 7)"),
        (lambda path: np.save(path, spoiled(1e300).T), "non-finite features x1: v1 (first at step 7)"),
    ],
)
def test_a_video_with_bad_features_is_skipped(spoil, line):
    write()
    spoil(ROOT / "features/v1.npy")
    split = training()
    assert [video.truth.id for video in split.dataset.videos] == ["v0", "v2", "v3"]
    assert split.findings.lines()[0].startswith(f"skipped: {line}")
    with pytest.raises(DataError, match=r"data\.strict"):
        read(strict=True)


def test_a_packed_array_is_measured_before_it_is_unpacked():
    write(save=np.savez_compressed, name="features/v{}.npz", make=lambda index: np.ones((100_000, 6), np.float32))
    with pytest.raises(DataError, match=r"2,400,000 bytes.*data\.max_file_bytes"):
        read(max_file_bytes=100_000)


@pytest.mark.parametrize(
    ("ids", "files", "setting", "pattern"),
    [
        ("v{}", "x_v{}", "file_pattern", "x_*"),
        ("v{}", "v{}.avi", "file_pattern", "*.avi"),
        ("v{}.mp4", "v{}", "id_pattern", "*.mp4"),
    ],
)
def test_other_names_are_refused_with_the_pattern_that_pairs_them(ids, files, setting, pattern):
    write({ids.format(index): video for index, video in enumerate(database().values())}, name=f"features/{files}.npy")
    with pytest.raises(DataError) as refusal:
        read()
    for part in (repr(ids.format(0)), f"{files.format(0)}.npy", f"data.{setting} to '{pattern}'"):
        assert part in str(refusal.value)
    assert_reads_the_clean_features(training(**{setting: pattern}))


def test_lengths_are_held_against_the_declared_grid():
    write()
    grid = {"fps": 16, "stride": 8, "clip_frames": 16}
    np.save(ROOT / "features/v0.npy", matrix(0)[:-1])  # no padded last clip
    np.save(ROOT / "features/v1.npy", matrix(1)[:12])
    assert training(**grid).findings.skipped["length disagrees with the annotations"].examples == [
        "v1 (12 rows cover 6.5 s of 11.0 s)"
    ]
    write()
    with pytest.raises(DataError, match=r"implies a stride of 7\.6\d frames, not 4"):
        read(**{**grid, "stride": 4})


def test_a_file_that_changes_after_the_check_is_named():
    write()
    dataset = training().dataset
    np.save(ROOT / "features/v0.npy", matrix(1))
    with pytest.raises(DataError, match=r"v0\.npy: changed"):
        dataset.features(0)
