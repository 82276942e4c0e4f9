"""Classification's losses against PyTorch's, its sampling, and multi-label data through the commands."""

import json
import re
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score
from sklearn.utils.class_weight import compute_class_weight
from torch.nn import functional as F

import zoo
from readers.classification import Classes
from readers.loader import Loader
from tests.settings.probes import inputs_of, read
from tests.support import make_task, train_tiny, write_class_folders
from zoo.cli import main
from zoo.errors import ConfigError

WEIGHTS = [0.5, 0.0, 3.0, 1.0]
COLOURS = ["red", "green", "blue"]


def four_classes(multi_label, *settings):
    return make_task("vgg16", "model.num_classes=4", "data.image_size=1", f"data.multi_label={multi_label}", *settings)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(("smoothing", "cutmix"), [(0, 0), (0.2, 0), (0.2, 1)])
def test_the_loss_and_its_gradient_are_pytorchs(multi_label, weights, smoothing, cutmix):
    settings = [f"loss.label_smoothing={smoothing}", f"data.augment.cutmix={cutmix}"]
    task = four_classes(multi_label, *settings, f"loss.class_weights={json.dumps(weights)}")
    rng = np.random.default_rng(0)
    batch = task.random_batch(7, True, rng)
    values = rng.normal(0, 10, (7, 4)).astype(np.float32)
    as_target = torch.tensor if multi_label else lambda labels: F.one_hot(torch.tensor(labels), 4).float()
    target = torch.tensor(batch["label"])
    if cutmix:
        batch["share"] = rng.random(7, np.float32)
        target = torch.lerp(
            as_target(batch["other_label"]), as_target(batch["label"]), torch.tensor(batch["share"])[:, None]
        )
    theirs = torch.tensor(values, requires_grad=True)
    weight = weights and torch.tensor(weights)
    if multi_label:
        expected = F.binary_cross_entropy_with_logits(
            theirs, target * (1 - smoothing) + smoothing / 2, pos_weight=weight
        )
    else:
        expected = F.cross_entropy(theirs, target, weight, label_smoothing=smoothing)
    expected.backward()
    logits = paddle.to_tensor(values, stop_gradient=False)
    loss = task.loss(lambda _: logits, inputs_of(batch))["cross_entropy"] / task.loss_weights(batch)["cross_entropy"]
    loss.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(logits.grad.numpy(), theirs.grad.numpy(), atol=1e-6)


@pytest.mark.parametrize("multi_label", [False, True])
def test_one_pass_gives_the_predictions_and_the_validation_loss(multi_label):
    def model(images):
        passes.append(images)
        return logits

    task = four_classes(multi_label, f"loss.class_weights={WEIGHTS}", "loss.label_smoothing=0.1")
    rng = np.random.default_rng(0)
    inputs = inputs_of(task.random_batch(5, False, rng))
    logits = paddle.to_tensor(rng.normal(0, 100, (5, 4)).astype(np.float32))
    passes = []
    predictions, losses = task.architecture.predict_with_loss(model, inputs)
    assert len(passes) == 1
    np.testing.assert_equal(predictions, task.predict(model, inputs))
    assert losses == task.architecture.loss_sums(model, inputs)
    task.loss = lambda model, inputs: {"cross_entropy": paddle.to_tensor(7.0)}
    assert task.architecture.predict_with_loss(model, inputs)[1]["cross_entropy"].total == 7


def test_automatic_weights_offset_the_counts():
    write_class_folders(Path("data"), {"a": 6, "b": 2, "c": 1})
    task = make_task("vgg16", "loss.class_weights=auto")
    description = read("vgg16", "data", "data.validate_on=none").description
    expected = compute_class_weight("balanced", classes=np.arange(3), y=np.repeat(np.arange(3), [6, 2, 1]))
    np.testing.assert_allclose(type(task)(task.config, description).architecture.class_weights, expected)
    description = Classes(classes=("a", "b"), multi_label=True, class_counts=(2, 8), num_images=10)
    assert type(task)(task.config, description).architecture.class_weights.tolist() == [4, 0.25]
    with pytest.raises(ConfigError, match="2 weights for 3 classes"):
        read("vgg16", "data", "loss.class_weights=[1,2]")


def test_balanced_sampling_repeats_a_rare_image_with_other_augmentations():
    write_class_folders(Path("data"), {"a": 11, "b": 1})
    settings = ["data.sampling=balanced", "data.validate_on=none", "data.image_size=8", "train.batch_size=12"]
    task = make_task("vgg16", "data.workers=0", *settings)
    dataset = read("vgg16", "data", *settings, "data.augment.color_jitter=0.5").splits["train"].dataset
    with Loader({"train": dataset}, task.config.data) as loader:
        (batch,) = loader.batches("train", task.order(dataset, training=True))
    assert len({image.tobytes() for image in batch["image"][batch["label"] == 1]}) == 6


def test_a_training_sample_is_shown_with_the_shares_of_its_classes():
    image = np.zeros((8, 8, 3), np.uint8)
    single = {"image": image, "label": np.int64(1), "other_label": np.int64(3), "share": np.float32(0.25)}
    several = {**single, "label": np.float32([1, 1, 0, 0]), "other_label": np.float32([0, 1, 0, 1])}
    assert four_classes(False).presenter.exhibit_sample(single).notes == {"Label": "3 (75.0%), 1 (25.0%)"}
    assert four_classes(True).presenter.exhibit_sample(several).notes == {"Label": "1, 3 (75.0%), 0 (25.0%)"}


def write_colours():
    """An image has the label of each of its bright channels."""
    flags = np.array([[number >> bit & 1 for bit in range(3)] for number in range(8)])
    rng = np.random.default_rng(0)
    Path("data").mkdir()
    for split, repeats in (("train", 4), ("val", 1)):
        lines = []
        for number, own in enumerate(np.tile(flags, (repeats, 1))):
            pixels = rng.integers(100, size=(12, 12, 3)) + 150 * own
            Image.fromarray(pixels.astype(np.uint8)).save(f"data/{split}{number}.png")
            lines.append(f"{split}{number}.png\t{','.join(map(str, own))}\n")
        Path(f"data/{split}.txt").write_text("".join(lines))
    Path("data/label_list.txt").write_text("\n".join(COLOURS))
    return flags


def test_multi_label_data_trains_scores_predicts_and_exports():
    flags = write_colours()
    settings = ["data.augment.cutmix=1", "data.sampling=balanced", "loss.class_weights=auto", "data.eval_size=40"]
    run = train_tiny("data", *settings, "train.epochs=2", "optimizer.lr=0.02", out="run")
    assert "map" in run.summary["best"]
    assert re.search("<dt>(Missed|Wrong)</dt><dd>(red|green|blue)", Path("run/report.html").read_text())
    images = [f"data/val{number}.png" for number in range(8)]
    tops = [{entry["label"]: entry["score"] for entry in one["top"]} for one in run.predict(images)]
    probabilities = np.array([[top[name] for name in COLOURS] for top in tops])
    assert run.metrics["map"] == pytest.approx(average_precision_score(flags, probabilities))
    positives = np.array(run.task.description.class_counts)
    weights = torch.tensor((32 - positives) / positives)
    expected = F.binary_cross_entropy_with_logits(
        torch.tensor(probabilities).logit(), torch.tensor(1.0 * flags), pos_weight=weights
    )
    assert run.metrics["loss"] == pytest.approx(expected.item(), rel=1e-4)
    assert np.abs(probabilities.sum(1) - 1).max() > 0.1

    assert main(["export", "run", "--out", "export"]) == 0
    threshold = np.sort(probabilities, axis=None)[4:6].mean()
    exported = zoo.load("export", [f"eval.threshold={threshold}"])
    said = [
        [any(entry["label"] == name for entry in one["labels"]) for name in COLOURS]
        for one in exported.predict(images, out="out")
    ]
    np.testing.assert_array_equal(said, probabilities > threshold)
    assert exported.evaluate("data")["metrics"]["f1"] == pytest.approx(f1_score(flags, said, average="macro"))
