"""Training, scoring and predicting, as a user does them."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import jaccard_score

import zoo
from tests.readers.segmentation.pairs import save, write_set
from tests.support import make_step, make_task, weights_of
from zoo.config import load_config
from zoo.cv.layers import normalise
from zoo.cv.segmentation.pictures import mask_image
from zoo.errors import ConfigError
from zoo.runtime.upload import to_tensor

RECIPE = {
    "model": {"norm": "batch", "xception_width": 0.05, "xception_middle_blocks": 0, "head_channels": 16},
    "data": {"image_size": 32, "short_side": 32, "workers": 0, "augment": {"scale": [0.8, 1.2]}},
    "train": {"max_steps": 40},
    "optimizer": {"name": "adam", "lr": 0.02},
    "loss.class_weights": "auto",
    "eval.window": None,
    "device": "cpu",
    "log.visualdl": False,
}


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """Images of many sizes, in which a patch's colour gives its class. The fourth class never occurs."""
    root, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)
    for index in range(19):
        mask = rng.integers(3, size=(2, 3), dtype=np.uint8).repeat(30 + index, 0).repeat(30, 1)
        split = "train" if index < 16 else "val"
        save(root / f"images/{split}/{index}.png", (np.eye(3) * 200).astype(np.uint8)[mask])
        mask[:4] = 255
        save(root / f"masks/{split}/{index}.png", mask)
    (root / "labels.txt").write_text("red\ngreen\n蓝色\nnever\n", encoding="utf-8")
    return root


@pytest.fixture(scope="module")
def run(patches, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PADDLE_ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        return zoo.train("deeplabv3p", patches, RECIPE, out=tmp_path_factory.mktemp("run"), quiet=True)


def test_it_learns_and_the_written_masks_give_the_reported_score(run, patches, tmp_path):
    true, predicted = [], []
    for report in run.predict(patches / "images/val", out=tmp_path):
        mask, overlay = map(Image.open, report["pictures"])
        assert (mask.mode, mask.size, overlay.mode) == ("P", Image.open(report["input"]).size, "RGB")
        assert report["shares"].get("red", 0) == (np.asarray(mask) == 0).mean()
        predicted.append(np.ravel(mask))
        true.append(np.ravel(Image.open(report["input"].replace("images", "masks"))))
    true, predicted = np.concatenate(true), np.concatenate(predicted)
    expected = jaccard_score(true[true != 255], predicted[true != 255], labels=[0, 1, 2], average="macro")
    assert run.metrics["miou"] == pytest.approx(expected, abs=1e-12)
    assert expected > 0.6


def test_evaluation_settings(run):
    batched = zoo.load(run, ["eval.batch_size=3"], quiet=True).evaluate()
    assert (batched["metrics"], batched["per_class"]["iou"]["never"]) == (run.metrics, None)
    # Chance is 0.2, and so small a network does worse at scales and sizes that it never saw.
    for setting in ("eval.flip=true", "eval.scales=[1,1.5]", "eval.window=64"):
        assert 0.3 < zoo.load(run, [setting], quiet=True).evaluate()["metrics"]["miou"] != run.metrics["miou"]


@pytest.mark.parametrize("size", [(1, 1), (2, 90)])
def test_any_image_gets_a_mask_of_its_size(run, size, tmp_path):
    (report,) = run.predict(np.zeros((*size, 3), np.uint8), out=tmp_path)
    assert Image.open(report["pictures"][0]).size == size[::-1]


def test_fine_tuning_on_other_classes_keeps_all_but_the_classifier(run, tmp_path):
    write_set(tmp_path / "other", classes="a b c d e f")
    settings = {**RECIPE, "model.pretrained": run.path, "train.max_steps": 1, "optimizer.lr": 1e-9}
    tuned = weights_of(zoo.train("deeplabv3p", tmp_path / "other", settings, quiet=True).model)
    name = "decoder.fuse.1.conv_pw.weight"
    np.testing.assert_allclose(tuned[name], weights_of(run.model)[name], atol=1e-6)
    assert len(tuned["classifier.bias"]) == 6


@pytest.mark.parametrize("weights", [None, [1.0, 4.0, 0.0]])
def test_the_loss_is_pytorch_s_mean_over_the_whole_batch(weights):
    settings = ["model.num_classes=3", "model.norm=group", "model.dropout=0", f"loss.class_weights={weights or 'null'}"]
    task, rng = make_task("deeplabv3p", *settings, demo=True), np.random.default_rng(0)
    images, masks = rng.integers(256, size=(2, 20, 20, 3), dtype=np.uint8), rng.integers(3, size=(2, 20, 20))
    masks[0, 2:] = -1
    step = make_step(task, 1)
    step.model.classifier.weight.set_value(step.model.classifier.weight * 50)
    logits = step.model(normalise(to_tensor(images), task.config.data.mean, task.config.data.std)).numpy()
    arguments = torch.tensor(logits), torch.tensor(masks), weights and torch.tensor(weights)
    expected = torch.nn.functional.cross_entropy(*arguments, ignore_index=-1).item()
    assert step({"image": images, "mask": masks.astype(np.int16)}, 0, 0.1).loss == pytest.approx(expected, rel=1e-4)


def test_class_weights(run, patches):
    shares = np.array(run.task.description.pixel_counts) / sum(run.task.description.pixel_counts)
    assert list(np.argsort(run.task.class_weights)) == list(np.argsort(-shares))
    with pytest.raises(ConfigError, match="2 weights for 4 classes"):
        zoo.check("deeplabv3p", patches, ["loss.class_weights=[1,2]", "data.workers=0"])


def test_a_value_map_is_set_as_the_messages_say():
    config = load_config("deeplabv3p", ["data.value_map.255=1", "data.value_map.0-127=0"])
    assert config.data.value_map == {"255": 1, "0-127": 0}


def test_masks_of_many_classes_keep_their_numbers(tmp_path):
    labels = np.arange(300, dtype=np.uint16).reshape(10, 30)
    mask_image(labels, [(0, 0, 0)] * 300).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "mask.png"), labels)
