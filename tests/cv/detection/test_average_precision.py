"""COCO's scores against pycocotools where evaluators tend to differ, VOC's own, and results read in bulk."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import zoo
from readers.detection import boxes as geometry
from readers.detection import masks
from readers.detection.results import to_records
from readers.detection.truth import Detections, Truth
from tests.readers.detection.formats import photo, put, voc
from tests.support import make_task
from zoo.cv.detection.metric import CocoAP
from zoo.cv.detection.pictures import draw_detections
from zoo.cv.detection.voc_ap import voc_scores
from zoo.scores import check_chosen_score

SIZE = (150, 150)
CLASSES = ("bird", "cat", "dog")
STATS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def rles(boxes):
    return tuple(masks.to_rle(masks.outline(box), *SIZE)["counts"] for box in boxes)


def scenes(seed, counts, step=8):
    """Each image has so many objects and detections. On a coarse grid, IoUs and areas fall on the very thresholds."""
    rng = np.random.default_rng(seed)
    for number, (num_true, num_found) in enumerate(counts, 1):
        corners = rng.integers(0, 32 // step, (num_true + 1, 2)) * step
        boxes = np.hstack([corners, corners + rng.choice([16, 32, 64, 96, 112], (num_true + 1, 1))]).astype(float)
        labels = rng.integers(len(CLASSES), size=num_true + 1)
        near = rng.integers(num_true + 1, size=num_found)
        moved = (boxes[near] + rng.integers(-1, 2, (num_found, 4)) * rng.choice([0, 8], (num_found, 1))).clip(0)
        boxes = boxes[:-1]
        truth = Truth(number, SIZE, boxes, labels[:-1], rng.random(num_true) < 0.2, geometry.areas(boxes), rles(boxes))
        yield truth, Detections(SIZE, moved, labels[near], rng.random(num_found), rles(moved))


def official(images, kind, max_detections):
    coco = COCO()
    coco.dataset = {"images": [], "annotations": [], "categories": [{"id": label} for label in range(len(CLASSES))]}
    results = []
    for truth, found in images:
        coco.dataset["images"].append({"id": truth.image_id, "height": SIZE[0], "width": SIZE[1]})
        true = Detections(SIZE, truth.boxes, truth.labels, truth.areas, truth.masks)
        for record, is_crowd in zip(to_records(true, range(3)), truth.is_crowd, strict=True):
            ids = {"id": len(coco.dataset["annotations"]) + 1, "image_id": truth.image_id}
            coco.dataset["annotations"].append({**record, **ids, "area": record["score"], "iscrowd": int(is_crowd)})
        for record in to_records(found, range(3)):
            del record["segmentation" if kind == "box" else "bbox"]
            results.append({**record, "image_id": truth.image_id})
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(results), "bbox" if kind == "box" else "segm")
    evaluation.params.maxDets = [max_detections]
    evaluation.evaluate()
    evaluation.accumulate()
    curves = evaluation.eval["precision"][..., 0]
    parts = (curves[..., 0], curves[0, ..., 0], curves[5, ..., 0], *(curves[..., size] for size in (1, 2, 3)))
    return {f"{kind}_{name}": part[part >= 0].mean() for name, part in zip(STATS, parts, strict=True)}


@pytest.mark.parametrize(("seed", "max_detections"), [(0, 100), (0, 150), (1, 100), (2, 300)])
def test_cocos_scores_are_pycocotools_with_crowds_ties_and_empty_images(seed, max_detections):
    images = list(scenes(seed, [(8, 20), (0, 5), (6, 0), (0, 0), (10, 15), (25, 450), (5, 9)]))
    for _, found in images:
        found.scores[:] = found.scores.round(1)
    metric = CocoAP(CLASSES, with_masks=True, max_detections=max_detections)
    metric.add(images[::-1], range(3))
    expected = official(images, "box", max_detections) | official(images, "mask", max_detections)
    assert metric.scores() == pytest.approx(expected, abs=1e-12)


def test_a_model_that_finds_nothing_scores_zero():
    metric = CocoAP(CLASSES, with_masks=True, with_voc=True)
    assert metric.scores() == {}
    metric.add(list(scenes(0, [(8, 0)])), range(3))
    assert set(metric.scores().values()) == {0}


def write_voc_scenes():
    """Their results have the ids that other toolkits give: 5 for 000005.jpg."""
    results = []
    for truth, found in scenes(3, [(8, 20), (0, 5), (6, 0), (10, 15), (12, 30), (5, 9)], step=1):
        flags = (f"<difficult>{int(flag)}</difficult>" for flag in truth.is_crowd)
        names = (CLASSES[label] for label in truth.labels)
        photo(f"{truth.image_id:06d}.jpg", SIZE)
        put(f"{truth.image_id:06d}.xml", voc(zip(names, truth.boxes.astype(int), flags, strict=True), SIZE))
        results += [{**record, "image_id": truth.image_id} for record in to_records(found, (1, 2, 3))]
    Path("results.json").write_text(json.dumps([{**record, "segmentation": None} for record in results]))


def test_vocs_scores_are_those_of_detectron2s_evaluator():
    """The values are what its `voc_eval` gives for these files."""
    write_voc_scenes()
    settings = ["data.workers=0", "eval.score=voc07_map"]
    report = zoo.score("mask_rcnn", "results.json", "data", settings, split="test", quiet=True)
    expected = {"voc_map": [0.3684210526, 0.4, 0.2636363636], "voc07_map": [0.3884297521, 0.4545454545, 0.2636363636]}
    for name, values in expected.items():
        assert list(report["per_class"][name].values()) == pytest.approx(values, abs=1e-9)
        assert report["metrics"][name] == pytest.approx(np.mean(values))


def test_vocs_scores_are_given_when_one_is_chosen():
    for overrides, is_given in (([], False), (["eval.score=voc_map"], True)):
        task = make_task("mask_rcnn", "model.num_classes=3", *overrides)
        metric = task.metric()
        metric.add(list(scenes(0, [(8, 20)])), range(3))
        assert ("voc_map" in metric.scores()) == is_given
    check_chosen_score(task)


def test_voc_gives_a_detection_to_its_nearest_object_even_if_that_is_taken():
    boxes = np.array([[0.0, 0, 10, 10], [0, 2, 10, 12]])
    truth = Truth(1, SIZE, boxes, np.zeros(2, int), np.zeros(2, bool), np.ones(2), ())
    found = Detections(SIZE, boxes[[0, 0]], np.zeros(2, int), np.array([0.9, 0.8]), ())
    assert voc_scores([(truth, found)]) == {"voc_map": {0: 0.5}, "voc07_map": {0: pytest.approx(6 / 11)}}


@given(st.lists(st.lists(st.integers(0, 400), min_size=1, max_size=9), min_size=1, max_size=4), st.data())
def test_run_lengths_are_checked_in_bulk_as_they_are_one_by_one(runs, data):
    texts = [masks.compress(np.array([*own, 3600 - sum(own)]), 60, 60) for own in runs]
    assert masks.are_sound(texts, 60, 60)
    index = data.draw(st.integers(0, len(texts) - 1))
    at = data.draw(st.integers(0, len(texts[index]) - 1))
    texts[index] = texts[index][:at] + data.draw(st.text("01OPno~", max_size=2)).encode() + texts[index][at + 1 :]
    try:
        counts = masks.decompress(texts[index])
    except ValueError:
        counts = np.zeros(1)
    assert masks.are_sound(texts, 60, 60) == (counts.min() >= 0 and counts.sum() == 3600)


def test_objects_of_one_class_get_different_colours():
    boxes = np.array([[left, 100, left + 60, 200] for left in range(10, 400, 80)], float)
    shapes = tuple(masks.to_rle(masks.outline(box), 480, 480)["counts"] for box in boxes)
    found = Detections((480, 480), boxes, np.zeros(5, int), np.ones(5), shapes)
    picture = np.array(draw_detections(np.zeros((480, 480, 3), np.uint8), found, ["cat"], 0.5)).astype(int)
    for colors in (picture[150, 40:400:80], picture[200, 40:400:80]):  # the masks, and the boxes
        distances = np.abs(colors[:, None] - colors).sum(axis=2)
        assert distances[np.triu_indices(5, 1)].min() > 30
