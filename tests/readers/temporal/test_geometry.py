"""Properties of augmentation, windows and anchors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers.temporal import TemporalDataConfig, transforms
from readers.temporal.anchors import anchor_spans, anchor_targets, best_fit, decode, targets
from readers.temporal.dataset import training_sample
from readers.temporal.segments import IGNORED, Segments, lengths, tiou

rngs = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def videos(draw, max_rows=60):
    """Each row holds its own number, and each segment has its own label. Segments end on quarters of a row."""
    num_rows = draw(st.integers(1, max_rows))
    ends = st.lists(st.integers(0, 4 * num_rows), min_size=2, max_size=2, unique=True).map(sorted)
    spans = np.array(draw(st.lists(ends, max_size=6))) / 4
    return np.arange(num_rows, dtype=np.float32)[:, None], Segments.of(spans, range(len(spans)))


def content(features, span):
    """The source row under each quarter of a row of the span."""
    return features[np.arange(span[0] + 0.125, span[1], 0.25).astype(int), 0].tolist()


@given(videos(), rngs)
def test_moving_keeps_each_segment_on_its_own_rows_and_the_background_in_order(video, rng):
    features, segments = video
    moved, placed = transforms.random_move(features, segments, rng)
    assert placed.labels.tolist() == segments.labels.tolist()
    assert [content(moved, span) for span in placed.spans] == [content(features, span) for span in segments.spans]
    busy = {row for span in segments.spans for row in content(features, span)}
    assert [row for row in moved[:, 0] if row not in busy] == [row for row in features[:, 0] if row not in busy]


@pytest.mark.parametrize("spans", [[(3, 9)], [(row, row + 2) for row in range(5, 25, 2)]], ids=["one", "many"])
def test_moving_moves_even_with_more_segments_than_background_rows(spans):
    video = np.arange(25.0)[:, None], Segments.of(spans, [0] * len(spans))
    assert len({transforms.random_move(*video, np.random.default_rng(seed))[1].spans[0, 0] for seed in range(20)}) > 4


@given(videos(), rngs, st.sampled_from([None, 1, 7, 30]))
def test_crops_and_windows_keep_each_segment_on_its_own_rows(video, rng, window):
    features, segments = video
    if window is None:
        part, kept = transforms.random_crop(features, segments, 0.3, rng)
        assert len(kept) or not len(segments)
    else:
        part, kept = transforms.random_window(features, segments, window, rng)
        assert len(part) == min(window, len(features))
    for span, label in zip(kept.spans, kept.labels, strict=True):
        assert content(part, span) == [row for row in content(features, segments.spans[label]) if row in part]


def test_a_crop_that_keeps_nothing_is_undone():
    video = np.arange(100.0)[:, None], Segments.of([(0, 1), (99, 100)], [0, 1])
    results = [transforms.random_crop(*video, 0.3, np.random.default_rng(seed)) for seed in range(40)]
    assert all(len(kept) for _, kept in results)


@given(rngs, st.sampled_from([None, 150]))
def test_a_training_sample_decodes_to_where_its_action_now_lies(rng, window):
    features = np.zeros((200, 2), np.float32)
    features[70:130] = 1
    sample = training_sample(
        features, Segments.of([(70, 130)], [4]), anchor_targets, TemporalDataConfig(window=window), rng
    )
    positive = sample["labels"] == 5
    rows = np.flatnonzero(sample["features"][:, 0] > 0.5)
    decoded = decode(anchor_spans(512)[positive], sample["offsets"][positive])
    np.testing.assert_allclose(decoded, np.broadcast_to([rows[0], rows[-1] + 1], decoded.shape), atol=1.5)


@given(videos(max_rows=64))
def test_encoding_then_decoding_returns_every_segment(video):
    segments = video[1]
    labels, offsets = targets(segments, 64)
    assert set(labels[labels > 0] - 1) == set(segments.labels)
    decoded = decode(anchor_spans(64), offsets)[labels > 0]
    np.testing.assert_allclose(decoded, segments.spans[labels[labels > 0] - 1], atol=1e-4)


def test_anchors_in_an_ignored_region_are_neither_background_nor_a_class():
    labels, _ = targets(Segments.of([(0, 32), (8, 16)], [IGNORED, 0]), 64)
    anchors = anchor_spans(64)
    assert set(labels[anchors[:, 1] <= 32]) == {IGNORED, 1}
    assert set(labels[anchors[:, 0] >= 32]) == {0}


@given(st.integers(1, 500), st.integers(1, 100), st.sampled_from([0, 0.5, 0.9]))
def test_windows_cover_the_video_and_overlap_as_asked(num_rows, size, overlap):
    windows = transforms.sliding_windows(num_rows, size, overlap)
    assert (windows[0, 0], windows[-1, 1]) == (0, num_rows)
    assert set(lengths(windows)) == {min(size, num_rows)}
    assert (np.diff(windows[:, 0]) <= max(1, size * (1 - overlap))).all()


@pytest.mark.parametrize("interpolation", transforms.INTERPOLATIONS)
@pytest.mark.parametrize("num_rows", [1, 20, 300])
def test_resizing_never_mixes_channels(interpolation, num_rows):
    row = np.random.default_rng(0).standard_normal(600, np.float32)
    resized = transforms.resize(np.tile(row, (num_rows, 1)), 64, interpolation)
    np.testing.assert_allclose(resized, np.tile(row, (64, 1)), atol=1e-5)


def test_windows_bring_short_segments_within_reach_and_long_ones_out_of_it():
    spans = np.array([[500.0, 506], [100, 900]])
    assert (best_fit(spans, np.array([[0, 1000]]), 64) >= 0.5).tolist() == [False, True]
    assert (best_fit(spans, transforms.sliding_windows(1000, 64, 0.5), 64) >= 0.5).tolist() == [True, False]
    assert tiou(spans[:1], np.array([[503.0, 509], [0, 1]])).tolist() == [[1 / 3, 0]]
