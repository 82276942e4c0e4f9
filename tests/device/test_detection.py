"""What a detector does differently on a card."""

import numpy as np
import paddle
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from tests.device.steps import card_step, card_task, cost_of, random_batch
from zoo.cv.detection import pooling
from zoo.engine.precision import Precision, choose_precision
from zoo.kernels.switch import for_gpu
from zoo.memory import probe
from zoo.memory.estimator import Estimator, Setup

STRIDES = (4, 8, 16, 32)


@given(st.integers(0, 1000), st.lists(st.integers(0, 6), min_size=1, max_size=3), st.sampled_from([1, 3, 7]))
def test_pooling_by_level_equals_torchvisions(seed, counts, size):
    rng = np.random.default_rng(seed)
    maps = [rng.normal(size=(len(counts), 2, 256 // stride, 320 // stride)).astype(np.float32) for stride in STRIDES]
    corners = rng.uniform(-10, 200, (sum(counts), 2))
    boxes = np.hstack([corners, corners + rng.uniform(33, 120, corners.shape)]).astype(np.float32)  # a cell or more
    boxes[rng.random(len(boxes)) < 0.2] = 0
    levels, images = rng.integers(0, 4, len(boxes)), np.repeat(np.arange(len(counts)), counts)
    ours = [paddle.to_tensor(level, stop_gradient=False) for level in maps]
    theirs = [torch.tensor(level, requires_grad=True) for level in maps]
    with for_gpu(True):
        pooled = pooling.pool_known(ours, np.split(boxes, np.cumsum(counts)[:-1]), size, levels if len(boxes) else None)
    expected = sum(0 * level.sum() for level in theirs) + torch.zeros(pooled.shape)
    for row in np.flatnonzero(boxes.any(axis=1)):
        region = torch.tensor([[images[row], *boxes[row]]], dtype=torch.float32)
        level = levels[row]
        expected[row] += torchvision.ops.roi_align(theirs[level], region, size, 1 / STRIDES[level], aligned=True)[0]
    gradient = rng.normal(size=pooled.shape).astype(np.float32)
    pooled.backward(paddle.to_tensor(gradient))
    expected.backward(torch.tensor(gradient))
    np.testing.assert_allclose(pooled.numpy(), expected.detach().numpy(), atol=1e-4)
    for found, level in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found.grad.numpy(), level.grad.numpy(), atol=1e-4)


def test_each_region_is_pooled_once(monkeypatch):
    task, pooled = card_task("mask_rcnn"), []
    real = paddle.vision.ops.roi_align

    def roi_align(features, boxes, counts, size, *args, **kwargs):
        pooled.append(boxes.shape[0] * (size == 7))
        return real(features, boxes, counts, size, *args, **kwargs)

    monkeypatch.setattr(paddle.vision.ops, "roi_align", roi_align)
    card_step(task, 2)(random_batch(task, 2), 0, 1e-3)
    assert sum(pooled) == 2 * task.config.roi.per_image + len(STRIDES)


@pytest.mark.parametrize("name", ["mask_rcnn", "faster_rcnn"])
def test_waits_uploads_and_calls_do_not_grow_with_the_batch(name):
    task, costs = card_task(name, "train.amp=bf16"), set()
    for size in (1, 2, 6):
        step, batch = card_step(task, size), random_batch(task, size)
        step(batch, 0, 1e-3)
        counts = cost_of(step, batch).counts
        costs.add((counts.waits, counts.downloads, counts.uploads, counts.calls))
    assert len(costs) == 1


@pytest.mark.parametrize("amp", ["off", "bf16"])
@pytest.mark.parametrize(("name", "regions"), [("mask_rcnn", 16), ("mask_rcnn", 256), ("faster_rcnn", 512)])
def test_the_estimate_holds_where_the_pyramid_is_much_of_the_peak(name, regions, amp):
    """As in the full recipes. With few regions the peak is the sum of the pyramid's gradients, with many a head."""
    sizes = ["data.image_size=256", "data.max_size=256", "model.fpn_channels=96", f"roi.per_image={regions}"]
    task = card_task(name, f"train.amp={amp}", *sizes, "rpn.train_per_level=2000", "rpn.train_proposals=1000")
    precision = choose_precision(task.config.train, on_gpu=True)
    predicted = Estimator(task).training(1, Setup(task.config.optimizer, True, precision)).tensor_bytes
    assert -0.02 <= predicted / probe.measure_training(task, 1, 1, precision) - 1 <= 0.05


@pytest.mark.parametrize("amp", ["off", "bf16"])
def test_the_estimate_of_evaluation_holds_where_the_pyramid_is_its_peak(amp):
    sizes = ["data.image_size=384", "data.max_size=384", "model.fpn_channels=256"]
    task = card_task("faster_rcnn", f"eval.amp={amp}", *sizes)
    predicted = Estimator(task).evaluation(1, Setup(task.config.optimizer, True)).tensor_bytes
    assert -0.02 <= predicted / probe.measure(task, 1, 1, Precision()).evaluation_bytes - 1 <= 0.05
