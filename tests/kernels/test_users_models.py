"""A user's model gets stock Paddle's answer: with hooks, several backward passes, `paddle.grad` and threads."""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from paddle import nn
from PIL import Image

import zoo
from tests.support import kernels_taken, make_step, make_task, train_tiny, weights_of
from zoo import kernels
from zoo.cv.classification.task import Classification
from zoo.kernels import ops

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))
HERE = "tests.kernels.test_users_models"


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2D(3, 4, 3, 2), nn.ReLU(), nn.Conv2D(4, 4, 1))

    def forward(self, x):
        return self.layers(x)


class Net(nn.Layer):
    def __init__(self, num_classes, habit="none"):
        super().__init__()
        self.blocks = nn.Sequential(Block())
        self.out, self.habit = nn.Linear(4, num_classes), habit

    def forward(self, images):
        with paddle.enable_grad():
            images.stop_gradient = False
            maps = self.blocks(images)
            logits = self.out(maps.tanh().mean([2, 3]))
            if self.habit == "reverses" and paddle.in_dynamic_mode():
                maps.register_hook(lambda gradient: -2 * gradient)
            if self.habit == "goes_back_twice" and self.training and paddle.in_dynamic_mode():
                logits.square().sum().backward(retain_graph=True)
            if self.habit in ("attends", "penalises"):
                flags = {"retain_graph": True, "create_graph": self.habit == "penalises"}
                (slope,) = paddle.grad(logits[:, 0].sum(), images, **flags)
                logits = logits * (1 + 100 * slope.square().sum([1, 2, 3]).unsqueeze(1))
        return logits


class Penalised(Classification):
    def loss_weights(self, batch):
        return dict.fromkeys(("cross_entropy", "penalty"), len(batch["label"]))

    def loss(self, model, inputs):
        images = self.images(inputs)
        images.stop_gradient = False
        (slope,) = paddle.grad(model(images)[:, 0].sum(), images, create_graph=True)
        return {**super().loss(model, inputs), "penalty": slope.square().sum()}


def update_of(habit, *overrides):
    own = [f"model.name={HERE}:Net", f"model.args.habit={habit}", "model.num_classes=3", "optimizer.name=sgd"]
    task = make_task("vgg16", *own, *overrides, demo=True)
    step = make_step(task)
    before = weights_of(step.model)
    assert step(task.random_batch(4, True, np.random.default_rng(0)), 0, 1.0).skipped is None
    return np.concatenate([(array - before[name]).ravel() for name, array in weights_of(step.model).items()])


@pytest.mark.parametrize("habit", ["reverses", "goes_back_twice", "attends", "penalises"])
def test_the_update_is_stock_paddles(habit):
    with kernels_taken() as taken:
        fast = update_of(habit)
    stock = update_of(habit, "cpu.kernels=false")
    assert taken and np.abs(stock - update_of("none")).max() > 1e-3
    np.testing.assert_allclose(fast, stock, atol=1e-5)


def test_a_hook_on_a_recomputed_block_counts():
    np.testing.assert_allclose(update_of("reverses", "train.recompute=true"), update_of("reverses"), atol=1e-5)


@pytest.mark.parametrize("habit", ["goes_back_twice", "attends", "penalises"])
def test_recomputation_refuses_a_second_pass(habit):
    with pytest.raises(zoo.InputError, match="set train.recompute=false"):
        update_of(habit, "train.recompute=true")


def test_a_loop_of_ones_own_may_go_back_after_the_block():
    layer, found = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 2)), []
    for on in (True, False):
        x = paddle.to_tensor(np.random.default_rng(0).normal(size=(4, 3)), "float32", stop_gradient=False)
        with kernels.tuned(layer, on):
            y = ops.softmax(layer(x))
        y.register_hook(lambda gradient: gradient.clip(0, 1))
        (slope,) = paddle.grad(y[:, 0].sum(), x, retain_graph=True)
        assert layer[0].weight.grad is None
        y.square().sum().backward(retain_graph=True)
        y[:, 1].sum().backward()
        found.append(np.concatenate([tensor.numpy().ravel() for tensor in (slope, x.grad, layer[0].weight.grad)]))
        layer[0].weight.clear_gradient(False)
    np.testing.assert_allclose(*found, atol=1e-6)


def test_in_a_loop_of_ones_own_a_second_derivative_is_refused():
    layer, x = nn.Linear(3, 2), paddle.to_tensor([[1.0, 2, 3]], stop_gradient=False)
    with pytest.raises(zoo.InputError, match="create_graph=True.*outside zoo.kernels.tuned"), kernels.tuned(layer):
        paddle.grad(layer(x), x, create_graph=True)


def test_a_forward_that_is_set_on_a_layer_is_kept():
    layer = nn.Linear(3, 2)
    layer.forward = own = lambda x: x + 1
    with kernels.tuned(layer):
        assert layer(paddle.ones([1, 3])).tolist() == [[2, 2, 2]]
    assert layer.forward is own


@pytest.mark.parametrize(
    "own",
    [[f"task={HERE}:Penalised", f"model.name={HERE}:Net"], [f"model.name={HERE}:Net", "model.args.habit=penalises"]],
)
def test_a_gradient_penalty_saves_and_resumes(photos, own):
    whole = train_tiny(photos, *own, "train.max_steps=6")
    train_tiny(photos, *own, "train.max_steps=2", out="run")
    resumed = train_tiny(photos, *own, "train.max_steps=6", out="run", resume=True)
    assert (whole.summary["status"], whole.summary["skipped_steps"]) == ("finished", {})
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]


def test_threads_that_overlap_leave_no_wrapper_and_do_not_share_one():
    layer, entered, left = nn.Linear(3, 2), threading.Event(), threading.Event()

    def outlast():
        with kernels.tuned(layer):
            entered.set()
            left.wait(60)
            layer(paddle.ones([1, 3]))

    with kernels_taken() as taken, ThreadPoolExecutor() as pool:
        with kernels.tuned(layer):
            other = pool.submit(outlast)
            entered.wait(60)
        layer(paddle.ones([1, 3]))
        assert taken == []
        left.set()
        other.result()
    assert taken == ["linear"] and "forward" not in vars(layer)


@pytest.mark.parametrize("is_export", [False, True])
def test_predict_from_several_threads(photos, is_export):
    folder, files = train_tiny(photos, "train.max_steps=4"), sorted(photos.glob("val/*/*.png"))
    if is_export:
        folder.export(folder := "export")
    expected = [zoo.load(folder).predict(file)[0]["score"] for file in files[:4]]
    runs, settings = [zoo.load(folder), zoo.load(folder)], (Image.MAX_IMAGE_PIXELS, warnings.filters[:])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(lambda n: runs[n >= 100].predict(files[n % 4])[0]["score"], range(120)))
    finally:
        sys.setswitchinterval(interval)
    assert found == pytest.approx(expected * 30, rel=1e-5)
    assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == settings
    assert is_export or not any("forward" in vars(layer) for layer in runs[0].model.sublayers())
