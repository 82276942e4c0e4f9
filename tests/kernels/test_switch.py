"""When the fast paths are taken, and that nothing but the time differs."""

import gc

import numpy as np
import paddle
import pytest
from paddle import nn

from tests.support import kernels_taken, make_step, make_task, relative_error
from zoo import kernels
from zoo.errors import SetupError
from zoo.kernels import ops, switch
from zoo.runtime import accelerator

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))
STILL = {  # without dropout, whose masks the two sides draw differently
    "vgg16": "model.batch_norm=false model.dropout=0",
    "se_resnext50": "model.zero_init_residual=true",
    "deeplabv3p": "model.dropout=0 model.norm=group data.image_size=49",
    "mask_rcnn": "",
    "cascade_rcnn": "",
    "retinanet": "",
    "ctcn": "model.dropout=0 model.width=0.125",
    "lstm_ptb": "",
    "transformer_base": "",
}


def is_fast(function, x):
    with kernels_taken() as taken:
        function(x)
    return bool(taken)


def leaf(*shape, dtype="float32"):
    return paddle.to_tensor(np.random.default_rng(0).normal(size=shape), dtype, stop_gradient=False)


@pytest.mark.parametrize("name", STILL)
def test_a_step_is_the_same_with_them_as_without(name):
    found = []
    for on in (True, False):
        task = make_task(name, f"cpu.kernels={on}", "optimizer.name=momentum", *STILL[name].split(), demo=True)
        step = make_step(task)
        batch = task.random_batch(2 * task.count(task.synthetic_batch(1, True)), True, np.random.default_rng(0))
        result = step(batch, 0, 1e-3)
        velocities = np.concatenate([slot.numpy().ravel() for slot in step.optimizers["main"].state().values()])
        found.append((result, velocities))
    (fast, fast_velocities), (plain, velocities) = found
    assert fast.losses == pytest.approx(plain.losses, rel=1e-5)
    assert fast.gradient_norm == pytest.approx(plain.gradient_norm, rel=1e-3)
    assert 0 < np.linalg.norm(fast_velocities - velocities) < 5e-3 * np.linalg.norm(velocities)


def test_they_are_taken_only_when_switched_on_and_available(monkeypatch):
    layer = nn.Linear(3, 2)
    assert not is_fast(layer, leaf(4, 3))
    with kernels.tuned(layer, enabled=False):
        assert not is_fast(layer, leaf(4, 3)) and not is_fast(ops.relu, leaf(3))
    with kernels.tuned(layer):
        assert is_fast(layer, leaf(4, 3))
        assert not is_fast(ops.relu, leaf(3, dtype="float64"))
        monkeypatch.setattr(switch, "obstacle", lambda: "no library")
        assert not is_fast(layer, leaf(4, 3))
    assert "forward" not in vars(layer)


@pytest.mark.parametrize(
    "settings",
    [
        {"padding": "SAME"},
        {"padding": [1, 0, 2, 1]},
        {"padding": 1, "padding_mode": "reflect"},
        {"data_format": "NHWC"},
    ],
)
def test_settings_that_they_lack_are_left_to_paddle(settings):
    layer, x = nn.Conv2D(6, 2, 3, **settings), leaf(1, 6, 6, 6)
    expected = layer(x).numpy()
    with kernels.tuned(layer):
        assert np.array_equal(layer(x).numpy(), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda: (nn.Conv2D(3, 2, 3), leaf(1, 4, 6, 6)),
        lambda: (nn.Linear(3, 2), leaf(2, 4)),
        lambda: (nn.LayerNorm(3), leaf(2, 4)),
    ],
)
def test_a_wrong_shape_is_still_an_error(call):
    layer, x = call()
    with kernels.tuned(layer), pytest.raises(ValueError):
        layer(x)


def test_views_are_read_as_they_appear():
    x = leaf(4, 6, 3)
    with kernels.tuned(nn.Identity()):
        for view in (x[1:3], x[:, ::2], x.transpose([2, 0, 1])):
            assert np.array_equal(ops.relu(view).numpy(), np.maximum(view.numpy(), 0))
            with paddle.no_grad():
                assert np.array_equal(ops.relu(view).numpy(), np.maximum(view.numpy(), 0))


@pytest.mark.parametrize("function", [ops.softmax, ops.log_softmax, lambda x: ops.max_pool2d(x, 2, 2)])
def test_a_nan_is_not_swallowed(function):
    x = paddle.full([1, 17, 4, 4], np.nan)
    with kernels.tuned(nn.Identity()):
        assert not np.isfinite(function(x).numpy()).any()


@pytest.mark.parametrize("upscale", [True, False])
def test_dropout_follows_the_seed_and_keeps_its_share(upscale):
    def dropped(seed):
        paddle.seed(seed)
        x = paddle.ones([301, 1001])
        x.stop_gradient = False
        with kernels_taken() as taken, kernels.tuned(nn.Identity()):
            y = ops.dropout(x, 0.3, True, upscale)
        y.sum().backward()
        assert taken and np.array_equal(x.grad.numpy(), y.numpy())
        return y.numpy()

    y = dropped(1)
    assert np.unique(y) == pytest.approx([0, 1 / 0.7 if upscale else 1], rel=1e-4)
    assert abs((y == 0).mean() - 0.3) < 0.003 and abs(np.corrcoef(y.ravel()[1:], y.ravel()[:-1])[0, 1]) < 0.006
    assert np.array_equal(y, dropped(1)) and relative_error(y, dropped(2)) == 1


@pytest.mark.parametrize("single_pass", [True, False])
def test_changing_what_the_gradient_needs_is_refused(single_pass):
    layer = nn.Linear(3, 2)
    with pytest.raises(SetupError, match="in place"), kernels.tuned(layer, single_pass=single_pass):
        x = leaf(4, 3) * 1
        y = layer(x).sum()
        x.scale_(2)
        y.backward()


def test_a_users_loss_may_differentiate_twice():
    plain = make_task("vgg16", demo=True)

    class Penalised(type(plain)):
        def loss(self, model, inputs):
            terms = super().loss(model, inputs)
            paddle.grad(terms["cross_entropy"], model.fc1.weight, retain_graph=True)
            return terms

    task = Penalised(plain.config, plain.description)
    assert make_step(task)(task.synthetic_batch(2, True), 0, 1e-3).skipped is None


@pytest.mark.parametrize("single_pass", [True, False])
def test_memory_is_freed_without_the_garbage_collector(single_pass):
    layer = nn.Sequential(nn.Conv2D(3, 4, 3), nn.ReLU(), nn.GroupNorm(2, 4), nn.Dropout())
    gc.collect()
    gc.disable()
    try:
        before = accelerator.allocated_bytes()
        with kernels.tuned(layer, single_pass=single_pass):
            layer(leaf(2, 3, 40, 40))
            assert accelerator.allocated_bytes() == before
            loss = layer(leaf(2, 3, 40, 40).detach()).sum()
        loss.backward()
        assert accelerator.allocated_bytes() - before < 2 * 4 * 38 * 38  # a quarter of one map, though `loss` is alive
    finally:
        gc.enable()
