"""A run from files to results, as a user would make it."""

import json
from pathlib import Path

import pytest
from PIL import Image

import zoo
from tests.readers.detection.files import document, write
from tests.scores import without_loss
from zoo.config import load_config, plain_yaml
from zoo.engine.schedule import Schedule


@pytest.fixture
def recipe():
    overrides = ["device=cpu", "data.workers=0", "log.visualdl=false", "train.max_steps=1", "detect.draw_score=0.1"]
    Path("recipe.yaml").write_text(
        plain_yaml.dump(load_config("mask_rcnn", overrides, demo=True).model_dump(mode="json"))
    )
    return "recipe.yaml"


def with_own_ids(ids):
    content = document()
    for image in content["images"]:
        image["id"] = f"photo {image['id']}"
    for record in content["annotations"]:
        record.update(image_id=f"photo {record['image_id']}", category_id=ids[record["category_id"] - 1])
    content["categories"] = [{"id": ids[0], "name": "cat"}, {"id": ids[1], "name": "dog"}]
    return content


def test_results_and_predictions_are_in_the_users_terms(recipe):
    write(with_own_ids((0, 17)), with_own_ids((8, 5)))
    run = zoo.train(recipe, "data", ["detect.max_detections=64"], quiet=True)
    report = run.evaluate(out="scored")
    results = json.loads(Path("scored/results.json").read_text())
    assert {record["category_id"] for record in results} == {5, 8}
    assert {record["image_id"] for record in results} == {"photo 1", "photo 2", "photo 3"}
    written = zoo.score(recipe, "scored/results.json", "data", quiet=True)
    assert written["metrics"] == pytest.approx(without_loss(report["metrics"]))
    assert report["metrics"] == run.metrics
    (prediction,) = run.predict("data/valid/1.png", out="drawn")
    own = [record for record in results if record["image_id"] == "photo 1"]
    assert [one["segmentation"] for one in prediction["detections"]] == [record["segmentation"] for record in own]
    assert {(one["label"], one["category_id"]) for one in prediction["detections"]} == {("cat", 0), ("dog", 17)}
    assert Image.open(prediction["pictures"][0]).size == (480, 320)


def test_a_box_only_run_starts_a_mask_model(recipe, capsys):
    content = document()
    for record in content["annotations"]:
        del record["segmentation"]
    write(content, content)
    boxes = zoo.train(recipe, "data", ["model.masks=false"], quiet=True)
    assert {name.partition("_")[0] for name in boxes.metrics} == {"box", "loss"}
    write()
    zoo.train(recipe, "data", {"model.pretrained": str(boxes.path)})
    said = capsys.readouterr()
    (fresh,) = (line for line in (said.out + said.err).splitlines() if "Randomly initialised" in line)
    assert fresh.endswith(": mask_head.")


def test_frozen_random_weights_are_pointed_out():
    write()
    assert "stay random" in zoo.check("mask_rcnn", "data", ["model.pretrained=null"], quiet=True)["detected"][-1]
    assert "stay random" not in zoo.check("mask_rcnn", "data", quiet=True)["detected"][-1]


def test_the_recipe_warms_up_in_steps_and_drops_in_epochs():
    schedule = Schedule(load_config("mask_rcnn"), steps_per_epoch=500)
    rates = [schedule(step) for step in (499, 999, 3999, 4000, 5500)]
    assert rates == pytest.approx([0.005005, 0.01, 0.01, 0.001, 0.0001])
