"""What Cascade R-CNN adds to Faster R-CNN. `test_makers.py` compares the whole with PaddleDetection's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import zoo
from readers.detection import boxes as geometry
from readers.detection.sampling import Objects, label_regions
from tests.cv.detection.batches import ALL_CROWD, AWKWARD, ORDINARY, batch_of, tiny_task
from tests.settings.probes import demo, fill, inputs_seen, losses
from tests.support import make_step, weights_of


@given(st.integers(0, 2**32), st.integers(0, 4), st.floats(0.1, 0.9))
def test_a_later_stage_keeps_every_region_with_the_positives_first(seed, num_objects, iou):
    rng = np.random.default_rng(seed)
    boxes, regions = (np.sort(rng.uniform(0, 50, (n, 2, 2)), axis=1).reshape(-1, 4) for n in (num_objects, 30))
    ordered, matches = label_regions(regions, Objects(boxes, np.zeros(num_objects, int), boxes[:0], [], (50, 50)), iou)
    assert sorted(ordered.tolist()) == sorted(regions.tolist())
    best = geometry.iou(ordered[:, None], boxes).max(axis=1, initial=0)
    assert (best >= iou).tolist() == [row < len(matches) for row in range(30)]
    assert geometry.iou(ordered[: len(matches)], boxes[matches]).tolist() == best[: len(matches)].tolist()


@pytest.mark.parametrize("images", [([], []), (ALL_CROWD,), (ALL_CROWD, AWKWARD, [])])
def test_awkward_batches_train_with_a_finite_loss(images):
    task = tiny_task(config="cascade_mask_rcnn")
    result = make_step(task)(batch_of(task, *images), 0, 1e-3)
    assert result.skipped is None
    assert (result.losses["mask"] > 0) == (AWKWARD in images)
    assert (result.losses["class_3"] > 0) == (images != (ALL_CROWD,))


def test_boxes_that_leave_the_image_are_dropped_and_training_goes_on():
    task = tiny_task(config="cascade_rcnn")
    step = make_step(task)
    fill(step.model.box_head[0].offsets, 0, 1e4)
    result = step(batch_of(task, ORDINARY, ORDINARY), 0, 1e-3)
    assert result.skipped is None
    assert result.losses["class_1"] > 0 == result.losses["class_2"] == result.losses["box_3"]


def test_each_later_iou_adds_a_stage_that_labels_by_it():
    """No stage moves a box, and the last logit is the background's, so each positive costs 50."""
    task, model = demo("cascade_rcnn", "model.num_classes=3", "model.later_ious=[0.1,0.99,0.5]", "roi.per_image=999")
    for head in model.box_head:
        fill(head.offsets, 0, 0)
        fill(head.logits, 0, 0)
        head.logits.bias.set_value(np.float32([0, 0, 0, 50]))
    batch = batch_of(task, ORDINARY)
    with inputs_seen(model.box_head[3]) as seen:
        terms = losses(task, model, batch)
    positives = [round(terms[f"class_{stage}"] * len(seen[0]) / 50) for stage in (1, 2, 3, 4)]
    assert positives[1] > positives[0] == positives[3] >= positives[2] == len(ORDINARY)
    assert task.loss_weights(batch)["box_4"] == 4


def test_a_run_with_masks_starts_one_without_and_with_other_classes():
    task, source = demo("cascade_mask_rcnn", "model.num_classes=3")
    save_file(weights_of(source), "cascade.safetensors")
    settings = task.config.model.model_dump(exclude={"pretrained", "masks", "num_classes"})
    model = zoo.create_model("cascade_rcnn", "cascade.safetensors", 5, overrides={"model": settings}, quiet=True)
    assert model.mask_head is None and model.box_head[2].logits.bias.shape == [6]
    assert np.array_equal(model.box_head[2].offsets.weight, source.box_head[2].offsets.weight)
