"""Scoring a folder of predicted masks without a model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import jaccard_score

import zoo
from readers.errors import DataError
from tests.readers.segmentation.pairs import SIZE, blocks, read, save, write_set
from tests.support import make_task
from zoo.cli import main

DATA = Path("data")


def score(*settings, split="val"):
    return zoo.score("small/deeplabv3p", "found", DATA, ["data.workers=0", *settings], split=split, quiet=True)


def predict(mask, names=("3.png", "4.png")):
    for name in names:
        save(Path("found", name), mask)


@pytest.mark.parametrize("classes", ["a b c", None])
def test_the_scores_are_scikit_learns(classes):
    true = blocks()
    true[-1] = 255
    write_set(DATA, true, classes)
    found = np.where(np.random.default_rng(0).random(SIZE) < 0.3, 1, blocks()).astype(np.uint8)
    found[0] = 255
    predict(found, ("3.png", "pseudo/4_pred.png"))
    expected = jaccard_score(true[:-1].ravel(), found[:-1].ravel(), labels=[0, 1, 2], average=None)
    report = score()
    assert list(report["per_class"]["iou"].values()) == pytest.approx(expected)
    assert report["metrics"]["pixel_accuracy"] == pytest.approx((true == found)[:-1].mean())


def test_an_image_without_a_prediction_is_missed():
    write_set(DATA)
    predict(blocks(), ("3.png", "0.png"))
    report = score()
    assert report["metrics"]["miou"] == 0.5
    assert list(report["examples"].values()) == [["0.png"], ["images/val/4.png"]]


def test_values_that_could_be_either_are_refused_until_declared():
    write_set(DATA, blocks((1, 2, 3)))
    for values in ((1, 2, 3), (0, 1, 2)):
        predict(blocks(values))
        assert score("data.label_offset=1")["metrics"]["miou"] == 1
    predict(np.ones(SIZE, np.uint8))
    with pytest.raises(DataError, match="set data.results_values=classes"):
        score("data.label_offset=1")
    for values, name in (("classes", "b"), ("stored", "a")):
        by_class = score("data.label_offset=1", f"data.results_values={values}")["per_class"]["iou"]
        assert [own for own, value in by_class.items() if value] == [name]


def test_what_predict_writes_holds_class_numbers():
    write_set(DATA, blocks((1, 2, 3)))
    task = make_task("deeplabv3p", "model.num_classes=3")
    inputs = task.read_inputs([DATA / "images/val/3.png"])
    Path("found").mkdir()
    task.presenter.write_prediction(inputs, 0, np.ones(SIZE, np.uint8), Path("found/3"))
    task.presenter.draw(inputs, 0, np.ones(SIZE, np.uint8), Path("found/00000-3"))
    report = score("data.label_offset=1")
    assert [name for name, value in report["per_class"]["iou"].items() if value] == ["b"]
    assert len(report["warnings"]) == 1


def test_unsplit_data_is_cut_if_the_predictions_are():
    write_set(DATA, images="images/{n}.png", masks="masks/{n}.png")
    predict(blocks(), [Path(read(DATA).splits["val"].dataset.name(0)).name])
    assert (score()["samples"], score()["metrics"]["miou"]) == (1, 1)
    shutil.copytree(DATA / "masks", "found", dirs_exist_ok=True)
    assert (score()["samples"], score()["metrics"]["miou"]) == (5, 1)


def test_shifted_classes_are_questioned():
    write_set(DATA)
    predict(blocks((1, 2, 0)))
    assert "look shifted or renumbered" in score()["detected"][-1]


@pytest.mark.parametrize(
    ("mask", "names", "message"),
    [
        (blocks()[:6], ["3.png"], "3.png: is 18x6, but its image is 18x12"),
        (blocks((0, 1, 7)), ["3.png"], "3.png: holds 7, but the classes are 0 to 2"),
        (blocks(), ["x.png"], "match the name of none of the split's images"),
        (blocks(), ["3.png", "3.bmp"], "could each be the prediction for images/val/3.png"),
    ],
)
def test_bad_predictions_are_refused(mask, names, message):
    write_set(DATA)
    predict(mask, names)
    with pytest.raises(DataError, match=message):
        score()


def test_a_folder_of_masks_without_a_config_is_told_so(capsys):
    predict(blocks())
    assert main(["eval", "found"]) == 2
    assert "add -c CONFIG and --data PATH" in capsys.readouterr().err
