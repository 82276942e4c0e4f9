"""The network, its targets, its loss and its post-processing, against the PyTorch twin."""

import numpy as np
import paddle
import pytest

from readers.temporal.anchors import anchor_spans, targets
from readers.temporal.segments import IGNORED, ScoredSegments, Segments
from tests.support import make_step, make_task, relative_error
from zoo.engine.passes import weighted_losses
from zoo.engine.step import build_model
from zoo.runs.weights import count_parameters
from zoo.task import Inputs
from zoo.video.localisation.config import SegmentNMSConfig
from zoo.video.localisation.ctcn.network import class_loss
from zoo.video.localisation.detect import detect, merge_windows, soft_nms

VIDEOS = [[(10.3, 81.7, 1), (60.1, 300.9, 3), (400.2, 401.3, 2), (400.5, 401.9, 1)], [(0.0, 512.0, 2)]]


@pytest.fixture(scope="module")
def twins():
    pytest.importorskip("torch").set_num_threads(1)
    from benchmarks.twins import ctcn

    return ctcn


def batch_of(videos, width, length=512):
    pairs = [targets(Segments.of([s[:2] for s in video], [s[2] - 1 for s in video]), length) for video in videos]
    features = np.random.default_rng(0).standard_normal((len(videos), length, width), np.float32)
    return {"features": features, "labels": np.stack([p[0] for p in pairs]), "offsets": np.stack([p[1] for p in pairs])}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [([], 318_021_421), (["data.feature_width=2048", "model.num_classes=20"], 188_465_729)],
)
def test_the_reference_size_has_the_published_parameter_count(overrides, expected):
    with paddle.LazyGuard():
        assert count_parameters(make_task("ctcn", *overrides).build_model()) == expected


@pytest.mark.parametrize(("concepts", "joined"), [(None, False), (3, True)])
def test_outputs_loss_and_gradients_match_the_twin(twins, concepts, joined):
    import torch

    settings = ["model.width=0.0625", "model.num_classes=3", "data.feature_width=5", "model.dropout=0"]
    task = make_task("ctcn", *settings, f"model.concepts={concepts or 'null'}")
    model, twin = build_model(task), twins.TorchCTCN(5, 4, 2, concepts=concepts, dropout=0, joined=joined).double()
    parameters, rng = [p for p in model.parameters() if not p.stop_gradient], np.random.default_rng(0)
    for parameter in parameters:
        if parameter.ndim == 1:  # biases and scales, which start alike and would hide a mix-up
            parameter.set_value(parameter.numpy() + rng.normal(0, 0.1, parameter.shape).astype(np.float32))
    twin.load_state_dict(twin.from_zoo([p.numpy() for p in parameters]), strict=False)
    model.to(dtype="float64")  # in float32 a few ReLUs fall on the other side of zero, which shifts the gradients
    batch = batch_of(VIDEOS, 5)
    batch["features"] = batch["features"].astype(np.float64)

    ours = sum(weighted_losses(task, model, Inputs(batch, paddle.to_tensor), task.loss_weights(batch)).values())
    ours.backward()
    outputs = twin(torch.tensor(batch["features"]))
    theirs = twins.loss(*outputs, VIDEOS)
    theirs.backward()

    errors = {"loss": relative_error(ours.item(), theirs.item())}
    for name, own, other in zip(
        ("offsets", "logits"), model(paddle.to_tensor(batch["features"])), outputs, strict=True
    ):
        errors[name] = relative_error(own.numpy(), other.detach().numpy())
    gradients = twin.from_zoo([p.grad.numpy() for p in parameters])
    worst = max(relative_error(gradients[name].numpy(), p.grad.numpy()) for name, p in twin.named_parameters())
    print(errors, "worst gradient", worst)
    assert max(*errors.values(), worst) < 1e-5


def test_evaluation_halves_what_dropout_would_drop(twins):
    import torch

    model = build_model(make_task("ctcn", "model.width=0.0625", "model.num_classes=3", "data.feature_width=5"))
    twin, features = twins.TorchCTCN(5, 4, 2).eval(), batch_of(VIDEOS, 5)["features"]
    twin.load_state_dict(twin.from_zoo([p.numpy() for p in model.parameters() if not p.stop_gradient]), strict=False)
    model.eval()
    for ours, theirs in zip(model(paddle.to_tensor(features)), twin(torch.tensor(features)), strict=True):
        assert relative_error(ours.numpy(), theirs.detach().numpy()) < 1e-4


def test_anchors_and_matching_agree_with_the_twin(twins):
    np.testing.assert_allclose(anchor_spans(512), twins.anchors())
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 40, 25)  # crowded, so that segments compete for anchors
    spans = np.stack([starts, starts + rng.exponential(8, 25)], axis=1)
    labels, _ = targets(Segments.of(spans, range(25)), 512)
    assert {anchor: labels[anchor] - 1 for anchor in np.flatnonzero(labels)} == twins.match(spans.tolist())


def test_detections_match_the_twin(twins):
    rng = np.random.default_rng(0)
    offsets, probabilities = rng.uniform(-5, 5, (1785, 2)), rng.random((1785, 3)) ** 60
    candidates = make_task("ctcn").architecture.decode({"offsets": offsets, "probabilities": probabilities})
    ours = detect(*candidates, SegmentNMSConfig())
    theirs = twins.detections(offsets, probabilities)
    assert 100 < len(theirs) < (probabilities[:, 1:] > 0.001).sum()
    np.testing.assert_allclose(np.column_stack([ours.labels + 1, ours.scores, ours.spans * 512]), theirs, atol=1e-9)
    best = detect(*candidates, SegmentNMSConfig(max_candidates=1))
    assert best.scores.tolist() == [probabilities[:, 1:].max()]


@pytest.mark.parametrize(
    ("labels", "counted"),
    [
        ([0, 0, 0, 0, 0, 0], [3, 4, 5]),
        ([1, 0, 0, 0, 0, IGNORED], [0, 2, 3, 4]),
        ([1, 1, 1, 1, 0, IGNORED], [0, 1, 2, 3, 4]),
        ([1, 1, 1, 1, 1, 1], [0, 1, 2, 3, 4, 5]),
    ],
)
def test_mining_takes_the_hardest_background_and_never_an_ignored_anchor(labels, counted):
    logits = paddle.to_tensor([[[0.0, float(anchor)] for anchor in range(6)]], stop_gradient=False)
    class_loss(logits, paddle.to_tensor([labels]), 3).backward()
    assert np.flatnonzero(logits.grad.numpy()[0, :, 1]).tolist() == counted


@pytest.mark.parametrize("length", [64, 256])
def test_a_batch_without_positives_still_teaches_background(length):
    task = make_task("ctcn_i3d", f"data.length={length}", "data.feature_width=7", "model.num_classes=2", demo=True)
    result = make_step(task)(batch_of([[]], 7, length), 0, 1e-3)
    assert (result.skipped, result.losses["location"]) == (None, 0)
    assert result.gradient_norm > 0


def test_windows_merge_into_one_detection_for_each_action():
    def found(*rows):
        table = np.array(rows)
        return ScoredSegments(table[:, :2], table[:, 2].astype(int), table[:, 3])

    first = found((-0.05, 0.2, 0, 0.5), (0.7, 0.8, 0, 0.6), (0.7, 0.8, 1, 0.3), (0.9, 1.0, 0, 0.99))
    second = found((0.21, 0.3, 0, 0.7), (0.4, 0.7, 0, 0.8), (0.9, 1.2, 1, 0.1), (1.1, 1.2, 1, 0.9))
    merged = merge_windows([first, second], np.array([[0.0, 100], [50, 150]]), 150)
    np.testing.assert_allclose(merged.spans, [[90, 120], [71, 80], [0, 20], [70, 80], [140, 150]])
    assert (merged.labels.tolist(), merged.scores.tolist()) == ([0, 0, 0, 1, 1], [0.8, 0.7, 0.5, 0.3, 0.1])


@pytest.mark.parametrize(
    ("spans", "scores", "expected"),
    [  # what the `soft_nms` of PaddlePaddle/models 1.8 returns
        ([[0, 1], [2, 3], [4, 5]], [0.9, 0.003, 0.002], {0: 0.9}),
        ([[0, 1], [2, 3]], [0.003, 0.002], {0: 0.003}),
        ([[0, 2], [1, 3], [0.2, 2], [5, 6]], [0.9, 0.5, 0.009, 0.004], {0: 0.9, 1: 0.441929916, 3: 0.004}),
    ],
)
def test_soft_nms_drops_low_boxes_that_overlap_nothing(spans, scores, expected):
    kept, lowered = soft_nms(np.array(spans, float), np.array(scores), 0.9, 0.004)
    assert dict(zip(kept.tolist(), lowered.tolist(), strict=True)) == pytest.approx(expected)
