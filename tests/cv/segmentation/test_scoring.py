"""The metric against scikit-learn, and streamed windows against the plain way of holding everything."""

import itertools
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, jaccard_score

from readers.images.transforms import resize
from zoo.cv.segmentation import windows
from zoo.cv.segmentation.metric import IoU
from zoo.cv.segmentation.windows import label_image, window_starts, with_flip


@given(st.integers(0, 99), st.integers(2, 300))
def test_scores_equal_scikit_learn_s(seed, num_classes):
    rng = np.random.default_rng(seed)
    masks = [rng.integers(-1, num_classes - 1, rng.integers(4, 20, 2), np.int16) for _ in range(3)]
    guesses = [rng.integers(num_classes, size=mask.shape) for mask in masks]
    guesses = [np.where((m >= 0) & (g % 2 == 0), m, g).astype(np.uint16) for m, g in zip(masks, guesses, strict=True)]
    metric, other = (IoU([str(index) for index in range(num_classes)]) for _ in range(2))
    metric.update(guesses[:2], {"mask": masks[:2]})
    other.update(guesses[2:], {"mask": masks[2:]})
    metric.merge(other)
    true, predicted = (np.concatenate([array.ravel() for array in arrays]) for arrays in (masks, guesses))
    true, predicted = true[true >= 0], predicted[true >= 0]
    present = np.unique(true)
    expected = jaccard_score(true, predicted, labels=present, average=None)
    scores = {"miou": expected.mean(), "pixel_accuracy": accuracy_score(true, predicted)}
    dice = f1_score(true, predicted, labels=present, average=None)
    scores["dice"] = dice.mean()
    assert [value for value in metric.per_class()["dice"].values() if value is not None] == pytest.approx(dice)
    assert metric.scores() == pytest.approx(scores, abs=1e-12)
    scored = {int(name): iou for name, iou in metric.per_class()["iou"].items() if iou is not None}
    assert scored == pytest.approx(dict(zip(present, expected, strict=True)), abs=1e-12)


@given(st.integers(1, 500), st.integers(1, 80), st.floats(0, 0.9))
def test_windows_cover_everything_and_overlap_as_asked(length, window, overlap):
    starts = window_starts(length, window, overlap)
    assert (starts[0], starts[-1]) == (0, max(0, length - window))
    assert all(0 < step <= max(1, window * (1 - overlap)) for step in np.diff(starts))


def classify(pixels):
    """Depends on the place in the window, so that every window and flip gives another answer."""
    rows, columns = np.indices(pixels.shape[:2])
    scores = pixels.transpose(2, 0, 1) / 255 + np.stack([np.sin(rows), np.cos(columns), 0 * rows]) / 2
    return (np.exp(scores) / np.exp(scores).sum(axis=0)).astype(np.float32)


def plain_probabilities(image, window, overlap, scales, flip):
    total = 0
    for scale in scales:
        scaled = resize(image, *(max(1, round(side * scale)) for side in image.shape[:2]))
        sums = np.zeros((3, *scaled.shape[:2]))
        starts = [window_starts(length, side, overlap) for length, side in zip(scaled.shape, window, strict=False)]
        for top, left in itertools.product(*starts):
            rows, columns = slice(top, top + window[0]), slice(left, left + window[1])
            sums[:, rows, columns] += classify(scaled[rows, columns])
            if flip:
                sums[:, rows, columns] += np.flip(classify(np.flip(scaled[rows, columns], 1)), 2)
        average = torch.tensor(sums / sums.sum(axis=0))[None]
        total += torch.nn.functional.interpolate(average, image.shape[:2], mode="bilinear")[0].numpy()
    return total


@given(
    st.tuples(st.integers(1, 30), st.integers(1, 30)),
    st.tuples(st.integers(5, 30), st.integers(5, 30)),
    st.sampled_from([0, 1 / 3, 0.6]),
    st.lists(st.sampled_from([0.1, 0.5, 1.0, 1.3, 2.0]), min_size=1, max_size=2),
    st.booleans(),
    st.sampled_from([1, 300, 10**6]),
)
def test_streaming_gives_the_plain_result(size, window, overlap, scales, flip, strip_values):
    image = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    with mock.patch.object(windows, "_STRIP_VALUES", strip_values):
        labels = label_image(image, with_flip(classify) if flip else classify, 3, window, overlap, scales)
    expected = plain_probabilities(image, window, overlap, scales, flip)
    np.testing.assert_allclose(np.take_along_axis(expected, labels[None], 0)[0], expected.max(axis=0), atol=1e-4)


@pytest.mark.parametrize(("size", "scale"), [((3000, 200), 1.0), ((64, 9000), 1.0), ((800, 800), 0.05)])
def test_a_large_image_never_has_all_its_probabilities_in_memory(monkeypatch, size, scale):
    monkeypatch.setattr(windows, "_STRIP_VALUES", 1 << 16)
    image, num_classes = np.zeros((*size, 3), np.uint8), 20
    tracemalloc.start()
    label_image(image, lambda x: np.ones((num_classes, *x.shape[:2]), np.float32), num_classes, (64, 64), 0.3, [scale])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * num_classes * size[0] * size[1] / 8
