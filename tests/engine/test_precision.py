import numpy as np
import paddle
import pytest

import zoo
from tests.support import TOY, make_step, make_task, relative_error, tiny_config, train_tiny, weights_of
from zoo.engine.precision import LossScale, Precision
from zoo.runtime import compat

FP16 = ["train.amp=fp16", "train.amp_emulate=true"]


@pytest.mark.parametrize(("name", "dtype"), [("fp16", "float16"), ("bf16", "bfloat16")])
def test_emulation_rounds_inputs_weights_outputs_and_gradients_as_pytorch_does(name, dtype):
    torch = pytest.importorskip("torch")

    def rounded(tensor):
        return tensor.to(getattr(torch, dtype)).float()

    paddle.seed(1)
    layer, x, upstream = paddle.nn.Linear(8, 4), paddle.randn([5, 8]), paddle.randn([5, 4])
    x.stop_gradient = False
    with Precision(name, emulated=True).applied_to(layer):
        y = layer(x)
    y.backward(upstream)
    twin_x, twin_weight = (torch.tensor(tensor.numpy(), requires_grad=True) for tensor in (x, layer.weight))
    twin_y = rounded(rounded(twin_x) @ rounded(twin_weight))
    twin_y.backward(torch.tensor(upstream.numpy()))
    for ours, theirs in ((y, twin_y), (x.grad, twin_x.grad), (layer.weight.grad, twin_weight.grad)):
        np.testing.assert_array_equal(ours.numpy(), theirs.detach())
    assert not np.array_equal(layer(x).numpy(), y.numpy())  # the layer is itself again


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_rounding_for_paddle_2_is_pytorchs(dtype, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(compat, "IS_PADDLE_2", True)
    ties_and_extremes = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 7e4, -3.4e38, 1e-8, np.inf, np.nan]
    values = np.array([*ties_and_extremes, *np.random.default_rng(0).normal(size=200)], np.float32)
    x = paddle.to_tensor(values, stop_gradient=False)
    y = compat.round_to_half(x, dtype)
    y.backward(paddle.to_tensor(values))
    for ours in (y, x.grad):
        np.testing.assert_array_equal(ours.numpy(), torch.tensor(values).to(getattr(torch, dtype)).float())


def test_the_loss_scale_rescues_gradients_that_would_underflow():
    def gradient(scale):
        layer = paddle.nn.Linear(1, 1)
        with Precision("fp16", emulated=True).applied_to(layer):
            (layer(paddle.ones([1, 1])).sum() * 1e-9 * scale).backward()
        return layer.weight.grad.item() / scale

    assert (gradient(1), gradient(2**16)) == (0, pytest.approx(1e-9, rel=1e-2))


def test_an_overflowed_step_changes_only_the_scale():
    task = make_task(tiny_config(), *FP16, f"train.loss_scale={2**40}")
    step = make_step(task)
    before = weights_of(step.model)
    assert step(task.synthetic_batch(4, True), 0, 0.1).skipped == "overflow"
    assert step.loss_scale.value == 2**39
    assert all(np.array_equal(array, before[key]) for key, array in weights_of(step.model).items())
    assert all(not slot.numpy().any() for slot in step.optimizers["main"].state().values())


def test_clipping_sees_the_unscaled_gradient():
    updates = []
    for settings in ([], [*FP16, "train.loss_scale=1024"]):
        task = make_task(TOY, "optimizer.name=sgd", "optimizer.clip_norm=0.01", *settings)
        step = make_step(task)
        before = weights_of(step.model)
        step(task.synthetic_batch(4, True), 0, 1.0)
        updates.append(np.concatenate([(array - before[key]).ravel() for key, array in weights_of(step.model).items()]))
    assert np.linalg.norm(updates[1]) == pytest.approx(0.01, rel=1e-3)
    assert relative_error(*updates) < 0.01


def test_training_recovers_from_overflow_and_resumes_with_its_scale():
    settings = [*FP16, f"train.loss_scale={2**28}", "train.loss_scale_interval=3", "train.epochs=12"]
    whole = zoo.train(TOY, overrides=settings)
    scales = [record["loss_scale"] for record in whole.history if "loss" in record]
    assert whole.summary["skipped_steps"]["overflow"] > 10  # more than would end a run, were they the model's fault
    assert (np.diff(scales) > 0).any()
    assert whole.metrics["mae"] < 0.5 * next(record["mae"] for record in whole.history if "mae" in record)
    zoo.train(TOY, overrides=[*settings, "train.max_steps=20"], out="parts")
    parts = zoo.train(TOY, overrides=settings, out="parts", resume=True)
    for key in ("weights_sha256", "loss_scale", "skipped_steps"):
        assert parts.summary[key] == whole.summary[key]


def test_the_scale_never_falls_below_one():
    scale = LossScale(1.5, interval=2)
    scale.overflowed()
    assert scale.value == 1


def test_without_emulation_a_cpu_says_so_once_and_runs_float32(photos, capsys):
    half = train_tiny(photos, "train.amp=fp16", "train.max_steps=2")
    assert capsys.readouterr().out.count("no half-precision kernels") == 1
    assert half.summary["weights_sha256"] == train_tiny(photos, "train.max_steps=2").summary["weights_sha256"]
