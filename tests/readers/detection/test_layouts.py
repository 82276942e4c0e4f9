"""Finding the data, LabelMe's files, and what the workers are sent."""

import base64
import gc
import io
import json
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from readers.detection import DetectionDataConfig, Needs, read_split
from readers.errors import DataError
from readers.loader import Loader
from readers.order import Sequential
from tests.readers.detection.files import bitmap, document, found, read, truths, write, write_split
from tests.support import write_image


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}2017.json", "images/{}2017"),
        ("{}/_annotations.coco.json", "{}"),
        ("Annotations/instances_{}.json", "Images/{}"),
        ("{}.json", "{}/images"),
        ("{}/annotations/instances_default.json", "{}/images"),
        ("{}/labels.json", "{}/data"),
    ],
)
def test_each_split_gets_its_own_images(annotations, images):
    for split, count in (("train", 3), ("val", 2)):
        path = Path("data", annotations.format(split))
        write_split(path, Path("data", images.format(split)), document(count), 3)
        path.with_name(f"captions_{split}.json").write_text("{}")
        path.with_name(f"results_{split}.json").write_text("[]")
    for split, part in read().splits.items():
        assert len(part.dataset) == {"train": 3, "val": 2}[split]
        assert part.dataset.name(0) == str(Path("data", images.format(split), "1.png").absolute())


@pytest.mark.parametrize("path", ["data", "data/annotations/instances_default.json"])
def test_a_single_split_is_cut_the_same_way_again(path):
    write_split("data/annotations/instances_default.json", "data/images/default", document(10), 10)
    data = read(path)
    assert [len(part.dataset) for part in data.splits.values()] == [8, 2]
    again = read_split(Path(path), "val", data.description, DetectionDataConfig(), Needs())
    assert again.splits["val"].fingerprint == data.splits["val"].fingerprint
    write_image("data/images/default/1.png", 99, size=(40, 60))
    assert (
        len(read_split(Path(path), "val", data.description, DetectionDataConfig(), Needs()).splits["val"].dataset) == 10
    )


def test_two_candidates_need_a_setting():
    for year, count in ((2014, 3), (2017, 5)):
        write_split(f"data/annotations/instances_train{year}.json", f"data/train{year}", document(count), count)
    with pytest.raises(
        DataError, match="train2014.json, .*train2017.json could each be the annotation file.*data.train_annotations"
    ):
        read()
    write_split("data/annotations/instances_val2017.json", "data/val2017", document())
    assert len(read(train_annotations="annotations/instances_train2017.json").splits["train"].dataset) == 5


def write_labelme(name, shapes, **more):
    write_image(f"data/{name}.png", size=(40, 60))
    content = {"shapes": shapes, "imagePath": f"{Path(name).name}.png", "imageHeight": 40, "imageWidth": 60, **more}
    Path(f"data/{name}.json").write_text(json.dumps(content))


def shape(label, kind, points, **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def test_every_kind_of_labelme_shape():
    stream = io.BytesIO()
    Image.fromarray(np.tri(4, dtype=np.uint8)).save(stream, "PNG")
    shapes = [
        shape("cat", "polygon", [[0, 0], [10, 0], [10, 5], [0, 5]], group_id=0),
        shape("cat", "rectangle", [[30, 10], [20, 5]], group_id=0),
        shape("ball", "circle", [[40, 20], [46, 28]]),
        shape("cat", "mask", [[5, 30], [8, 33]], mask=base64.b64encode(stream.getvalue()).decode()),
        shape("__ignore__", "rectangle", [[50, 0], [60, 4]]),
        shape("cat", "line", [[0, 0], [9, 9]]),
        shape("cat", "polygon", [[0, 0], [9, 9]]),
    ]
    write_labelme("train/a", shapes, imagePath="..\\old\\b.png")
    write_labelme("val/b", shapes[:1])
    write_image("data/train/unlabelled.png")
    data = read()
    (truth,) = truths(data)
    assert data.description.classes == ("ball", "cat")
    assert (truth.labels.tolist(), truth.is_crowd.tolist()) == ([1, 0, 1, -1], [False, False, False, True])
    np.testing.assert_allclose(truth.boxes, [[0, 0, 30, 10], [30, 10, 50, 30], [5, 30, 9, 34], [50, 0, 60, 4]])
    assert [bitmap(mask).sum() for mask in truth.masks] == pytest.approx([100, 314, 10, 40], rel=0.02)
    assert [list(counts.values()) for counts in found(data)] == [[1, 1, 1], [1]]
    assert (truths(data, "val")[0].labels.tolist(), found(data, "val")) == ([1], ({}, {}))
    Path("data/labels.txt").write_text("__ignore__\n_background_\ncat\n")
    with pytest.raises(DataError, match="labels.txt: lacks 'ball'"):
        read()


def test_a_labelme_class_list_is_found_in_any_letter_case():
    write_labelme("a", [shape("cat", "polygon", [[0, 0], [10, 0], [10, 5]])])
    Path("data/Labels.txt").write_text("dog\ncat\n")
    assert read().description.classes == ("dog", "cat")


def test_labelme_rectangles_alone_are_boxes():
    write_labelme("day 1/a", [shape("cat", "rectangle", [[30, 10], [20, 5]])])
    with pytest.raises(DataError, match="boxes but no masks"):
        read()
    assert truths(read(needs=Needs(masks=False)))[0].boxes.tolist() == [[20, 5, 30, 10]]


def test_workers_read_large_annotations_from_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    content = document()
    content["annotations"][0]["segmentation"][0] += [4, 18] * 70_000
    write(content)
    dataset = read().splits["train"].dataset
    assert len(pickle.dumps(dataset)) < 5000
    with Loader({"train": dataset}, DetectionDataConfig(workers=1)) as loader:
        (batch,) = loader.batches("train", Sequential(3, 3))
    assert [len(objects.runs[0]) for objects in batch["objects"]] == [10, 10, 10]
    copy = pickle.loads(pickle.dumps(dataset))
    assert copy.truths[2].image_id == 3
    del dataset, loader
    gc.collect()
    with pytest.raises(DataError, match="copy of the annotations was deleted"):
        copy.truths[2]
    assert not list(tmp_path.glob("*.annotations"))


@pytest.mark.parametrize(
    ("name", "images", "objects", "classes"),
    [("coco_val2017", 50, 377, 80), ("cvat_coco", 6, 29, 23), ("roboflow_coco", 4, 102, 11), ("labelme", 3, 12, 20)],
)
def test_real_exports_load_whole(name, images, objects, classes, shared_data):
    data = read(shared_data(f"formats_vision/{name}"), strict=True)
    parts = data.splits.values()
    assert sum(len(part.dataset) for part in parts) == images
    assert sum(part.details["objects"] for part in parts) == objects
    assert len(data.description.classes) == classes
