"""Average precision against pycocotools on the files themselves, result files, and pasted masks."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import zoo
from readers.detection import DetectionDataConfig, masks
from readers.detection.dataset import training_sample
from readers.detection.truth import Detections, Truth
from readers.errors import DataError
from tests.readers.detection.files import bitmap, document, write
from zoo.cv.detection import pasting
from zoo.cv.detection.metric import CocoAP
from zoo.cv.detection.pictures import draw_detections

STATS = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")


def score(results, data, *overrides):
    Path("results.json").write_text(json.dumps(results))
    return zoo.score("mask_rcnn", "results.json", data, ["data.workers=0", *overrides], quiet=True)


def fed_back(content):
    return [{**record, "score": 1.0} for record in content["annotations"] if not record.get("iscrowd")]


@pytest.mark.parametrize("first_id", [0, 1])
def test_the_truth_scores_one(first_id):
    content = document()
    for number, record in enumerate(content["annotations"], first_id):
        record["id"] = number
    content["categories"].append({"id": 0, "name": "unused"})
    write(content, content)
    report = score(fed_back(content), "data")
    assert report["metrics"] == pytest.approx({f"{kind}_{name}": 1 for kind in ("box", "mask") for name in STATS[:4]})
    assert report["per_class"]["mask_ap"] == pytest.approx({"unused": None, "cat": 1, "dog": 1})


def test_real_truth_with_ids_from_zero_scores_one(shared_data):
    path = shared_data("formats_vision/roboflow_coco/valid/_annotations.coco.json")
    content = json.loads(path.read_text())
    assert content["annotations"][0]["id"] == 0
    assert list(score(fed_back(content), path)["metrics"].values()) == pytest.approx([1] * 12)


@pytest.mark.parametrize(("kind", "their_kind"), [("box", "bbox"), ("mask", "segm")])
def test_scores_are_those_of_pycocotools_on_real_coco(kind, their_kind, shared_data):
    path, rng = shared_data("formats_vision/coco_val2017/annotations/instances_val2017.json"), np.random.default_rng(0)
    coco, results = COCO(path), []
    for record in coco.dataset["annotations"]:  # crowds too, in which a detection is no mistake
        shift = rng.normal(0, 0.06, 2) * record["bbox"][2:]
        moved = dict(record)
        if not record["iscrowd"]:
            moved["segmentation"] = [(np.reshape(p, (-1, 2)) + shift).ravel().tolist() for p in record["segmentation"]]
        mask = coco.annToRLE(moved)
        shapes = {
            "box": {"bbox": (record["bbox"] + np.append(shift, [0, 0])).tolist()},
            "mask": {"segmentation": {"size": mask["size"], "counts": mask["counts"].decode()}},
        }
        category = record["category_id"] if rng.random() < 0.9 else 1
        ids = {"image_id": record["image_id"], "category_id": category}
        results.append({**ids, "score": round(rng.random(), 1), **shapes[kind]})
    ours = score(results, path)["metrics"]
    official = COCOeval(coco, coco.loadRes("results.json"), their_kind)
    official.params.catIds = sorted({record["category_id"] for record in coco.dataset["annotations"]})
    official.evaluate(), official.accumulate(), official.summarize()
    assert [ours[f"{kind}_{name}"] for name in STATS] == pytest.approx(official.stats[:6], abs=1e-12)
    assert 0.2 < ours[f"{kind}_ap"] < 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 9}, "image ids 9, which are not in the split val"),
        ({"category_id": 0}, r"results\[0\] has the category_id 0, not one of 1, 2"),
        ({"score": None}, r"results\[0\] has the score null"),
        ({"bbox": [1, 2, 3]}, r"results\[0\] has the bbox"),
        ({"segmentation": {"size": [4, 4], "counts": [8, 8]}}, "another size"),
    ],
)
def test_bad_results_are_refused(change, message):
    write()
    results = fed_back(document())
    results[0].update(change)
    with pytest.raises(DataError, match=message):
        score(results, "data")


def test_a_region_to_ignore_excuses_any_class():
    boxes = np.array([[0.0, 0, 10, 10], [20, 20, 40, 40]])
    found = Detections((40, 60), boxes[::-1], np.array([0, 0]), np.array([0.9, 0.8]), ())
    for label, expected in ((-1, 1.0), (1, 0.5)):
        metric = CocoAP(["cat", "dog"], with_masks=False)
        metric.add(
            [(Truth(1, (40, 60), boxes, np.array([0, label]), np.array([False, True]), np.ones(2), ()), found)], (1, 2)
        )
        assert metric.scores()["box_ap"] == pytest.approx(expected)


@pytest.mark.parametrize("box", [(3.3, 5.7, 41.2, 30.1), (0, 0, 60, 40), (58.2, 1, 60, 3.5)])
def test_pasting_is_bilinear_sampling(box, monkeypatch):
    monkeypatch.setattr(pasting, "_PIXELS_AT_ONCE", 200)
    probabilities = np.random.default_rng(0).uniform(0.2, 0.9, (28, 28)).astype(np.float32)
    x, y = ((torch.arange(n) + 0.5 - box[i]) / (box[i + 2] - box[i]) * 2 - 1 for i, n in enumerate((60, 40)))
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2)[None]
    expected = torch.nn.functional.grid_sample(torch.tensor(probabilities)[None, None], grid, align_corners=False)
    pasted = bitmap(pasting.paste(probabilities, np.array(box), 40, 60))
    np.testing.assert_array_equal(pasted, expected[0, 0].numpy() >= 0.5)
    assert pasted.any()


def test_500_objects_on_a_large_photo_need_no_bitmaps():
    """As bitmaps they would take 6 GB."""
    rng, size = np.random.default_rng(0), (3000, 4000)
    corners = rng.integers(2800, size=(500, 2)).astype(float)
    boxes, labels = np.concatenate([corners, corners + 150], axis=1), np.arange(500) % 50
    truth = Truth(1, size, boxes, labels, np.zeros(500, bool), np.ones(500), tuple(map(masks.outline, boxes)))
    photo, config = np.zeros((*size, 3), np.uint8), DetectionDataConfig()
    outputs = {"boxes": boxes, "labels": labels, "scores": np.ones(500), "masks": np.ones((500, 28, 28), np.float32)}
    metric = CocoAP([str(label) for label in range(50)], with_masks=True)
    tracemalloc.start()
    objects = training_sample(photo, truth, None, config, rng)["objects"]
    targets = objects.mask_targets(objects.boxes[:128], np.arange(128), 28)
    found = pasting.to_detections(outputs, np.array(size), np.array(size), 0.05)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    metric.add([(truth, found)], range(50))
    assert metric.scores()["mask_ap"] == pytest.approx(1)
    assert targets.mean() > 0.98
    assert peak < 60 << 20


def test_a_mask_is_drawn_where_it_is():
    mask = masks.to_rle(masks.outline(np.array([1000, 1000, 2000, 2000])), 2560, 2560)["counts"]
    found = Detections((2560, 2560), np.array([[400.0, 400, 2400, 2400]]), np.array([0]), np.array([0.9]), (mask,))
    picture = np.array(draw_detections(np.zeros((2560, 2560, 3), np.uint8), found, ["猫\nx"], 0.5)).any(axis=2)
    assert picture[500:1000, 500:1000].all()
    assert picture[210:1190, 210:1190].sum() == 500 * 500
