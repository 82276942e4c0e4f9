"""Hard-pixel mining and the Dice loss against PyTorch, image by image, and the validation loss."""

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from paddle import nn
from torch.nn import functional as F

import zoo
from readers.segmentation import IGNORED
from tests.support import make_step, make_task, weights_of
from zoo.architecture import Inputs
from zoo.config import load_config
from zoo.cv.segmentation import windows
from zoo.cv.segmentation.config import PixelLossConfig
from zoo.cv.segmentation.losses import PixelLoss
from zoo.errors import ConfigError
from zoo.runtime.upload import to_tensor

OWN = [f"model.name={__name__}:Pointwise", "model.num_classes=3", "data.image_size=16", "eval.window=null"]
BOTH = ["loss.dice=0.5", "loss.cross_entropy=2", "loss.ohem_threshold=0.3", "loss.ohem_min_kept=40"]


class Pointwise(nn.Conv2D):
    """Its answer for a pixel is the same in any window."""

    def __init__(self, num_classes):
        super().__init__(3, num_classes, 1)


def by_pytorch(logits, mask, config, class_weights):
    """One image's two terms, from [classes, H, W] and [H, W]."""
    weights = torch.ones(len(logits)) if class_weights is None else torch.tensor(class_weights).float()
    rows = logits.permute(1, 2, 0)[mask != IGNORED]
    labels = mask[mask != IGNORED].long()
    truth = F.one_hot(labels, len(logits))
    probabilities = rows.softmax(1)
    dice = 1 - (2 * (probabilities * truth).sum(0) + 1) / ((probabilities + truth).sum(0) + 1)
    if config.ohem_threshold is not None and len(labels) > config.ohem_min_kept:
        right = probabilities[truth.bool()]
        is_hard = right < max(config.ohem_threshold, right.sort().values[config.ohem_min_kept - 1])
        rows, labels = rows[is_hard], labels[is_hard]
    is_mean = config.ohem_threshold is not None and weights[labels].sum() > 0
    entropy = F.cross_entropy(rows, labels, weights, reduction="mean" if is_mean else "sum")
    return config.cross_entropy * entropy, config.dice * (dice @ weights) / weights.sum()


@given(
    st.integers(0, 99),
    st.tuples(st.integers(1, 6), st.integers(1, 6)),
    st.sampled_from([None, 0.05, 0.7, 1.0]),
    st.integers(2, 20),
    st.sampled_from([None, (0.0, 1.0, 3.0)]),
)
def test_terms_and_gradients_equal_pytorchs(seed, size, threshold, min_kept, class_weights):
    rng = np.random.default_rng(seed)
    config = PixelLossConfig(cross_entropy=0.7, dice=2.0, ohem_threshold=threshold, ohem_min_kept=min_kept)
    logits = rng.normal(0, 2, (3, 3, *size)).astype("float32")
    masks = rng.integers(IGNORED, 3, (3, *size), np.int16)
    masks[1] = IGNORED
    ours = paddle.to_tensor(logits, stop_gradient=False)
    terms = PixelLoss(config, 3, class_weights and np.array(class_weights)).terms(ours, paddle.to_tensor(masks))
    sum(terms.values()).backward()
    theirs = torch.tensor(logits, requires_grad=True)
    images = [by_pytorch(x, torch.tensor(mask), config, class_weights) for x, mask in zip(theirs, masks, strict=True)]
    expected = [sum(term) for term in zip(*images, strict=True)]
    sum(expected).backward()
    assert [term.item() for term in terms.values()] == pytest.approx([term.item() for term in expected], abs=1e-4)
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad, atol=1e-5)


def random_batch(rng, count, *size):
    image = rng.integers(256, size=(count, *size, 3), dtype=np.uint8)
    return {"image": image, "mask": rng.integers(IGNORED, 3, (count, *size), np.int16)}


def expected_terms(task, model, batch):
    """Each image's, averaged."""
    logits = task.architecture.logits(model, Inputs(batch, to_tensor)).numpy()
    pairs = zip(torch.tensor(logits), torch.tensor(batch["mask"]), strict=True)
    terms = np.mean([by_pytorch(*pair, task.config.loss, task.class_weights) for pair in pairs], axis=0)
    return dict(zip(("cross_entropy", "dice_loss"), terms.tolist(), strict=True))


def test_a_step_is_the_mean_over_images_however_it_is_cut():
    task = make_task("deeplabv3p", *OWN, *BOTH, "loss.class_weights=[1,2,3]", "optimizer.name=sgd")
    batch = random_batch(np.random.default_rng(0), 5, 16, 16)
    batch["mask"][0, 2:] = IGNORED
    results = []
    for size in (5, 2):
        step = make_step(task, size)
        expected = expected_terms(task, step.model, batch)
        assert step(batch, 0, 1.0).losses == pytest.approx(expected, rel=1e-5)
        results.append(weights_of(step.model)["weight"])
    np.testing.assert_allclose(*results, atol=1e-5)


def test_dice_alone_has_no_other_term():
    task = make_task("deeplabv3p", *OWN, "loss.dice=1", "loss.cross_entropy=0")
    assert list(make_step(task, 2)(random_batch(np.random.default_rng(0), 2, 16, 16), 0, 1.0).losses) == ["dice_loss"]


@pytest.mark.parametrize("more", [[], ["loss.dice=1", "loss.ohem_threshold=0.7"]])
def test_a_loss_without_cross_entropy_must_make_sense(more):
    with pytest.raises(ConfigError, match=r"both 0|has no effect while"):
        load_config("deeplabv3p", ["loss.cross_entropy=0", *more])


def validation_terms(task, model, batch):
    with paddle.no_grad():
        _, sums = task.architecture.predict_with_loss(model, Inputs(batch, to_tensor))
    return {name: total / weight for name, (total, weight) in sums.items()}


def test_the_validation_loss_of_images_that_fit_a_window_is_the_training_loss():
    task = make_task("deeplabv3p", *OWN, *BOTH, "loss.class_weights=[1,2,3]")
    model = make_step(task).model
    batch = random_batch(np.random.default_rng(0), 2, 12, 16)
    assert validation_terms(task, model, batch) == pytest.approx(expected_terms(task, model, batch), rel=1e-5)


@pytest.mark.parametrize("size", [(37, 20), (20, 37)])
def test_a_large_image_has_the_loss_of_the_whole_from_the_passes_that_label_it(size, monkeypatch):
    monkeypatch.setattr(windows, "_STRIP_VALUES", 300)
    task = make_task("deeplabv3p", *OWN, *BOTH, "eval.scales=[1,1]", "eval.flip=true", "data.short_side=null")
    model = make_step(task).model
    batch = random_batch(np.random.default_rng(0), 1, *size)
    expected = expected_terms(task, model, batch)
    calls = []
    model.register_forward_pre_hook(lambda *_: calls.append(1))
    task.architecture.label(model, batch["image"][0])
    num_passes = len(calls)
    assert validation_terms(task, model, batch) == pytest.approx(expected, rel=1e-4)
    assert len(calls) == 2 * num_passes


@pytest.mark.parametrize("factor", [None, 3])
def test_the_validation_loss_covers_an_image_of_several_windows(factor):
    task = make_task("deeplabv3p", *OWN)
    if factor:  # a loss of the user's own
        ours = task.architecture.loss
        task.architecture.loss = lambda *given: {name: factor * term for name, term in ours(*given).items()}
    model = make_step(task).model
    batch = random_batch(np.random.default_rng(0), 1, 32, 48)
    expected = expected_terms(task, model, batch)["cross_entropy"] / np.count_nonzero(batch["mask"] != IGNORED)
    assert validation_terms(task, model, batch) == pytest.approx({"cross_entropy": expected * (factor or 1)}, rel=1e-5)


def test_estimate_counts_both():
    settings = [*OWN, *BOTH, "data.image_size=128", "model.num_classes=12", "train.batch_size=4"]
    report = zoo.estimate("deeplabv3p", overrides=settings, verify=True)
    assert report["method"] == "traced"
    assert 0.98 < report["peak_bytes"] / report["measured_peak_bytes"] < 1.05
