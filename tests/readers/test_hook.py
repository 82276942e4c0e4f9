"""`data.hook`: what it is given, what becomes of its result, and when it is imported."""

import pickle
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

import zoo
from readers.detection.hook import hooked
from readers.detection.truth import Truth
from readers.hook import Hook
from readers.loader import Loader, requests
from readers.order import Sequential
from readers.temporal import anchors
from readers.temporal.segments import Segments
from readers.translation.tokenizers import END, PAD
from tests import hooks
from tests.support import ROOT, TOY
from zoo.config import load_config
from zoo.data import training_data
from zoo.families import task_type
from zoo.runtime.console import Console

GIVEN = {
    "vgg16": ["image", "label"],
    "small/deeplabv3p": ["image", "mask"],
    "mask_rcnn": ["image", "boxes", "labels", "crowds", "masks"],
    "ctcn": ["features", "spans", "labels"],
    "small/transformer": ["source", "target"],
    "lstm_ptb": ["tokens", "targets", "mask"],
    "lstm_series": ["inputs", "targets"],
}
CHANGED = "data.hook=tests.hooks:changed"


@contextmanager
def training_set(name, *overrides):
    config = load_config(name, ["data.workers=0", *overrides], demo=True)
    with training_data(config, Console(quiet=True)) as data:
        dataset = data.splits["train"].dataset
        assert len(task_type(config.task)(config, data.description).order(dataset, training=True))
        yield dataset


def first_sample(name, *overrides):
    with training_set(name, *overrides) as dataset:
        return pickle.loads(pickle.dumps(dataset)).load(1, np.random.default_rng(3))


@pytest.mark.parametrize("name", GIVEN)
def test_a_hook_that_changes_nothing_leaves_the_sample_as_it_was(name, photos, monkeypatch):
    monkeypatch.setattr(hooks, "seen", [])
    data = [f"data.path={photos}"] if name == "vgg16" else []  # quicker than the built-in data
    sample = first_sample(name, *data, "data.hook=tests.hooks:record")
    plain = first_sample(name, *data)
    assert [list(one) for one in hooks.seen] == [GIVEN[name]] * 2  # the trial, and this sample
    if "objects" in plain:
        np.testing.assert_equal(vars(sample.pop("objects")), vars(plain.pop("objects")))
    np.testing.assert_equal(sample, plain)


def test_a_detectors_targets_follow_the_objects_that_the_hook_returns(monkeypatch):
    def one_square(sample):
        masks = np.zeros((1, 64, 64), bool)
        masks[0, 8:40, 16:48] = True
        image = np.zeros((64, 64, 3), np.uint8)
        return {"image": image, "boxes": [[16, 8, 48, 40]], "labels": [2], "crowds": np.zeros((0, 4)), "masks": masks}

    monkeypatch.setattr(hooks, "change", one_square)
    sample = first_sample("mask_rcnn", CHANGED, "data.augment.flip=false", "data.augment.scales=[1]")
    objects = sample["objects"]
    assert (objects.boxes.tolist(), objects.labels.tolist()) == ([[16, 8, 48, 40]], [2])
    assert objects.runs[0].tolist() == [[column, 8, 40] for column in range(16, 48)]
    monkeypatch.setattr(
        hooks, "change", lambda sample: sample | {k: sample[k][:0] for k in ("boxes", "labels", "masks")}
    )
    assert (sample["anchor_labels"] == 1).any()
    assert not (first_sample("mask_rcnn", CHANGED)["anchor_labels"] == 1).any()


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=7)), st.integers(0, 3))
def test_masks_reach_the_hook_and_come_back_as_pycocotools_has_them(bitmap, turns):
    def encoded(mask):
        return coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"]

    def turn(sample):
        return sample | {"image": np.rot90(sample["image"], turns), "masks": np.rot90(sample["masks"], turns, (1, 2))}

    boxes = np.array([[0.0, 0, 1, 1], [0, 0, 2, 2]])
    masks = (encoded(~bitmap), encoded(bitmap))
    truth = Truth(1, bitmap.shape, boxes, np.array([0, 1]), np.array([True, False]), np.ones(2), masks)
    image = np.zeros((*bitmap.shape, 3), np.uint8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hooks, "change", turn)
        _, turned = hooked(Hook("tests.hooks:changed"), image, truth, True, 2, None, "it")
    assert turned.masks == (encoded(np.rot90(bitmap, turns)),)
    assert (turned.labels[~turned.is_crowd].tolist(), turned.boxes[turned.is_crowd].tolist()) == ([1], [[0, 0, 1, 1]])


def test_a_localisers_targets_follow_the_segments_that_the_hook_returns(monkeypatch):
    monkeypatch.setattr(hooks, "change", lambda s: {"features": s["features"][:16], "spans": [[4, 99]], "labels": [3]})
    sample = first_sample("ctcn", CHANGED, "data.augment.move=false", "data.augment.crop=false")
    labels, offsets = anchors.targets(Segments.of([[16, 64]], [3]), 64)
    np.testing.assert_equal([sample["labels"], sample["offsets"]], [labels, offsets])


def test_the_decoder_reads_the_target_that_the_hook_returns(monkeypatch):
    monkeypatch.setattr(hooks, "change", lambda sample: {"source": [], "target": [7, 8]})
    sample = {key: ids.tolist() for key, ids in first_sample("small/transformer", CHANGED).items()}
    assert sample == {"source": [END], "prefix": [PAD, 7, 8], "target": [7, 8, END]}


def test_writing_into_the_tokens_leaves_their_targets(monkeypatch):
    monkeypatch.setattr(hooks, "change", lambda sample: sample["tokens"].fill(0) or sample)
    sample = first_sample("lstm_ptb", CHANGED)
    assert not sample["tokens"].any()
    np.testing.assert_equal(sample["targets"], first_sample("lstm_ptb")["targets"])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("lstm_series", lambda s: None, "returned None; return the sample"),
        ("lstm_series", lambda s: s | {"input": 0}, "the keys inputs, targets, input; return the keys"),
        ("lstm_series", lambda s: s | {"inputs": s["inputs"][1:]}, r"`inputs` of shape \[\d+, \d+\]; give it the"),
        ("lstm_series", lambda s: s | {"inputs": s["inputs"] + np.nan}, "NaN or infinite values in `inputs`"),
        ("lstm_series", lambda s: s | {"inputs": [[1], [1, 2]]}, "rows of unequal length"),
        ("lstm_series", lambda s: Path("absent").read_text(), "raised FileNotFoundError"),
        ("small/deeplabv3p", lambda s: s | {"image": s["image"] / 255}, "`image` as float64; return uint8"),
        ("small/deeplabv3p", lambda s: s | {"image": s["image"].astype(int) + 255}, "`image` as int64"),
        ("small/deeplabv3p", lambda s: s | {"mask": s["mask"] * 0 + 255}, "a `mask` from 255 to 255; give classes"),
        ("mask_rcnn", lambda s: s | {"labels": s["labels"][1:]}, "`labels` of shape"),
        ("mask_rcnn", lambda s: s | {"image": s["image"][1:]}, "`masks` of shape"),
        ("mask_rcnn", lambda s: s | {"labels": s["labels"] + 9}, "`labels` from"),
        ("mask_rcnn", lambda s: s | {"boxes": s["boxes"][:, ::-1]}, "ends before it starts"),
        ("ctcn", lambda s: s | {"spans": [[0, 1]], "labels": [4]}, "give classes from 0 to 3"),
    ],
)
def test_check_refuses_a_wrong_result(name, change, message, monkeypatch):
    monkeypatch.setattr(hooks, "change", change)
    with pytest.raises(zoo.InputError, match=f"^data.hook: for .*tests.hooks:changed .*{message}"):
        zoo.check(name, None, [CHANGED], quiet=True)


def test_a_hook_that_fails_later_stops_the_run_and_skips_no_sample(monkeypatch):
    monkeypatch.setattr(hooks, "change", lambda sample: sample)
    with training_set(TOY, CHANGED) as dataset, Loader({"train": dataset}, load_config(TOY).data) as loader:
        monkeypatch.setattr(hooks, "change", lambda sample: Path("absent").read_text())
        with pytest.raises(zoo.InputError, match=r"^data\.hook: for"):
            next(loader.load(requests("train", Sequential(len(dataset), 2))))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("tests.hooks.noise", "expected package.module:function"),
        ("tests.hooks:seen", "is not a function"),
        ("tests.hooks:takes_one", "must take a sample and a random generator"),
        ("absent:noise", "cannot import absent"),
        ("__main__:noise", "move it to a module, or set data.workers=0"),
    ],
)
def test_what_is_no_hook_is_refused(path, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.check(TOY, None, {"data.hook": path, "data.workers": 1})


def test_a_hook_trains_the_same_in_workers_and_across_a_resume():
    def weights(out, *overrides):
        run = zoo.train(TOY, None, ["train.epochs=2", *overrides], out=out, resume=True, quiet=True)
        return run.summary["weights_sha256"]

    hook = "data.hook=tests.hooks:noise"
    weights("parts", hook, "train.stop_step=2")
    assert weights("parts", hook, "data.workers=1") == weights("whole", hook) != weights("plain")


def test_the_manuals_hook_blanks_a_part_of_each_image(photos, monkeypatch):
    page = (ROOT / "docs/guides/training.md").read_text(encoding="utf-8")
    Path("my_augment.py").write_text(page[page.index("# my_augment.py") :].partition("```")[0])
    monkeypatch.syspath_prepend(Path.cwd())
    plain = first_sample("vgg16", f"data.path={photos}")["image"]
    image = first_sample("vgg16", f"data.path={photos}", "data.hook=my_augment:cutout")["image"]
    del sys.modules["my_augment"]
    assert 0 < (image != plain).mean() <= 1 / 16
    assert not image[image != plain].any()


def test_a_hook_inside_a_run_is_imported_only_to_train_and_only_if_trusted(monkeypatch):
    run = zoo.train(TOY, None, ["train.max_steps=1", "data.hook=tests.hooks:noise"], out="run", quiet=True).path
    (run / "planted.py").write_text("open('ran', 'w').close()\nfrom tests.hooks import noise")
    monkeypatch.syspath_prepend(run.absolute())
    planted = ["data.hook=planted:noise"]
    model = zoo.load(run, planted, quiet=True)
    assert model.evaluate()["metrics"] == model.metrics
    assert model.predict("row")
    with pytest.raises(zoo.InputError, match=r"data\.hook: planted is code inside the run"):
        zoo.train(run / "config.yaml", None, planted, out="again")
    assert not Path("ran").exists()
    monkeypatch.setenv("PADDLE_ZOO_TRUST", "1")
    zoo.check(run / "config.yaml", None, planted, quiet=True)
    del sys.modules["planted"]
    assert Path("ran").exists()
