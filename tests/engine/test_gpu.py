"""Checks that need a CUDA card: `pytest -m gpu`."""

import paddle
import pytest

import zoo
from tests.support import train_tiny
from zoo.engine.precision import Precision

HAS_CARD = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not HAS_CARD, reason="no CUDA card")]


@pytest.fixture(autouse=True)
def on_the_card():
    zoo.prepare("gpu")
    yield
    zoo.prepare("cpu", threads=1)


def test_layers_compute_in_half_and_keep_float32_weights():
    layer, precision = paddle.nn.Conv2D(3, 8, 3), Precision("fp16")
    with precision.applied_to(layer), precision.autocast():
        y = layer(paddle.randn([2, 3, 8, 8]))
        probabilities = paddle.nn.functional.softmax(y)
    y.astype("float32").sum().backward()
    assert y.dtype == paddle.float16
    assert probabilities.dtype == layer.weight.grad.dtype == layer.bias.grad.dtype == paddle.float32


@pytest.mark.parametrize("amp", ["fp16", "auto"])
def test_the_demo_reaches_its_accuracy(amp):
    run = zoo.train("vgg16", overrides=["device=gpu", f"train.amp={amp}"], quiet=True)
    assert run.summary["precision"] in ("fp16", "bf16")
    assert run.metrics["top1"] >= 0.95


def test_overflowed_steps_are_skipped_and_lower_the_scale(photos):
    summary = train_tiny(photos, "device=gpu", "train.amp=fp16", f"train.loss_scale={2**30}", "train.epochs=10").summary
    assert 0 < summary["skipped_steps"]["overflow"] < summary["steps"]
    assert summary["loss_scale"] == 2 ** (30 - summary["skipped_steps"]["overflow"])


@pytest.mark.skipif(paddle.__version__.startswith("2."), reason="Paddle 2.6 cannot reset the peak")
@pytest.mark.parametrize("config", ["vgg16", "se_resnext50"])
@pytest.mark.parametrize("setting", ["train.amp=off", "train.amp=fp16", "train.recompute=true"])
def test_the_estimate_covers_the_cards_peak(config, setting):
    report = zoo.estimate(config, overrides=["train.batch_size=16", setting], device="gpu", verify=True)
    tensors = report["verification"]["training"]["predicted_bytes"]
    assert 0.85 * tensors <= report["measured_peak_bytes"] <= report["peak_bytes"] - report["allowances"]["context"]


@pytest.mark.parametrize("config", ["vgg16", "deeplabv3p", "transformer_base"])
@pytest.mark.parametrize(
    "lever", ["gpu.tune=true", "gpu.deterministic=true", "train.amp_level=O2", "train.to_static=true"]
)
def test_the_speed_levers_leave_the_loss_as_it_is(config, lever):
    losses = []
    for setting in ("gpu.tune=false", lever):
        narrow = ["model.heads=2"] * (config == "transformer_base")  # so that the heads suit the fused attention
        settings = ["device=gpu", "train.amp=fp16", "train.loss_scale=128", "train.max_steps=5", setting, *narrow]
        run = zoo.train(config, overrides=settings, quiet=True)
        losses.append(next(record["loss"] for record in run.history if "loss" in record))
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
