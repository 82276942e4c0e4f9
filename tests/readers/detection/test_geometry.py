"""Run lengths against pycocotools, anchors against the table of all pairs, augmentation, and the order of samples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from readers.detection import Anchors, DetectionDataConfig, masks
from readers.detection import boxes as geometry
from readers.detection.anchors import STRIDES, grid_shapes
from readers.detection.dataset import ByAspect, training_sample
from readers.detection.sampling import Objects, sample_regions
from readers.detection.truth import Truth
from tests.readers.detection.files import rle

SEEDS = st.integers(0, 2**32)
NO_BOXES = np.zeros((0, 4))


@given(arrays(bool, st.tuples(st.integers(1, 40), st.integers(1, 9))), st.integers(0, 9))
def test_run_lengths_agree_with_pycocotools(pixels, cut):
    counts = rle(pixels)["counts"].encode()
    assert masks.from_windows([(0, 0, pixels[:, :cut]), (0, cut, pixels[:, cut:])], *pixels.shape) == counts
    painted = np.zeros_like(pixels)
    for column, top, bottom in masks.column_runs(counts, *pixels.shape):
        painted[top:bottom, column] = True
    np.testing.assert_array_equal(painted, pixels)


def random_boxes(rng, count):
    corners = np.sort(rng.uniform(0, [96, 64], (count, 2, 2)), axis=1)
    return corners.reshape(-1, 4)


@given(SEEDS, st.integers(0, 5), st.integers(0, 2))
def test_anchor_targets_are_those_of_the_full_table(seed, num_objects, num_crowds):
    rng, anchors = np.random.default_rng(seed), Anchors((8, 16, 32, 64, 128), per_image=4000, positive_share=1.0)
    boxes, crowds = random_boxes(rng, num_objects), random_boxes(rng, num_crowds)
    cells = np.array([(level, *at) for level, grid in enumerate(grid_shapes(64, 96)) for at in np.ndindex(*grid, 3)])
    everywhere = anchors.shapes[cells[:, 0], cells[:, 3]] + cells[:, [2, 1, 2, 1]] * np.array(STRIDES)[cells[:, :1]]
    table = geometry.iou(everywhere[:, None], boxes)
    best = table.max(axis=1, initial=0)
    is_positive = (best >= 0.7) | np.isclose(table, table.max(axis=0), rtol=1e-9, atol=0).any(axis=1)
    in_crowd = (0.5 * geometry.areas(everywhere) <= geometry.intersection(everywhere[:, None], crowds).T).any(axis=0)
    targets = anchors.targets(Objects(boxes, np.zeros(num_objects, int), crowds, [], (64, 96)), 64, 96, rng)
    for label, expected in ((1, is_positive), (0, (best < 0.3) & ~is_positive & ~in_crowd)):
        np.testing.assert_array_equal(targets["anchor_cells"][targets["anchor_labels"] == label], cells[expected])
    if num_objects:
        offsets = geometry.encode(boxes[table[is_positive].argmax(axis=1)], everywhere[is_positive])
        np.testing.assert_allclose(targets["anchor_offsets"][: len(offsets)], offsets, atol=1e-5)


def test_regions_in_a_crowd_are_neither_positive_nor_negative():
    objects = Objects(np.array([[0.0, 0, 10, 10]]), np.array([0]), np.array([[0.0, 0, 50, 50]]), [], (99, 99))
    proposals = np.array([[20.0, 20, 30, 30], [60, 60, 70, 70], [0, 0, 10, 12]])
    regions, matches = sample_regions(proposals, objects, 8, 0.25, 0.5)
    assert (regions.tolist(), matches.tolist()) == ([[0, 0, 10, 12], [0, 0, 10, 10], [60, 60, 70, 70]], [0, 0])


@given(SEEDS)
def test_image_box_and_mask_move_together(seed):
    pixels = np.zeros((40, 60), bool)
    pixels[4:24, 8:16] = pixels[16:24, 8:32] = True  # an L, which a missed flip would show
    boxes = np.array([[8.0, 4, 32, 24], [50, 30, 50.05, 39]])
    shapes = (rle(pixels)["counts"].encode(), masks.outline(boxes[1]))
    truth = Truth(1, (40, 60), boxes, np.array([0, 1]), np.zeros(2, bool), np.ones(2), shapes)
    config = DetectionDataConfig(image_size=40, max_size=200, augment={"scales": [0.5, 1.0, 2.0]})
    image = np.repeat(255 * pixels[..., None].astype(np.uint8), 3, axis=2)
    sample = training_sample(image, truth, Anchors().targets, config, np.random.default_rng(seed))
    objects = sample["objects"]
    assert (objects.labels.tolist(), len(objects.crowds)) == ([0], 1)  # the sliver is ignored, and not background
    left, top, right, bottom = objects.boxes[0].round().astype(int)
    target = objects.mask_targets(objects.boxes, np.array([0]), 2)[0]
    quarters = sample["image"][top:bottom, left:right, 0].reshape(2, (bottom - top) // 2, 2, -1).mean(axis=(1, 3)) / 255
    np.testing.assert_allclose(target, quarters, atol=0.06)
    assert target.max() > 0.8 > 0.1 > target.min()


def test_the_published_scales():
    config = DetectionDataConfig()
    assert [config.scaled(480, 640, 0.84), config.scaled(1000, 300)] == [(672, 896), (1333, 400)]


@given(arrays(bool, st.integers(1, 30)), st.integers(1, 8), SEEDS, st.booleans())
def test_batches_keep_to_one_aspect_and_epochs_to_every_sample(is_tall, size, seed, drop_last):
    order, other = (ByAspect(is_tall, size, seed, drop_last) for _ in range(2))
    for epoch in (0, 3):
        batches = [order.indices(epoch, step) for step in range(len(order))]
        assert all(len(set(is_tall[batch])) == 1 and len(batch) <= size for batch in batches)
        seen = np.concatenate(batches)
        assert len(set(seen)) == len(seen) == pytest.approx(len(is_tall), abs=2 * (size - 1) * drop_last)
    assert other.indices(3, len(order) - 1).tolist() == batches[-1].tolist()
