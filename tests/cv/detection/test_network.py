"""The network against the published counts, Paddle's own RoIAlign and torchvision, and on awkward batches."""

import numpy as np
import paddle
import pytest
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.mask_rcnn_parity import TOLERANCES, compare
from readers.detection.dataset import collate, plain_sample
from tests.cv.detection.batches import ALL_CROWD, AWKWARD, ORDINARY, batch_of, tiny_task
from tests.support import make_step, make_task, weights_of
from zoo import kernels
from zoo.cv.detection import pooling
from zoo.cv.layers import FrozenBatchNorm
from zoo.engine.step import build_model
from zoo.errors import ConfigError
from zoo.task import Inputs


def test_parameter_counts():
    with paddle.LazyGuard():
        model, boxes_only = make_task("mask_rcnn").build_model(), make_task("faster_rcnn").build_model()

    def count(*layers):
        parts = [part for layer in layers for part in layer.sublayers(include_self=True)]
        own = [part.parameters(include_sublayers=False) for part in parts if not isinstance(part, FrozenBatchNorm)]
        return sum(int(np.prod(parameter.shape)) for parameters in own for parameter in parameters)

    head = model.box_head
    parts = [(model.backbone,), (model.fpn,), (model.rpn,), (head.fc1, head.fc2), (head.logits, head.offsets)]
    assert [count(*part) for part in parts] == [23_454_912, 3_344_384, 593_935, 13_895_680, 411_025]
    assert (count(model), count(model.mask_head), count(boxes_only)) == (44_343_216, 2_643_280, 41_699_936)
    assert sum(int(np.prod(p.shape)) for p in model.parameters() if not p.stop_gradient) == 44_120_816


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([3, 7]))
def test_our_cpu_roi_align_is_paddles_and_torchvisions(seed, size):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-12, 70, (6, 2))
    boxes = np.concatenate([corners, corners + np.exp(rng.uniform(-2, 4.5, (6, 2)))], axis=1)
    boxes[3] = pooling._OUTSIDE
    boxes, counts = boxes.astype(np.float32), paddle.to_tensor([4, 0, 2], "int32")
    values, grad = (rng.normal(size=shape).astype(np.float32) for shape in ((3, 2, 11, 16), (6, 2, size, size)))
    ours, theirs = paddle.to_tensor(values, stop_gradient=False), torch.tensor(values, requires_grad=True)
    pooled = pooling.roi_align(ours, paddle.to_tensor(boxes), counts, size, 4)
    expected = torchvision.ops.roi_align(theirs, list(torch.tensor(boxes).split([4, 0, 2])), size, 1 / 4, 0, True)
    pooled.backward(paddle.to_tensor(grad))
    expected.backward(torch.tensor(grad))
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=2e-4)
    # Only the forward pass of Paddle's kernel: its backward one widens a box that is smaller than a cell.
    for other in (expected.detach(), paddle.vision.ops.roi_align(ours, paddle.to_tensor(boxes), counts, size, 1 / 4)):
        np.testing.assert_allclose(pooled.numpy(), other.numpy(), atol=2e-4)
    assert not pooled.numpy()[3].any()


@pytest.mark.filterwarnings("ignore:__array__ implementation")  # of pycocotools under NumPy 2
def test_everything_agrees_with_torchvision():
    widths = {"fpn_channels": 8, "box_hidden": 16, "mask_channels": 8, "mask_convs": 2}
    overrides = {
        "model": {"backbone": "resnet18", "num_classes": 5, "anchor_sizes": [8, 16, 32, 64, 96], **widths},
        "data": {"image_size": 56, "max_size": 64},
        "rpn": {"anchors_per_image": 64, "train_per_level": 100, "train_proposals": 80, "test_proposals": 40},
        "roi.per_image": 32,
        "detect.max_detections": 20,
    }
    errors = compare(overrides, [(56, 64), (60, 56)])
    assert {name: error for name, error in errors.items() if not error <= TOLERANCES[name]} == {}


@pytest.mark.parametrize("config", ["mask_rcnn", "cascade_rcnn"])
def test_the_plain_layer_rejects_a_batch(config):
    with pytest.raises(ValueError, match="one image at a time, but got 2"):
        build_model(tiny_task(config=config))(paddle.zeros([2, 3, 32, 32]))


def test_a_box_is_read_from_the_level_of_its_size():
    pyramid = [paddle.full([1, 1, 256 >> level, 256 >> level], float(level + 2)) for level in range(5)]
    boxes = paddle.to_tensor([[0, 0, side, side] for side in (1, 111, 112, 223, 224, 447, 448, 1000)], "float32")
    levels = pooling.pool(pyramid, boxes, paddle.to_tensor([8], "int32"), 1).flatten().tolist()
    assert levels == pytest.approx([2, 2, 3, 3, 4, 4, 5, 5], abs=1e-3)


@pytest.mark.parametrize("images", [([], []), (ALL_CROWD,), (AWKWARD, [])])
def test_awkward_batches_train_with_a_finite_loss(images):
    task = tiny_task()
    result = make_step(task)(batch_of(task, *images), 0, 1e-3)
    assert result.skipped is None
    assert (result.losses["mask"] > 0, result.losses["rpn_box"] > 0) == (images[0] is AWKWARD,) * 2
    assert (result.losses["class"] > 0) == (images[0] is not ALL_CROWD)


class Plain(paddle.nn.Layer):
    channels = (3, 3, 3, 3)

    def __init__(self, output_stride, norm):
        super().__init__()
        self.norm = norm(3)

    def stages(self, x):
        return [self.norm(paddle.nn.functional.avg_pool2d(x, stride)) for stride in (4, 8, 16, 32)]


def test_a_backbone_of_your_own(monkeypatch):
    task = tiny_task(f"model.backbone={__name__}:Plain")
    step = make_step(task)
    assert step(batch_of(task, ORDINARY), 0, 0.1).skipped is None
    assert step.model.backbone.norm.bias.numpy().any()
    monkeypatch.setattr(Plain, "channels", (3, 3))
    with pytest.raises(ConfigError, match="has 2 stages; give it four"):
        task.build_model()


@pytest.mark.parametrize("config", ["mask_rcnn", "cascade_rcnn", "retinanet"])
def test_micro_batches_change_nothing(config):
    task = tiny_task(config=config)
    batch, results = batch_of(task, ORDINARY, [], AWKWARD), []
    for size in (3, 1):
        step = make_step(task, size)
        results.append((step(batch, 0, 0.1).losses, weights_of(step.model)))
    assert results[1][0] == pytest.approx(results[0][0], rel=1e-5)
    for name, expected in results[0][1].items():
        np.testing.assert_allclose(results[1][1][name], expected, atol=2e-6, err_msg=name)


@pytest.mark.parametrize(
    ("config", "layer"),
    [
        *(("mask_rcnn", layer) for layer in ("rpn.logits", "rpn.offsets", "box_head.logits", "box_head.offsets")),
        *(("cascade_rcnn", layer) for layer in ("box_head.0.offsets", "box_head.1.logits")),
        *(("retinanet", layer) for layer in ("class_head.output", "box_head.output")),
    ],
)
def test_nan_is_not_lost_in_nms(config, layer):
    task = tiny_task(config=config)
    step = make_step(task)
    bias = dict(step.model.named_parameters())[f"{layer}.bias"]
    bias.set_value(np.full(bias.shape, np.nan, np.float32))
    assert step(batch_of(task, ORDINARY), 0, 1e-3).skipped == "non-finite"
    batch = collate([plain_sample(np.zeros((64, 96, 3), np.uint8), task.config.data)], task.config.data)
    with pytest.raises(FloatingPointError):
        task.predict(step.model, Inputs(batch, paddle.to_tensor))


@pytest.mark.filterwarnings("ignore:Tensor do not have 'place'")
def test_the_static_graph_detects_what_eager_mode_does():
    task = tiny_task("detect.max_detections=200", "rpn.test_per_level=5")
    model, batch = build_model(task), {key: np.array(v) for key, v in task.synthetic_batch(1, False).items()}
    model.eval()

    @paddle.jit.not_to_static  # traced as it is, without the conversion of its source
    def infer(image, size):
        return task.infer(model, Inputs(batch, lambda array: image if array.ndim == 4 else size))

    def graph(image, size):
        return infer(image, size)

    tensors = paddle.to_tensor(batch["image"]), paddle.to_tensor(batch["size"])
    with paddle.no_grad():
        eager, static = infer(*tensors), paddle.jit.to_static(graph, full_graph=True)(*tensors)
    count = eager["scores"].shape[1]
    assert 1 < count == int((static["scores"] > 0.05).sum()) < static["scores"].shape[1] == 200
    for name, expected in eager.items():
        np.testing.assert_allclose(static[name].numpy()[:, :count], expected.numpy(), atol=1e-4, err_msg=name)


@pytest.mark.parametrize("size", [3, 7])
def test_pooling_all_levels_at_once_equals_one_at_a_time(size):
    rng = np.random.default_rng(size)
    maps = [rng.normal(size=(3, 5, 96 // stride, 128 // stride)).astype(np.float32) for stride in (4, 8, 16, 32)]
    corners = rng.uniform(-30, 110, (40, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.5, 60, (40, 2))]).astype(np.float32)
    boxes[5], boxes[6] = 0, pooling._OUTSIDE
    given = [paddle.to_tensor(array) for array in (boxes, rng.integers(0, 3, 40), np.array([25, 0, 15], np.int32))]
    gradient, found = paddle.to_tensor(rng.normal(size=(40, 5, size, size)), "float32"), []
    for on in (True, False):
        pyramid = [paddle.to_tensor(level, stop_gradient=False) for level in maps]
        with kernels.tuned(paddle.nn.Identity(), on):
            pooled = pooling.pool_at(pyramid, *given, size)
        pooled.backward(gradient)
        found.append([pooled.numpy(), *(level.grad.numpy() for level in pyramid)])
    for fast, plain in zip(*found, strict=True):
        np.testing.assert_allclose(fast, plain, atol=2e-5)
