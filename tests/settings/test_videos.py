"""The `data` and `metric` keys of localisation, on features whose value is the number of their row."""

import json
from pathlib import Path

import numpy as np
import pytest

import zoo
from readers.errors import DataError
from tests.readers.temporal.folders import ROOT, database, write, write_annotations, write_features
from tests.settings.probes import draws, names, read, sizes

NUM_ROWS = 128


def counting(index):
    return np.stack([np.arange(NUM_ROWS), np.full(NUM_ROWS, index)], axis=1).astype(np.float32)


def read_videos(*settings):
    return read("ctcn", ROOT, *(f"data.{setting}" for setting in settings))


def rows_seen(count, *settings):
    write(make=counting)
    return [sample["features"][:, 0] for sample in draws(read_videos(*settings), count)]


def is_in_order(rows):
    return (np.diff(rows) > 0).all()


def test_without_moves_and_crops_a_video_is_seen_whole_and_in_order():
    seen = rows_seen(10, "augment.move=false", "augment.crop=false", "length=128")
    np.testing.assert_allclose(seen, [np.arange(NUM_ROWS)] * 10, atol=1e-3)


def test_moves_change_the_order_of_the_rows():
    assert not all(map(is_in_order, rows_seen(10, "augment.crop=false")))


def test_a_crop_keeps_at_least_its_share():
    shares = [np.ptp(rows) / NUM_ROWS for rows in rows_seen(60, "augment.move=false", "augment.min_crop=0.7")]
    assert min(shares) == pytest.approx(0.7, abs=0.04)


def test_evaluations_windows_overlap_as_set():
    write(make=counting)
    (sample,) = draws(read_videos("window=64", "window_overlap=0.75"), 1, "val")
    expected = [np.arange(first, first + 64) for first in (0, 16, 32, 48, 64)]
    np.testing.assert_array_equal(sample["video"].item().features[:, :, 0], expected)


@pytest.mark.parametrize(("method", "first"), [("nearest", [0, 2, 4]), ("area", [0.5, 2.5, 4.5])])
def test_how_evaluation_halves_the_rows(method, first):
    write(make=counting)
    (sample,) = draws(read_videos(f"eval_resize={method}"), 1, "val")
    assert sample["features"][:3, 0].tolist() == first


def test_the_array_is_taken_by_its_key():
    write(save=lambda path, rows: np.savez(path, rgb=-rows, flow=rows), name="features/v{}.npz", make=counting)
    (sample,) = draws(read_videos("feature_key=flow"), 1, "val")
    assert sample["features"][1].tolist() == [2, 4]


def test_annotations_durations_and_classes_are_taken_from_the_files_named():
    videos = database()
    for video in videos.values():
        del video["duration"]
    write(videos)
    (ROOT / "annotations.json").rename("first.json")
    Path("second.txt").write_text("".join(f"v{index} 50\n" for index in range(6)))
    Path("third.txt").write_text("run\nswim\njump\n")
    here = Path.cwd()
    data = read_videos(
        f"annotations={here}/first.json", f"video_info={here}/second.txt", f"class_list={here}/third.txt"
    )
    assert list(data.description.classes) == ["run", "swim", "jump"]
    assert draws(data, 1, "val")[0]["video"].item().duration_s == 50


def test_an_ignored_label_is_no_class():
    write()
    assert list(read_videos("ignore_labels=[jump]").description.classes) == ["run"]


def test_a_video_with_more_segments_than_allowed_is_refused():
    write()
    assert sizes(read_videos("max_segments=2")) == {"train": 4, "val": 2}
    with pytest.raises(DataError, match="data.max_segments"):
        read_videos("max_segments=1")


def test_the_subsets_are_taken_by_name():
    write()
    data = read_videos("train_subset=validation", "val_subset=training")
    assert (names(data, "train"), names(data, "val")) == (["v4", "v5"], ["v0", "v1", "v2", "v3"])


def test_the_held_out_videos_follow_their_share_and_their_own_seed():
    def held_out(*settings):
        return names(read("ctcn", ROOT, "data.val_fraction=0.4", *settings), "val")

    write_annotations({name: {**video, "subset": "training"} for name, video in database(10).items()})
    write_features(count=10)
    assert len(held_out()) == len(held_out("data.split_seed=1")) == 4
    assert held_out() == held_out("seed=1") != held_out("data.split_seed=1")


@pytest.mark.parametrize(("protocol", "at_half"), [("activitynet", 1), ("thumos", 0)])
def test_a_detection_at_the_threshold_counts_only_by_activitynets_rules(protocol, at_half):
    truth = {"subset": "validation", "duration": 20, "annotations": [{"label": "run", "segment": [0, 10]}]}
    write_annotations({"v": truth})
    Path("found.json").write_text(json.dumps({"results": {"v": [{"label": "run", "segment": [0, 5], "score": 1}]}}))
    settings = {"metric.protocol": protocol, "metric.tious": [0.4, 0.5]}
    scores = zoo.score("ctcn", "found.json", ROOT, settings, quiet=True)["metrics"]
    assert scores == {"map": (1 + at_half) / 2, "map40": 1, "map50": at_half}
