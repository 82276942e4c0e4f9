"""The `model`, `rpn`, `roi`, `loss` and `detect` keys of detection, against torchvision's box operators.

The layers that move boxes are set to zero, so that proposals and detections are the anchors themselves.
"""

import json

import numpy as np
import paddle
import pytest
import torch
from paddle import nn
from torchvision.ops import box_iou, nms

from tests.settings.probes import demo, fill, inputs_of, inputs_seen, layers_of, losses, outline, shapes
from tests.support import write_image

SIDE = 64
STRIDES = (4, 8, 16, 32, 64)
BOX = (14, 10, 41, 36)
NUM_ANCHORS = sum((SIDE // stride) ** 2 for stride in STRIDES)
# One square anchor in each cell, and nothing that removes a box.
UNFILTERED = [
    *("model.num_classes=1", "model.anchor_sizes=[20,24,28,32,36]", "model.anchor_ratios=[1]"),
    *(f"data.image_size={SIDE}", f"data.max_size={SIDE}", "data.augment.scales=[1]", "data.augment.flip=false"),
    *("rpn.train_per_level=999", "rpn.train_proposals=999", "rpn.test_per_level=999", "rpn.test_proposals=999"),
    *("rpn.nms_iou=1", "detect.nms_iou=1", "detect.min_score=0", "detect.max_detections=999"),
    *("model.fpn_channels=8", "model.box_hidden=8", "model.mask_channels=2", "model.mask_convs=1"),
]


def anchors():
    boxes = []
    for stride, size in zip(STRIDES, (20, 24, 28, 32, 36), strict=True):
        centres = range(0, SIDE, stride)
        boxes += [(x - size / 2, y - size / 2, x + size / 2, y + size / 2) for y in centres for x in centres]
    return torch.tensor(boxes)


def fit_to_the_object(boxes):
    return box_iou(boxes, torch.tensor([BOX], dtype=torch.float32))[:, 0]


def detector(*settings):
    task, model = demo("mask_rcnn", *UNFILTERED, *settings)
    fill(model.rpn.offsets, 0, 0)
    fill(model.box_head.offsets, 0, 0)
    return task, model


def detections(*settings):
    task, model = detector("model.masks=false", *settings)
    model.eval()
    return task.predict(model, inputs_of(task.synthetic_batch(1, training=False)))[0]


@pytest.fixture(scope="module")
def batch_for(tmp_path_factory):
    """Gives a task's training batch of one image, which holds one object."""
    root = tmp_path_factory.mktemp("one_object")
    left, top, right, bottom = BOX
    polygon = [left, top, right, top, right, bottom, left, bottom]
    thing = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [left, top, right - left, bottom - top]}
    for seed, split in enumerate(("train", "val")):
        write_image(root / split / f"{split}.png", seed, size=(SIDE, SIDE))
        document = {
            "images": [{"id": 1, "file_name": f"{split}.png", "height": SIDE, "width": SIDE}],
            "annotations": [{**thing, "segmentation": [polygon]}],
            "categories": [{"id": 1, "name": "thing"}],
        }
        (root / f"{split}.json").write_text(json.dumps(document))

    def read(task):
        dataset = task.read(task.config, root, None).splits["train"].dataset
        return dataset.collate([dataset.load(0, np.random.default_rng(0))])

    return read


def test_the_widths_of_the_neck_and_the_heads():
    settings = ["fpn_channels=24", "box_hidden=40", "mask_channels=12", "mask_convs=2", "num_classes=7"]
    model = outline("mask_rcnn", *(f"model.{setting}" for setting in settings))
    assert {shape[0] for shape in shapes(model.fpn, nn.Conv2D)} == {24}
    assert shapes(model.box_head, nn.Linear) == [[24 * 7 * 7, 40], [40, 40], [40, 7 + 1], [40, 7 * 4]]
    assert shapes(model.mask_head, nn.Conv2D) == [[12, 24, 3, 3], [12, 12, 3, 3], [7, 12, 1, 1]]


def test_without_masks_there_is_no_mask_head_and_no_mask_loss(batch_for):
    task, model = detector("model.masks=false")
    assert not [name for name in model.state_dict() if name.startswith("mask_head.")]
    assert set(losses(task, model, batch_for(task))) == {"objectness", "rpn_box", "class", "box"}


def test_the_backbones_depth_width_and_norm():
    backbone = outline("mask_rcnn", "model.backbone=resnet34", "model.backbone_width=0.5", "model.norm=group").backbone
    convolutions = shapes(backbone, nn.Conv2D)
    assert len(convolutions) == len(layers_of(backbone, nn.GroupNorm)) == 33 + 3  # with those of the shortcuts
    assert sorted({shape[0] for shape in convolutions}) == [32, 64, 128, 256]


def test_frozen_stages_count_from_the_stem():
    backbone = outline("mask_rcnn", "model.frozen_stages=3").backbone
    learning = {path.partition(".")[0] for path, weight in backbone.named_parameters() if not weight.stop_gradient}
    assert learning == {"layer3", "layer4"}


def test_the_anchors_sizes_and_ratios():
    boxes = detections("model.anchor_sizes=[6,10,14,18,22]", "model.anchor_ratios=[4]").boxes
    unclipped = boxes[((boxes > 0) & (boxes < SIDE)).all(axis=1)]
    sides = np.unique((unclipped[:, 2:] - unclipped[:, :2]).round(2), axis=0)
    assert sides.tolist() == [[size / 2, size * 2] for size in (6, 10, 14, 18)]  # the last level has only a corner


@pytest.mark.parametrize(
    ("setting", "count"),
    [
        ("seed=0", NUM_ANCHORS),
        ("rpn.test_proposals=7", 7),
        ("rpn.test_per_level=3", 3 * 4 + 1),  # the last level has one cell
        ("detect.max_detections=7", 7),
    ],
)
def test_how_many_boxes_are_detected(setting, count):
    assert len(detections(setting).boxes) == count


def test_proposals_of_one_level_overlap_by_no_more_than_nms_allows():
    boxes = torch.tensor(detections("rpn.nms_iou=0.3").boxes)
    first_level = boxes[((boxes[:, 2:] - boxes[:, :2] - 20).abs() < 0.01).all(dim=1)]
    assert 0.1 < box_iou(first_level, first_level).fill_diagonal_(0).max() <= 0.3


@pytest.mark.parametrize("num_candidates", [20, NUM_ANCHORS])
def test_the_best_candidates_go_through_torchvisions_nms(num_candidates):
    everything = detections()
    boxes = torch.tensor(everything.boxes[:num_candidates], dtype=torch.float32)
    scores = torch.tensor(everything.scores[:num_candidates], dtype=torch.float32)
    expected = boxes[nms(boxes, scores, 0.31)][:20]
    found = detections("detect.nms_iou=0.31", f"detect.max_candidates={num_candidates}", "detect.max_detections=20")
    np.testing.assert_allclose(found.boxes, expected, atol=1e-3)


def test_scores_decide_what_is_detected_and_what_is_named():
    scores = detections().scores.astype(float)
    low = (scores[8] + scores[9]) / 2
    high = (scores[3] + scores[4]) / 2
    settings = [f"detect.min_score={low}", f"detect.draw_score={high}"]
    found = detections(*settings)
    task, _ = detector(*settings)
    assert len(found.scores) == 9
    assert task.headline(task.report(found)) == "1 x4"


def sampled_anchors(batch_for, *settings):
    """The numbers of positives and negatives. With all logits far to one side, each on the other costs that much."""
    task, model = detector("model.masks=false", "roi.per_image=1", *settings)
    counts = []
    for logit in (-100, 100):
        fill(model.rpn.logits, 0, logit)
        counts.append(round(losses(task, model, batch_for(task))["objectness"] / 100))
    return counts


def test_anchors_are_matched_by_their_iou(batch_for):
    fit = fit_to_the_object(anchors())
    counts = sampled_anchors(batch_for, "rpn.anchors_per_image=999", "rpn.positive_iou=0.45", "rpn.negative_iou=0.1")
    assert counts == [(fit >= 0.45).sum(), (fit < 0.1).sum()]


def test_anchors_are_sampled_in_their_shares(batch_for):
    settings = ["rpn.anchors_per_image=12", "rpn.positive_share=0.25", "rpn.positive_iou=0.45"]
    assert sampled_anchors(batch_for, *settings) == [3, 9]


def sampled_regions(batch_for, *settings):
    """The numbers of all regions, which the box head sees, and of the positive ones, which the mask head sees."""
    task, model = detector(*settings)
    with inputs_seen(model.box_head) as regions, inputs_seen(model.mask_head) as positives:
        losses(task, model, batch_for(task))
    return len(regions[0]), len(positives[0])


@pytest.mark.parametrize(("setting", "count"), [("rpn.train_proposals=7", 7), ("rpn.train_per_level=3", 3 * 4 + 1)])
def test_the_regions_are_the_proposals_and_the_true_box(batch_for, setting, count):
    assert sampled_regions(batch_for, setting, "roi.per_image=999")[0] == count + 1


def test_regions_are_matched_by_their_iou(batch_for):
    num_fitting = (fit_to_the_object(anchors().clip(0, SIDE)) >= 0.35).sum()
    assert sampled_regions(batch_for, "roi.per_image=999", "roi.positive_iou=0.35")[1] == num_fitting + 1


def test_regions_are_sampled_in_their_shares(batch_for):
    assert sampled_regions(batch_for, "roi.per_image=12", "roi.positive_share=0.75", "roi.positive_iou=0.35") == (12, 9)


def test_box_errors_are_pytorchs_smooth_l1(batch_for):
    """The one region is the true box, so the errors are the offsets that the head is made to give."""
    task, model = detector("loss.smooth_l1_beta=0.5", "roi.per_image=1", "roi.positive_iou=0.99")
    offsets = [0.1, -0.3, 0.7, -2.0]
    model.box_head.offsets.bias.set_value(paddle.to_tensor(offsets))
    expected = torch.nn.functional.smooth_l1_loss(torch.tensor(offsets), torch.zeros(4), beta=0.5, reduction="sum")
    assert losses(task, model, batch_for(task))["box"] == pytest.approx(expected.item(), rel=1e-5)
