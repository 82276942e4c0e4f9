"""Annotations as users bring them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.errors import DataError
from readers.reading import Reading
from readers.temporal import TemporalDataConfig, read_split
from readers.temporal.annotations import read_ctcn_list, read_json_annotations
from readers.temporal.features import FeatureReader
from readers.temporal.read import Source
from readers.temporal.segments import IGNORED
from readers.temporal.truth import EMPTY_OR_REVERSED
from tests.readers.temporal.folders import ROOT, database, matrix, read, spans, training, write, write_features

CLEAN = [[1, 4], [5, 8.5]]


def changed(change):
    videos = database()
    for video in videos.values():
        for annotation in video["annotations"]:
            change(video, annotation)
    return videos


def with_segments(*segments):
    """The first video gets these (start, end, label)."""
    videos = database()
    videos["v0"]["annotations"] = [{"segment": [start, end], "label": label} for start, end, label in segments]
    write(videos)


def write_bsn():
    records = {
        name: {"duration_second": v["duration"], "duration_frame": 25 * v["duration"], "annotations": v["annotations"]}
        | {"feature_frame": 25 * v["duration"]}
        for name, v in database().items()
    }
    (ROOT / "anet_anno_action.json").write_text(json.dumps(records))
    rows = [f"{name},{25 * v['duration']},{v['duration']},25,25,{v['subset']},0" for name, v in database().items()]
    (ROOT / "video_info_new.csv").write_text("\n".join(["video,numFrame,seconds,fps,rfps,subset,featureFrame", *rows]))
    (ROOT / "action_name.csv").write_text("My classes\n\naction,remark\njump,two feet\nrun,\n")


def write_actionformer():
    videos = changed(lambda video, annotation: annotation.update(label_id=int(annotation["label"] == "run")))
    for video in videos.values():
        video.update(fps=30, subset="Validation" if video["subset"] == "training" else "Test")
    (ROOT / "thumos14.json").write_text(json.dumps({"database": videos}), encoding="utf-16")


def write_durations():
    (ROOT / "val_duration_frame.list").write_text("".join(f"v{i} {300 + 30 * i} {10 + i}\n" for i in range(6)))


def write_thumos():
    for subset, indices in (("val", range(4)), ("test", range(4, 6))):
        (folder := ROOT / f"annotation_{subset}").mkdir()
        for label, span in (("run", "1.0 4.0"), ("jump", "5.0 8.5"), ("Ambiguous", "9.0 9.5")):
            (folder / f"{label}_{subset}.txt").write_text("".join(f"v{index}  {span}\r\n" for index in indices))
    write_durations()


def write_lists():
    for subset, indices in (("train", range(4)), ("val", range(4, 6))):
        lines = [f"v{index} {20 + 2 * index} 2 2 2 8 1 10 17" for index in indices]
        (ROOT / f"Activity1.3_{subset}_rgb.listformat").write_text("\n".join(lines))
    (ROOT / "labels.txt").write_text("jump\nrun\n")
    write_durations()


@pytest.mark.parametrize("annotate", [write, write_bsn, write_actionformer, write_thumos, write_lists])
def test_every_format_gives_the_same_segments(annotate):
    write_features()
    annotate()
    data = read()
    assert data.description.classes == ("jump", "run")
    assert [len(split.dataset) for split in data.splits.values()] == [4, 2]
    for video in (*data.splits["train"].dataset.videos, *data.splits["val"].dataset.videos):
        seconds, rows = video.truth.segments.actions, video.segments_on_rows().actions
        assert dict(zip(seconds.labels, seconds.spans.tolist(), strict=True)) == {1: [1, 4], 0: [5, 8.5]}
        assert dict(zip(rows.labels, rows.spans.tolist(), strict=True)) == {1: [2, 8], 0: [10, 17]}
        assert video.truth.segments.ignored.tolist() == ([[9, 9.5]] if annotate is write_thumos else [])


def test_bsn_rows_cover_only_the_feature_frames():
    write_features()
    write_bsn()
    path = ROOT / "anet_anno_action.json"
    path.write_text(path.read_text().replace('"feature_frame": 250', '"feature_frame": 200'))
    assert training().dataset.videos[0].grid.step_s == pytest.approx(8 / 20)
    assert training(use_feature_frame=False).dataset.videos[0].grid.step_s == 10 / 20


def test_the_exact_grid_centres_each_row_on_its_clip_at_each_videos_own_rate():
    videos = database()
    write(videos)
    with pytest.raises(DataError, match=r"frame rate is unknown; set data\.fps"):
        read(stride=8, clip_frames=16)
    for index, video in enumerate(videos.values()):
        video["fps"] = 32 if index else 16
    write(videos, make=lambda index: matrix(index, rows=int(videos[f"v{index}"]["fps"] * (10 + index) / 8) - 1))
    for video, fps in zip(training(stride=8, clip_frames=16).dataset.videos, (16, 32), strict=False):
        actionformer = (np.array(CLEAN) * fps - 16 / 2) / 8  # its row i is centred on i, and ours on i + 0.5
        np.testing.assert_allclose(video.segments_on_rows().spans, actionformer + 0.5)


def test_a_list_for_other_features_is_refused_unless_it_is_to_be_rescaled():
    write_features(make=lambda index: matrix(index, rows=40 + 4 * index))
    write_lists()
    with pytest.raises(DataError, match=r"40 rows, but 20 in the annotations.*data\.rescale_steps"):
        read()
    assert spans(training(rescale_steps=True)) == CLEAN


@pytest.mark.parametrize("unit", ["frames", "steps", "fractions"])
def test_other_units_read_the_same_once_declared(unit):
    def convert(video, annotation):
        video["fps"] = 2 * video["duration"] + 5
        factor = {"frames": video["fps"], "steps": 2, "fractions": 1 / video["duration"]}[unit]
        annotation["segment"] = [time * factor for time in annotation["segment"]]

    write(changed(convert))
    for index in range(4):
        np.testing.assert_allclose(spans(training(time_unit=unit), index), CLEAN)
    if unit != "steps":  # at two rows a second, these are plausible seconds
        with pytest.raises(DataError, match=r"data\.time_unit"):
            read()


def test_no_rate_is_ever_assumed():
    write()
    with pytest.raises(DataError, match=r"'v0'.*set data\.fps"):
        read(time_unit="frames")
    write(changed(lambda video, _: video.pop("duration", None)))
    with pytest.raises(DataError, match=r"'v0'.*no duration.*data\.stride"):
        read()
    assert spans(training(fps=16, stride=8, clip_frames=8)) == CLEAN


def test_strings_disorder_overlaps_and_double_labels_are_kept_and_duplicates_repaired():
    with_segments(("5", "8.5", "jump"), (1, 6, "run"), (1, 6, "jump"), (5.0, 8.5, "jump"))
    split = training()
    assert spans(split) == [[5, 8.5], [1, 6], [1, 6]]
    assert (split.to_json()["repaired"], split.to_json()["skipped"]) == ({"duplicate segment": 1}, {})


def test_an_overrun_is_clipped_for_training_and_scored_as_annotated():
    with_segments((-1, 2, "run"), (8, 12, "jump"))
    split = training()
    assert spans(split) == [[-1, 2], [8, 12]]
    assert split.dataset.videos[0].segments_on_rows().spans.tolist() == [[0, 4], [16, 20]]
    assert sum(split.to_json()["repaired"].values()) == 2


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (4, 2, EMPTY_OR_REVERSED),
        (3, 3, EMPTY_OR_REVERSED),
        (float("nan"), 3, "non-finite segment"),
        (1, None, "non-finite segment"),
        (10, 12, "segment outside the video"),
    ],
)
def test_a_bad_segment_is_skipped_and_its_video_if_none_remains(start, end, cause):
    with_segments((start, end, "run"), (1, 2, "run"))
    assert (spans(training()), training().to_json()["skipped"]) == ([[1, 2]], {cause: 1})
    with_segments((start, end, "run"))
    assert training().to_json()["skipped"] == {cause: 1, "video has no usable segment": 1}
    assert len(training().dataset) == 3


def test_losing_a_whole_class_is_refused():
    with_segments((4, 2, "swim"), (1, 2, "run"))
    with pytest.raises(DataError, match="no usable segment is left of class swim"):
        read()


def test_check_reports_lengths_the_stride_and_unmatchable_segments():
    videos = changed(lambda video, _: video.update(fps=30))
    videos["v0"]["annotations"].append({"label": "run", "segment": [9, 9.05]})
    videos["v1"]["annotations"] = []
    write(videos)
    report = training().to_json()
    assert (report["feature_width"], report["rows"]) == (6, {"min": 20, "median": 23, "max": 26})
    assert (report["implied_stride_s"]["median"], report["implied_stride_frames"]["median"]) == (0.5, 15)
    assert (report["segments"], report["unmatchable_segments"], report["videos_without_segments"]) == (7, 1, 1)
    assert report["skipped"] == {}


def test_ambiguous_is_no_class_and_videos_are_left_out_only_by_name():
    with_segments((1, 2, "Ambiguous"))
    data = read(exclude=["v1", "gone"])
    assert data.description.classes == ("jump", "run")
    assert data.splits["train"].dataset.videos[0].truth.segments.labels.tolist() == [IGNORED]
    assert len(data.splits["train"].dataset) == 3
    assert "Left out by data.exclude: v1, gone (not in the data)." in data.lines()


def test_a_misspelt_subset_shows():
    videos = database()
    videos["v0"]["subset"] = "trainng"
    write(videos)
    assert "Subsets that training does not use: trainng (1)." in read().lines()


def test_an_unknown_label_is_refused():
    videos = database()
    videos["v5"]["annotations"][0]["label"] = "runn"
    write(videos)
    with pytest.raises(DataError, match=r"'v5'.*'runn'.*jump, run.*did you mean 'run'"):
        read()


@pytest.mark.parametrize("listed", [False, True])
def test_numbers_from_one_must_be_declared(listed):
    write(changed(lambda _, annotation: annotation.update(label=1 + (annotation["label"] == "run"))))
    if listed:
        (ROOT / "labels.txt").write_text("jump\nrun\n")
    with pytest.raises(DataError, match=r"from 1 to 2.*data\.label_offset"):
        read()
    data = read(label_offset=1)
    assert data.description.classes == (("jump", "run") if listed else ("1", "2"))
    assert data.splits["val"].dataset.videos[0].truth.segments.labels.tolist() == [1, 0]


def test_subsets_that_match_nothing_or_share_a_video_are_refused():
    write()
    with pytest.raises(DataError, match=r"'dev'; found training \(4\), validation \(2\)"):
        read(val_subset="dev")
    with pytest.raises(DataError, match="two splits"):
        read(val_subset="training")
    path = ROOT / "annotations.json"
    path.write_text(path.read_text().replace('"v5"', '"v0"'))
    with pytest.raises(DataError, match="'v0' is repeated"):
        read()
    path.unlink()
    write_lists()
    (ROOT / "Activity1.3_val_rgb.listformat").write_text("v0 20 0\n")
    with pytest.raises(DataError, match="'v0' appears in two splits, train and val"):
        read()


def test_evaluation_repeats_a_held_out_cut_and_scores_other_data_whole():
    write(changed(lambda video, _: video.pop("subset", None)))
    data, config = read(), TemporalDataConfig(workers=0, length=64)
    assert [len(split.dataset) for split in data.splits.values()] == [5, 1]
    assert read_split(ROOT, "val", data.description, config).splits["val"].fingerprint == data.splits["val"].fingerprint
    write({name: {**video, "subset": None} for name, video in database(4).items()})
    assert len(read_split(ROOT, "val", data.description, config).splits["val"].dataset) == 4


def test_evaluation_matches_classes_by_name():
    write()
    known = read().description
    (ROOT / "labels.txt").write_text("run\njump\n")
    split = read_split(ROOT, "val", known, TemporalDataConfig(workers=0)).splits["val"]
    assert split.dataset.videos[0].truth.segments.labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"database": {"v0": {"annotations": [', "line 1, column 38.*cut off"),
        ("<!DOCTYPE html><html>", "web page"),
        ("[" * 100_000, "nested too deeply"),
        ('{"results": {}}', "holds results"),
        ('{"images": []}', "lists no videos.*images"),
        ('{"v0": {"duration": 3, "annotation": []}}', "'annotation' but no"),
        ('{"v0": {"annotations": [{"segment": [1], "label": "a"}]}}', "'v0', annotation 1"),
        ('{"v0": {"annotations": [{"segment": [1, "1,234"], "label": "a"}]}}', "not a plain number"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_refused_with_the_place(content, message):
    write()
    (ROOT / "annotations.json").write_text(content)
    with pytest.raises(DataError, match=f"annotations.json.*{message}"):
        read()


_KEYS = st.sampled_from(["annotations", "duration", "segment", "label", "label_id", "duration_frame", "subset"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(_KEYS, _VALUES, st.booleans())
def test_any_value_in_any_field_is_read_or_refused(key, value, in_annotation):
    videos = database(1)
    (videos["v0"]["annotations"][0] if in_annotation else videos["v0"])[key] = value
    try:
        found = read_json_annotations(Path("a.json"), json.dumps({"database": videos}), Reading(TemporalDataConfig()))
        assert list(found.entries) == ["v0"]
    except DataError as error:
        assert str(error).startswith("a.json, video 'v0'")


@given(
    st.lists(st.lists(st.tuples(*[st.integers(0, 999)] * 3), max_size=3), min_size=1, max_size=4),
    st.sampled_from([" ", "   ", "\t", ",", ";", ", "]),
)
def test_a_list_reads_back_with_any_separator_and_not_when_cut(videos, separator):
    lines = [separator.join(map(str, [f"-v{at}", 50, len(v), *sum(v, ())])) for at, v in enumerate(videos)]
    entries = read_ctcn_list(Path("train.txt"), lines).entries
    assert [[(mark.label, mark.start, mark.end) for mark in entry.marks] for entry in entries.values()] == videos
    with pytest.raises(DataError, match=f"line {len(lines)}"):
        read_ctcn_list(Path("train.txt"), [*lines[:-1], lines[-1].rpartition(separator)[0]])


@pytest.mark.parametrize(
    ("folder", "num_videos", "num_classes"),
    [
        ("formats_tal/activitynet", 300, 100),
        ("formats_tal/bmn", 500, 200),
        ("formats_tal/actionformer", 412, 20),
        ("formats_tal/mmaction2", 2, 2),
        ("formats_tal/ctcn_lists", 14_946, 200),
        ("thumos14_eval", 413, 20),
    ],
)
def test_real_annotations_load(shared_data, folder, num_videos, num_classes):
    source = Source(shared_data(folder), TemporalDataConfig())
    entries, labels = list(source.annotations.entries.values()), source.labels()
    assert (len(entries), len(labels.classes)) == (num_videos, num_classes)
    assert len(source.truth(entries, labels.indices(entries))[0]) > 0.99 * num_videos


def test_the_released_training_list_has_48_empty_or_reversed_segments(shared_data):
    from readers.temporal import read_training_data

    with pytest.raises(DataError, match=f"(?s){EMPTY_OR_REVERSED} x48:.*no features were found"):
        read_training_data(shared_data("formats_tal/ctcn_lists"), TemporalDataConfig())


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("actionformer/tennis26.npy", (89, 2048)),
        ("actionformer/push-up_54.npy", (12, 2048)),
        ("mmaction2/v_test1.csv", (5, 400)),
        ("mmaction2/v_test2.csv", (5, 400)),
        ("lea_mat/rgb-24-2.avi.mat", (634, 128)),
    ],
)
def test_real_features_load(shared_data, name, shape):
    reader = FeatureReader.of(TemporalDataConfig(feature_key="A"))
    assert reader.read(str(shared_data("formats_tal") / name)).shape == shape
