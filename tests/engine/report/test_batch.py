"""What each task shows of a training sample, against what the sample was made from."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from readers.detection.dataset import training_sample as detection_sample
from readers.detection.truth import Truth
from readers.order import Stream, generator
from readers.temporal import anchors
from readers.temporal.segments import Segments
from tests.engine.report.pages import Page
from tests.support import ROOT, make_task
from zoo.config import load_config
from zoo.drawing.colors import class_color
from zoo.families import task_type
from zoo.presenter import Presenter
from zoo.reporting.batch import show_batch
from zoo.reporting.charts import curves

STORED = ROOT / "tests" / "formats" / "1"


def pixels_of(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.photo)))).astype(int)


def first_batch(name, tmp_path, data=None):
    config = load_config(STORED / name, ["data.cache=false"])
    kind = task_type(config.task)
    if data is None:
        kind.write_sample(tmp_path)
    found = kind.read(config, data or tmp_path, None)
    dataset = found.splits["train"].dataset
    task = kind(config, found.description)
    indices = task.order(dataset, training=True).indices(0, 0).tolist()
    batch = dataset.collate([dataset.load(index, generator(Stream.SAMPLE, 0, 0, index)) for index in indices])
    shown = show_batch(task.presenter, 1, batch, np.arange(len(indices)), list(map(dataset.name, indices)))
    return shown, found, indices


def test_a_mask_tints_its_own_pixels_and_leaves_the_ignored():
    task = make_task("deeplabv3p", "model.num_classes=3")
    mask = np.full((40, 80), -1, np.int16)
    mask[:, :32] = 2
    exhibit = task.presenter.exhibit_sample({"image": np.zeros((40, 80, 3), np.uint8), "mask": mask})
    plain, tinted = map(pixels_of, exhibit.pictures.values())
    assert exhibit.legend == {task.description.classes[2]: task.description.colors[2]}
    np.testing.assert_allclose(tinted[20, 5], 0.5 * np.array(task.description.colors[2]), atol=10)
    assert plain.max() == tinted[:, 56:].max() == 0
    assert exhibit.notes["Ignored"].startswith("60.0%")


@pytest.mark.parametrize("seed", range(4))
def test_boxes_and_masks_follow_a_flipped_and_padded_image(seed):
    task = make_task("mask_rcnn", demo=True)
    image = np.zeros((50, 120, 3), np.uint8)
    image[10:40, 10:50] = 200
    outline = (np.array([10.0, 10, 50, 10, 50, 40, 10, 40]),)
    truth = Truth(
        1, (50, 120), np.array([[10.0, 10, 50, 40]]), np.array([1]), np.array([False]), np.ones(1), (outline,)
    )
    sample = detection_sample(image, truth, None, task.config.data, np.random.default_rng(seed))
    (picture,) = task.presenter.exhibit_sample(sample).pictures.values()
    pixels = pixels_of(picture)
    is_object = (np.ptp(pixels, axis=2) > 40) & (pixels.min(axis=2) > 110)  # bright, and tinted
    rows, columns = np.nonzero(is_object)
    (box,) = picture.shapes
    found = [(columns.min(), rows.min()), (columns.max(), rows.max())]
    np.testing.assert_allclose(found, box.points[0:3:2], atol=4)
    assert [label.text for label in picture.labels] == [task.description.classes[1]]


def test_the_actions_come_back_from_the_anchors_and_other_targets_are_put_in_words():
    presenter = make_task("ctcn").presenter
    actions = Segments.of([[8, 30.5], [40, 44], [70, 128]], [3, 0, 3])
    features = np.zeros((128, 5), np.float32)
    exhibit = presenter.exhibit_sample({"features": features, **anchors.anchor_targets(actions, 128)})
    (picture,) = exhibit.pictures.values()
    spans = np.array([[shape.points[0][0], shape.points[1][0]] for shape in picture.shapes])
    np.testing.assert_allclose(spans * 128 / picture.width, actions.spans, atol=0.01)
    assert [shape.color for shape in picture.shapes] == list(map(class_color, actions.labels))
    assert presenter.exhibit_sample({"features": features, "labels": np.arange(2)}).notes["labels"] == "0, 1"


def test_a_window_is_drawn_in_the_proportions_of_its_table(tmp_path):
    shown, data, indices = first_batch("series", tmp_path)
    (picture,) = shown.samples[0].exhibit.pictures.values()
    _, past, future = picture.shapes[:3]
    heights = [y for _, y in past.points + future.points[1:]]
    dataset, source = data.splits["train"].dataset, data.description.sources[0]
    values = np.append(dataset.past[indices[0]][:, source], dataset.future[indices[0]][:, 0])
    assert np.corrcoef(heights, values)[0, 1] < -0.9999


def test_sentences_are_the_lines_of_their_files(tmp_path):
    shown, _, _ = first_batch("translation", tmp_path)
    texts = [path.read_text(encoding="utf-8").splitlines() for path in sorted(tmp_path.glob("train.*"))]
    pairs = set(map(frozenset, zip(*texts, strict=True)))
    assert shown.samples
    assert {frozenset([one.exhibit.notes["Source"], one.exhibit.notes["Target"]]) for one in shown.samples} <= pairs


def test_a_text_is_shown_beside_itself_one_token_later(tmp_path):
    shown, _, _ = first_batch("language", tmp_path, STORED / "text")
    reads, predicts = (text.split() for text in shown.samples[0].exhibit.notes.values())
    assert reads[1:] == predicts[:-1] != []
    assert set(reads) <= {"¶", *(STORED / "text/train.txt").read_text(encoding="utf-8").split()}


def test_a_sample_of_ones_own_is_shown_and_stays_as_it_was():
    class Careless(Presenter):
        def exhibit_sample(self, sample):
            exhibit = super().exhibit_sample(sample)
            sample["photo"][:] = 0
            return exhibit

    batch = {
        "photo": np.full((2, 3, 900, 1), 200, np.uint8),
        "wave": np.linspace(-1, 1, 200).reshape(2, 100),
        "none": np.zeros((2, 0)),
        "label": np.array([4, 5]),
        "text": np.array(["<u>", "b"], object),
    }
    shown = show_batch(Careless(None, None), 1, batch, np.array([1, 3]), "abcd")
    assert [one.name for one in shown.samples] == ["b", "d"]
    exhibit = shown.samples[0].exhibit
    assert exhibit.notes == {
        "wave": "float64 [100], from -1 to -0.005025",
        "none": "float64 [0]",
        "label": "4",
        "text": "<u>",
    }
    assert batch["photo"].min() == pixels_of(exhibit.pictures["photo"]).min() == 200
    shutil.copytree(STORED / "series", "run")
    shown.save(Path("run"))
    page = Page(zoo.report("run"))
    assert page.is_inert()
    assert "2 of the 4 samples of step 1" in page.text("a-training-batch")
    Path("run/batch.json").write_text("{")
    with pytest.raises(zoo.InputError, match=r"batch\.json is damaged"):
        zoo.report("run")


def test_the_validation_loss_is_charted_with_the_training_loss():
    scores = dict.fromkeys(("top1", "top5", "precision", "recall", "f1", "auc"), 0.5)
    history = [{"step": 1, "loss": 3.0, "lr": 0.1}, {"step": 1, "split": "val", **scores, "val_loss": 2.0}]
    loss, chosen, others = curves(history, ["f1", "top1"]).split("<figure")[1:4]
    assert all(text in loss for text in ("training", "step 1: 3<", "validation", "step 1: 2<"))
    assert "Validation f1" in chosen
    assert [name for name in [*scores, "loss"] if f"</i>{name}<" not in others] == ["f1", "loss"]
