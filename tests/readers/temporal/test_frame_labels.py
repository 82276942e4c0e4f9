"""A label for each frame, with lists of videos for several folds."""

import shutil

import numpy as np
import pytest

from readers.errors import DataError
from readers.temporal.segments import IGNORED
from tests.readers.temporal.folders import (
    ROOT,
    database,
    frame_labels,
    read,
    spans,
    write_annotations,
    write_frame_labels,
    write_lines,
)


def ids(split):
    return [video.truth.id for video in split.dataset.videos]


def test_ms_tcns_layout_needs_no_setting():
    write_frame_labels()
    data = read()
    train = data.splits["train"]
    assert data.description.classes == ("stir", "pour")
    assert (ids(train), ids(data.splits["val"])) == (["v2", "v3", "v4", "v5"], ["v0", "v1"])
    assert (spans(train), train.dataset.videos[0].truth.segments.labels.tolist()) == ([[3, 9], [9, 20]], [1, 0])
    assert train.dataset.features(0).shape == (24, 6)
    assert not data.account["unread_files"]
    assert not [line for line in data.lines() if "arning" in line]
    assert spans(read(fps=2).splits["train"]) == [[1.5, 4.5], [4.5, 10]]


def test_a_fold_is_chosen_by_its_number():
    write_frame_labels()
    assert ids(read(fold=3).splits["val"]) == ["v4", "v5"]
    with pytest.raises(DataError, match="data.fold is 4, but the folds are 1, 2, 3"):
        read(fold=4)


def test_background_is_no_class_and_no_segment():
    write_frame_labels()
    data = read(background_labels=("pour",))
    assert data.description.classes == ("background", "stir")
    assert spans(data.splits["train"]) == [[0, 3], [9, 20], [20, 24]]


@pytest.mark.parametrize("has_mapping", [True, False])
def test_labels_may_be_numbers(has_mapping):
    numbers = {"background": "0", "stir": "1", "pour": "2"}
    write_frame_labels(lambda index: [numbers[label] for label in frame_labels(index)])
    if not has_mapping:
        (ROOT / "mapping.txt").unlink()
    data = read(**({} if has_mapping else {"background_labels": ("0",)}))
    assert data.description.classes == (("stir", "pour") if has_mapping else ("1", "2"))
    assert data.splits["train"].dataset.videos[0].truth.segments.labels.tolist() == [1, 0]


def test_ambiguous_frames_are_ignored():
    write_frame_labels(lambda index: ["Ambiguous", *frame_labels(index)[1:]])
    assert read().splits["train"].dataset.videos[0].truth.segments.labels.tolist() == [IGNORED, 1, 0]


def test_labels_at_another_rate_than_the_features_must_be_declared():
    write_frame_labels(lambda index: np.repeat(frame_labels(index), 2))
    with pytest.raises(DataError, match="24 rows, but 48 in the annotations.*data.rescale_steps=true"):
        read()
    truth = read(rescale_steps=True).splits["train"].dataset.videos[0].truth
    assert truth.segments.spans.tolist() == [[3, 9], [9, 20]]
    assert truth.frames.of(truth.segments.spans).tolist() == [[6, 18], [18, 40]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["stir", "", "pour"], r"v3.txt, line 2: is empty"),
        (["label"], r"v3.txt: has no labels"),
        (["1-30 SIL", "31-90 stir"], r"v3.txt: every line differs \(1-30 SIL"),
        (["stir"] * 25 + ["poor"], r"v3.txt: found the labels 'poor'.*did you mean 'pour'"),
    ],
)
def test_a_bad_file_is_named(lines, message):
    write_frame_labels()
    write_lines(ROOT / "groundTruth/v3.txt", lines)
    with pytest.raises(DataError, match=message):
        read()


def test_annotations_of_segments_come_first_and_a_video_may_be_named_like_a_class_file():
    write_frame_labels()
    for folder, suffix in (("groundTruth", "txt"), ("features", "npy")):
        shutil.copy(ROOT / folder / f"v0.{suffix}", ROOT / folder / f"clip_test.{suffix}")
    assert len(read().splits["train"].dataset) == 4
    write_annotations(database())
    (ROOT / "annotations.json").rename(ROOT / "groundTruth/segments.json")
    assert read().description.classes == ("jump", "run")
