"""RetinaNet's loss, targets and settings against torchvision's operators. `test_makers.py` has the whole network."""

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from paddle import nn
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import box_iou, sigmoid_focal_loss

from readers.detection.anchors import anchor_numbers, grid_shapes
from readers.detection.sampling import Objects
from tests.cv.detection.batches import ALL_CROWD, AWKWARD, ORDINARY, batch_of, tiny_task
from tests.settings.probes import demo, fill, inputs_of, layers_of, losses, outline, shapes
from tests.support import make_step, make_task
from zoo.cv.detection.config import RETINANET_STRIDES
from zoo.cv.detection.focal import focal_loss
from zoo.errors import ConfigError
from zoo.kernels.switch import switched

SEEDS = st.integers(0, 2**32)


@settings(max_examples=25)
@given(SEEDS, st.sampled_from([1, 3, 9000]), st.integers(0, 4), st.sampled_from([0, 0.5, 2]), st.booleans())
def test_the_focal_loss_and_its_gradient_are_torchvisions(seed, num_classes, num_positives, gamma, is_fast):
    rng = np.random.default_rng(seed)
    values = rng.normal(-2, 4, (7, num_classes)).astype(np.float32)
    values[[0, 1, 5], 0] = rng.permutation([-200, 200, 25])
    is_counted = np.arange(7) < 6
    positives = np.arange(num_positives) * num_classes + rng.integers(num_classes, size=num_positives)
    ours = paddle.to_tensor(values, stop_gradient=False)
    with switched(is_fast):
        found = focal_loss(ours, is_counted, positives, 0.3, gamma)
    (3 * found).backward()
    theirs = torch.tensor(values.clip(-30, 30), dtype=torch.float64, requires_grad=True)  # beyond, it gives NaN
    targets = torch.zeros(values.size, dtype=torch.float64).index_fill(0, torch.tensor(positives), 1).view(7, -1)
    expected = sigmoid_focal_loss(theirs, targets, 0.3, gamma)[:6].sum()
    (3 * expected).backward()
    beyond = np.where(targets.numpy(), 0.3 * (-values - 30).clip(0), 0.7 * (values - 30).clip(0)).sum()
    assert found.item() == pytest.approx(expected.item() + beyond, rel=1e-4, abs=1e-4)
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=1e-4)


def all_anchors(anchors, height, width):
    levels = []
    for stride, own, (rows, columns) in zip(
        RETINANET_STRIDES, anchors.shapes, grid_shapes(height, width, RETINANET_STRIDES), strict=True
    ):
        centres = [(x * stride, y * stride) * 2 for y in range(rows) for x in range(columns)]
        levels.append((np.array(centres)[:, None] + own).reshape(-1, 4))
    return torch.tensor(np.concatenate(levels))


@given(SEEDS, st.integers(1, 5), st.sampled_from([(0.5, 0.4), (0.6, 0.2)]))
def test_anchors_are_assigned_as_torchvisions_matcher_does(seed, num_objects, ious):
    thresholds = [f"matching.positive_iou={ious[0]}", f"matching.negative_iou={ious[1]}"]
    anchors = make_task("retinanet", *thresholds, demo=True).config.anchors
    rng = np.random.default_rng(seed)
    boxes = np.sort(rng.uniform(0, [150, 70], (num_objects, 2, 2)), axis=1).reshape(-1, 4)
    objects = Objects(boxes, rng.integers(9, size=num_objects), boxes[:0], [], (70, 150))
    found = anchors.dense_targets(objects, 70, 150, rng)["assignment"]
    everywhere = all_anchors(anchors, 70, 150)
    table = box_iou(torch.tensor(boxes), everywhere).round(decimals=11)  # or rounding would break ties
    matches = Matcher(*ious, allow_low_quality_matches=True)(table).numpy()
    grids = [(*shape, 9) for shape in grid_shapes(70, 150, RETINANET_STRIDES)]
    is_positive = matches >= 0
    assert anchor_numbers(found.positives, grids).tolist() == np.flatnonzero(is_positive).tolist()
    assert (
        anchor_numbers(found.ignored, grids).tolist() == np.flatnonzero(matches == Matcher.BETWEEN_THRESHOLDS).tolist()
    )
    assert found.labels.tolist() == objects.labels[matches[is_positive]].tolist()
    offsets = BoxCoder((1, 1, 1, 1)).encode_single(torch.tensor(boxes[matches[is_positive]]), everywhere[is_positive])
    np.testing.assert_allclose(found.offsets, offsets, atol=1e-5)


def test_thresholds_in_the_wrong_order_are_refused():
    with pytest.raises(ConfigError, match=r"matching\.negative_iou must not be above"):
        make_task("retinanet", "matching.negative_iou=0.6")


def test_a_smaller_image_in_a_batch_learns_at_its_own_cells():
    task, model = demo("retinanet", "model.num_classes=3", "data.augment.flip=false")
    batch = batch_of(task, ORDINARY)
    padded = {**batch, "image": np.pad(batch["image"], [(0, 0), (0, 32), (0, 64), (0, 0)])}
    marks = []

    def mark(layer, inputs, output):
        """Each cell's offsets are its row and column."""
        rows, columns = (paddle.arange(side, dtype="float32") for side in output.shape[2:])
        marks.append(output.shape)
        return 0 * output + 100 * rows.unsqueeze(1) + columns

    model.box_head.register_forward_post_hook(mark)
    assert losses(task, model, padded)["box"] == pytest.approx(losses(task, model, batch)["box"], rel=1e-6)
    assert marks[0] != marks[5]


@pytest.mark.parametrize("images", [([], []), (ALL_CROWD,), (AWKWARD, [])])
def test_awkward_batches_train_with_a_finite_loss(images):
    task = tiny_task(config="retinanet")
    result = make_step(task)(batch_of(task, *images), 0, 1e-3)
    assert result.skipped is None
    assert result.losses["class"] > 0
    assert (result.losses["box"] > 0) == (images[0] is AWKWARD)


def test_anchors_in_a_crowd_are_no_background():
    task, model = demo("retinanet", "model.num_classes=3")
    fill(model.class_head.output, 0, 0)
    assert (
        losses(task, model, batch_of(task, ALL_CROWD))["class"] < losses(task, model, batch_of(task, []))["class"] / 4
    )


def test_the_losses_follow_their_settings():
    settings = ["loss.alpha=0.4", "loss.gamma=1.5", "loss.smooth_l1_beta=0.5"]
    task, model = demo("retinanet", "model.num_classes=3", *settings)
    fill(model.class_head.output, 0, -1)
    fill(model.box_head.output, 0, 0)
    batch = batch_of(task, ORDINARY)
    (own,) = batch["assignment"]
    targets = torch.zeros(3 * (len(all_anchors(task.config.anchors, 64, 96)) - len(own.ignored)))
    targets[: len(own.labels)] = 1
    offsets = torch.tensor(own.offsets)
    expected = {
        "class": sigmoid_focal_loss(torch.full_like(targets, -1), targets, 0.4, 1.5, "sum").item(),
        "box": torch.nn.functional.smooth_l1_loss(0 * offsets, offsets, reduction="sum", beta=0.5).item(),
    }
    assert losses(task, model, batch) == pytest.approx(expected, rel=1e-4)
    assert task.loss_weights(batch) == dict.fromkeys(expected, len(own.labels))


def test_the_layers_follow_their_settings():
    settings = "fpn_channels=24 head_convs=3 head_norm=group p6_from=c5 anchor_scales=2 num_classes=7 frozen_stages=3"
    backbone = "backbone=resnet18 backbone_width=0.5 norm=batch first_projection=true"
    model = outline("retinanet", *(f"model.{setting}" for setting in f"{settings} {backbone}".split()))
    assert shapes(model.class_head, nn.Conv2D) == [[24, 24, 3, 3]] * 3 + [[2 * 3 * 7, 24, 3, 3]]
    assert [layer._num_groups for layer in layers_of(model.box_head, nn.GroupNorm)] == [3] * 3
    assert model.p6.weight.shape == [24, 256, 3, 3]
    assert len(layers_of(model.backbone, nn.BatchNorm2D)) == 17 + 4  # with those of the shortcuts
    learning = {
        path.partition(".")[0] for path, weight in model.backbone.named_parameters() if not weight.stop_gradient
    }
    assert learning == {"layer3", "layer4"}


def test_the_heads_norm_can_be_turned_off():
    assert not layers_of(outline("retinanet", "model.head_norm=none").class_head, nn.GroupNorm)


def anchors_as_detections(*settings):
    unfiltered = ["detect.nms_iou=1", "detect.min_score=0", "detect.max_detections=999", "detect.per_level=999"]
    task, model = demo("retinanet", "model.num_classes=1", *unfiltered, *settings)
    fill(model.box_head.output, 0, 0)
    model.eval()
    return task.predict(model, inputs_of(task.synthetic_batch(1, training=False)))[0]


def test_the_anchors_sizes_scales_and_ratios():
    settings = ["model.anchor_sizes=[6,10,14,18,22]", "model.anchor_ratios=[4]", "model.anchor_scales=2"]
    boxes = anchors_as_detections(*settings).boxes
    unclipped = boxes[((boxes > 0) & (boxes < [96, 64, 96, 64])).all(axis=1)]
    sizes = sorted(size * scale for size in (6, 10, 14) for scale in (1, 2**0.5))  # the other levels have only an edge
    sides = np.unique((unclipped[:, 2:] - unclipped[:, :2]).round(2), axis=0)
    np.testing.assert_allclose(sides, [[size / 2, size * 2] for size in sizes], atol=0.01)


def test_each_level_offers_its_best():
    assert len(anchors_as_detections("detect.per_level=12").boxes) == 12 * 4 + 9  # the last level has one cell


def test_the_plain_layer_refuses_a_batch():
    with pytest.raises(ValueError, match="one image at a time, but got 2"):
        demo("retinanet")[1](paddle.zeros([2, 3, 32, 32]))
