"""Mixed precision under Paddle's real `auto_cast`."""

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddle import nn

import zoo
from tests.device import card
from tests.device.steps import card_step, card_task, cost_of, on_the_cpu, random_batch, units
from tests.support import ROOT, relative_error, train_tiny, weights_of
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches
from zoo.engine.precision import CastLayers, Precision
from zoo.engine.step import build_model
from zoo.memory import probe
from zoo.runtime import accelerator, fused

O2 = Precision("fp16", level="O2")
both_levels = pytest.mark.parametrize("level", ["O1", "O2"])


def gradients_of(model, precision, *losses):
    """Each loss is a micro-batch."""
    model.clear_gradients(False)
    layers = CastLayers(model, precision)
    with layers.applied():
        for loss in losses:
            with precision.autocast():
                value = loss().astype("float32").sum()
            value.backward()
            layers.finish_backward()
    return {path: None if one.grad is None else one.grad.numpy() for path, one in model.named_parameters()}


@both_levels
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv2D(4, 4, 3),
        lambda: nn.Conv2D(4, 4, 3, groups=4),
        lambda: nn.Conv2DTranspose(4, 4, 2),
        lambda: nn.Sequential(nn.Linear(6, 6), nn.GroupNorm(2, 4), nn.BatchNorm2D(4)),
    ],
)
def test_layers_give_half_maps_and_keep_float32_weights(make, level):
    layer, precision = make(), Precision("bf16", level=level)
    with precision.applied_to(layer), precision.autocast():
        y = layer(paddle.randn([2, 4, 6, 6]))
        probabilities = paddle.nn.functional.softmax(y)
    assert (y.dtype, probabilities.dtype) == (paddle.bfloat16, paddle.float32)
    assert {parameter.dtype for parameter in layer.parameters()} == {paddle.float32}
    assert all("weight" not in vars(one) and "forward" not in vars(one) for one in layer.sublayers(include_self=True))


@both_levels
def test_depthwise_layers_avoid_the_kernel_that_adds_up_in_the_half_type(level):
    layer, x = nn.Conv2D(4, 4, 3, padding=2, dilation=2, groups=4), paddle.randn([2, 4, 6, 6])
    with card.counted() as counts:
        found = gradients_of(layer, Precision("bf16", level=level), lambda: layer(x))
    assert {name for name, _ in counts.kernels if "conv" in name} == {"conv2d", "conv2d_grad"}
    with card.counted() as counts:
        expected = gradients_of(layer, Precision(), lambda: layer(x))
    assert ("depthwise_conv2d_grad", "float32") in counts.kernels
    assert relative_error(found["weight"], expected["weight"]) < 0.02


def test_level_o2_gives_the_gradients_of_paddles_own_o2():
    x, models = paddle.randn([4, 3, 8, 8]), []
    for _ in range(2):
        paddle.seed(0)
        models.append(nn.Sequential(nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 5)))
    ours, theirs = models
    paddle.amp.decorate(theirs, level="O2")
    with paddle.amp.auto_cast(level="O2"):
        logits = theirs(x)
    logits.astype("float32").square().sum().backward()
    found = gradients_of(ours, O2, lambda: ours(x).astype("float32").square())
    for path, parameter in theirs.named_parameters():
        if not parameter.stop_gradient:
            assert found[path].dtype == np.float32
            np.testing.assert_array_equal(found[path], parameter.grad.astype("float32").numpy(), path)


def test_level_o2_casts_in_buckets_and_not_for_each_tensor():
    casts = {}
    for level in ("O1", "O2"):
        task = card_task("transformer_base", "train.amp=bf16", f"train.amp_level={level}")
        step, batch = card_step(task, 2), random_batch(task, 2)
        step(batch, 0, 1e-3)
        casts[level] = sum(count for (name, _), count in cost_of(step, batch).counts.kernels.items() if name == "cast")
    assert casts["O2"] < casts["O1"] / 2


def test_master_weights_take_updates_too_small_for_the_half_type():
    task = card_task("lstm_series", "train.amp=bf16", "train.amp_level=O2", "optimizer.name=sgd")
    step = card_step(task, 2)
    before = step.model.output.weight.numpy()
    step(random_batch(task, 2), 0, 1e-4)
    change = np.abs(step.model.output.weight.numpy() / before - 1)
    assert 0 < np.median(change) < 2**-12


def test_micro_batches_add_up_in_float32_at_level_o2():
    layer = nn.Linear(1, 1, bias_attr=False)
    found = gradients_of(layer, O2, *(lambda x=x: layer(paddle.full([1, 1], x)) for x in (60000.0, 60000.0, 1.0)))
    assert found["weight"].item() == 120001  # too large for fp16, and too fine


@given(st.integers(1, 40), st.lists(st.integers(0, 3), min_size=1, max_size=6))
def test_unused_tied_and_repeated_weights_at_level_o2(bucket_values, calls):
    paddle.seed(0)
    model = nn.LayerList([nn.Linear(3, 3) for _ in range(4)])
    model[3].weight = model[0].weight
    x = paddle.randn([2, 3])

    def loss():
        return sum(model[index](x).astype("float32").square() for index in calls)

    expected = gradients_of(model, Precision(), loss, loss)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused, "BUCKET_VALUES", bucket_values)
        found = gradients_of(model, O2, loss, loss)
    assert {path for path in found if found[path] is None} == {path for path in expected if expected[path] is None}
    assert all(relative_error(found[path], array) < 0.01 for path, array in expected.items() if array is not None)


def test_gradients_reach_the_master_weights_during_the_backward_pass(monkeypatch):
    """So that ranks can exchange them meanwhile."""
    monkeypatch.setattr(fused, "BUCKET_VALUES", 12)
    model, x, order = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), paddle.randn([2, 3]), []
    x.stop_gradient = False
    x.register_hook(lambda gradient: order.append("input"))
    model[1].weight.register_hook(lambda gradient: order.append("weight"))
    gradients_of(model, O2, lambda: model(x))
    assert order == ["weight", "input"]


def test_running_out_of_memory_at_any_call_of_level_o2_loses_nothing():
    task = card_task("lstm_series", "train.amp=bf16", "train.amp_level=O2")
    batch, plain = random_batch(task, 2), card_step(task, 1)
    plain(batch, 0, 1e-2)
    step = card_step(task, 2)
    step(batch, 0, 1e-2)
    cost = cost_of(step, batch)
    for call in range(1, cost.counts.kernels.total() - cost.bookkeeping + 1):
        step = card_step(task, 2)
        with card.changed(calls_to_oom=call):
            step(batch, 0, 1e-2)
        assert step.micro_batches.size == units(task, 1)
        np.testing.assert_equal(weights_of(step.model), weights_of(plain.model))


@both_levels
def test_two_updates_and_a_gradient_penalty(level, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    results = []
    for amp in ("off", "fp16"):
        settings = [f"train.amp={amp}", f"train.amp_level={level}", "model.critic_steps=1"]
        step = card_step(card_task(ROOT / "examples" / "adversarial" / "ring.yaml", *settings), 8)
        results.append(step(random_batch(step.task, 8), 0, 1e-4))
    assert len(results[1].gradient_norms) == 2
    assert results[1].gradient_norms == pytest.approx(results[0].gradient_norms, rel=0.02)


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_amp_needs_less_memory_than_float32_for_deeplab(norm):
    task = card_task("deeplabv3p", f"model.norm={norm}")
    single, half = (probe.measure_training(task, 4, 4, Precision(name)) for name in ("fp32", "fp16"))
    assert half < 0.8 * single


def test_a_card_that_is_really_full_halves_the_micro_batch():
    said = []
    task = card_task("deeplabv3p", "train.amp=bf16")
    step = card_step(task, 16, said.append)
    accelerator.empty_cache()
    with card.changed(capacity_bytes=card.state().used_bytes + (40 << 20)):
        assert step(random_batch(task, 16), 0, 1e-3).skipped is None
    assert said
    assert step.micro_batches.size < 16


@both_levels
@pytest.mark.parametrize("amp", ["fp16", "bf16"])
def test_evaluation_under_amp_gives_float32_results_near_the_exact_ones(amp, level):
    found, types = [], []
    for setting in ("off", amp):
        task = card_task("lstm_series", f"eval.amp={setting}", f"train.amp_level={level}")
        batch = task.architecture.random_batch(4, False, np.random.default_rng(0))
        with card.counted() as counts:
            ((_, predictions),) = Predictor(task, build_model(task), MicroBatches(task, 4, print)).run([batch])
        found.append(np.stack([prediction["change"] for prediction in predictions]))
        types.append({dtype for name, dtype in counts.kernels if name == "matmul"})
    assert types == [{"float32"}, {"float16" if amp == "fp16" else "bfloat16"}]
    assert found[1].dtype == np.float32
    assert 0 < relative_error(found[1], found[0]) < 0.03


def test_a_run_trained_at_level_o2_scores_the_same_on_the_cpu(photos):
    run = train_tiny(photos, "device=npu", "train.amp=bf16", "train.amp_level=O2")
    with on_the_cpu():
        assert zoo.load(run.path, ["device=cpu"]).evaluate()["metrics"] == pytest.approx(run.metrics)


@pytest.mark.parametrize(("amp", "level"), [("off", "O1"), ("fp16", "O1"), ("fp16", "O2")])
def test_only_layers_whose_bias_needs_a_cast_are_wrapped(amp, level):
    task = card_task("resnet18", f"train.amp={amp}", f"train.amp_level={level}")
    step, wrapped = card_step(task, 2), set()
    layers = dict(step.model.named_sublayers())
    step.model.register_forward_pre_hook(lambda *_: wrapped.update(n for n in layers if "forward" in vars(layers[n])))
    step(random_batch(task, 2), 0, 1e-3)
    assert wrapped == ({"fc"} if (amp, level) == ("fp16", "O1") else set())


@pytest.mark.parametrize("size", [297, 304])
def test_the_transformers_vocabulary_is_filled_up_for_tensor_cores(size, monkeypatch):
    widths, losses = [], []
    real = paddle.matmul
    monkeypatch.setattr(paddle, "matmul", lambda x, y, **how: widths.append(y.shape[0]) or real(x, y, **how))
    for amp in ("off", "fp16"):
        task = card_task("transformer_base", f"train.amp={amp}", f"data.vocabulary_size={size}")
        result = card_step(task, 2)(random_batch(task, 2), 0, 1e-3)
        losses.append((result.loss, result.gradient_norm, widths[-1]))
    assert [loss[2] for loss in losses] == [size, 304]
    assert losses[1][:2] == pytest.approx(losses[0][:2], rel=5e-3)
