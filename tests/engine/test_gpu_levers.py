"""What can be checked of the GPU's speed levers without a card."""

import numpy as np
import paddle
import pytest
from paddle import nn

from tests.support import make_step, make_task, relative_error, train_tiny, weights_of
from zoo.engine import tuning
from zoo.engine.optimizer import Optimizer
from zoo.engine.step import Step
from zoo.experiment import OptimizerConfig
from zoo.kernels import ops
from zoo.runtime.upload import Uploaded


@pytest.mark.parametrize("name", ["vgg16", "se_resnext50", "deeplabv3p", "ctcn", "lstm_ptb", "transformer_base"])
def test_a_step_reads_from_the_device_once(name, monkeypatch):
    task = make_task(name, "cpu.kernels=false", demo=True)
    unit = task.count(task.synthetic_batch(1, True))
    step, batch, reads = make_step(task, unit), task.synthetic_batch(2 * unit, True), []
    for method in ("numpy", "item", "tolist", "cpu", "__bool__", "__float__", "__int__", "__index__", "__array__"):
        original = getattr(paddle.Tensor, method)

        def counted(self, *args, method=method, original=original, **kwargs):
            reads.append(method)
            return original(self, *args, **kwargs)

        monkeypatch.setattr(paddle.Tensor, method, counted)
    step._prefetch = lambda: reads.append("meanwhile")
    assert step(batch, 0, 1e-3).skipped is None
    assert reads == ["meanwhile", "numpy"]


@pytest.mark.parametrize(
    "settings", [{"name": "momentum"}, {"name": "momentum", "nesterov": True}, {"name": "adam"}, {"name": "adamw"}]
)
def test_the_fused_optimisers_equal_the_plain_ones(settings):
    results = []
    for fused in (True, False):
        paddle.seed(0)
        model = nn.LayerList([nn.Linear(3, 3) for _ in range(3)])
        optimizer = Optimizer(model, OptimizerConfig(lr=1, weight_decay=0.1, clip_norm=0.5, **settings), fused=fused)
        for index in range(4):
            used = list(model)[index == 2 :]  # for one step, a layer has no gradient
            sum(layer(paddle.ones([2, 3])).square().sum() for layer in used).backward()
            optimizer.prepare(float(optimizer.gradient_norm()) / 4, 4)
            optimizer.update(0.01 * (index + 1))
            optimizer.drop_gradients()
        results.append(weights_of(model) | {name: slot.numpy() for name, slot in optimizer.state().items()})
    assert results[0].keys() == results[1].keys()
    assert all(relative_error(results[0][name], values) < 1e-5 for name, values in results[1].items())


@pytest.mark.parametrize("shape", [None, (2, 1, 1, 5), (3, 5)])
def test_fused_attention_equals_the_plain_one(shape):
    rng = np.random.default_rng(0)
    query, keys, values = (paddle.to_tensor(rng.normal(size=(2, 4, size, 8)), "float32") for size in (3, 5, 5))
    mask = shape and paddle.to_tensor(-1e4 * (rng.random(shape) < 0.3), "float32")
    expected = ops.attention(query, keys, values, mask, 0.5, False).numpy()
    assert relative_error(ops.fused_attention(query, keys, values, mask, 0.5, False).numpy(), expected) < 1e-5


def test_reading_ahead_changes_no_result(photos, monkeypatch):
    expected, types = train_tiny(photos, "train.micro_batch_size=3").summary["weights_sha256"], []

    def overlap(self, read_ahead):
        self._prefetch = read_ahead

    def upload(self, batch, original=Uploaded.__init__):
        original(self, batch)
        types.append(self.tensors["image"].dtype)

    monkeypatch.setattr(Step, "overlap", overlap)
    monkeypatch.setattr(Uploaded, "__init__", upload)
    summary = train_tiny(photos, "train.micro_batch_size=3").summary
    assert summary["weights_sha256"] == expected
    assert types == [paddle.uint8] * (summary["steps"] - 1)


def test_cudnn_is_autotuned_where_shapes_recur():
    assert tuning.autotunes(make_task("vgg16")) and tuning.autotunes(make_task("mask_rcnn", "gpu.autotune=true"))
    assert not tuning.autotunes(make_task("mask_rcnn")) and not tuning.autotunes(make_task("vgg16", "gpu.tune=false"))
