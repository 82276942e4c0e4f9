"""Several updates in a step, on the GAN of examples/adversarial."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import paddle
import pytest

import zoo
from tests.support import ROOT, make_step, make_task, relative_error, weights_of
from zoo.experiment import ScheduleConfig
from zoo.runs.weights import to_arrays

RING = ROOT / "examples" / "adversarial" / "ring.yaml"
SHORT = ["train.max_steps=8", "log.every_steps=1", "log.visualdl=false", "checkpoint.every_steps=4", "model.hidden=8"]
BATCH = {"point": np.random.default_rng(0).normal(size=(8, 2)).astype(np.float32)}
RATES = {"critic": 0.01, "generator": 0.002}


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


def gan(*overrides, **changes):
    """`changes` replace fields of the generator's update."""
    task = make_task(RING, "model.hidden=8", "model.critic_steps=2", *overrides)
    critic, generator = task.architecture.updates()
    task.architecture.updates = lambda: [critic, replace(generator, **changes)]
    return task


def changed_layers(step, index):
    before = weights_of(step.model)
    result = step(BATCH, index, RATES)
    return result, {path.split(".")[0] for path, now in weights_of(step.model).items() if (now != before[path]).any()}


def test_the_steps_equal_a_plain_loop_in_pytorch(monkeypatch):
    torch = pytest.importorskip("torch")
    noise = np.random.default_rng(1).normal(size=(8, 4)).astype(np.float32)
    share = np.random.default_rng(2).random((8, 1)).astype(np.float32)
    monkeypatch.setattr(paddle, "randn", lambda shape: paddle.to_tensor(noise))
    monkeypatch.setattr(paddle, "rand", lambda shape: paddle.to_tensor(share))
    step = make_step(gan("model.pool_size=0", "optimizer.name=momentum", "generator_optimizer.name=sgd"))
    theirs = {path: torch.tensor(array, requires_grad=True) for path, array in weights_of(step.model).items()}
    start = weights_of(step.model)

    def run(name, x):
        for layer in (0, 2, 4):
            x = x @ theirs[f"{name}.{layer}.weight"] + theirs[f"{name}.{layer}.bias"]
            x = x.tanh() if layer < 4 else x
        return x

    def descend(optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    critic, generator = (
        torch.optim.SGD([x for path, x in theirs.items() if path.startswith(name)], RATES[name], momentum)
        for name, momentum in (("critic", 0.9), ("generator", 0))
    )
    real, z, t = map(torch.tensor, (BATCH["point"], noise, share))
    for index in range(4):
        fake = run("generator", z).detach()
        between = (t * real + (1 - t) * fake).requires_grad_()
        (slope,) = torch.autograd.grad(run("critic", between).sum(), between, create_graph=True)
        penalty = 0.1 * ((slope.norm(dim=1) - 1) ** 2).mean()
        descend(critic, (run("critic", fake) - run("critic", real)).mean() + penalty)
        if index % 2:
            descend(generator, -run("critic", run("generator", z)).mean())
        assert step(BATCH, index, RATES).losses["penalty"] == pytest.approx(penalty.item(), rel=1e-4)
    ours = np.concatenate([(now - start[path]).ravel() for path, now in weights_of(step.model).items()])
    expected = np.concatenate([(x.detach().numpy() - start[path]).ravel() for path, x in theirs.items()])
    assert relative_error(ours, expected) < 1e-3


def test_an_update_runs_when_it_is_due_and_a_logged_term_is_no_part_of_the_loss():
    step = make_step(gan())
    result, changed = changed_layers(step, 0)
    assert (changed, set(result.losses), result.logged) == ({"critic"}, {"critic", "penalty"}, {})
    result, changed = changed_layers(step, 1)
    assert (changed, set(result.logged)) == ({"critic", "generator"}, {"radius"})
    assert set(result.losses) == {"critic", "penalty", "generator"}
    assert all(parameter.grad is None and not parameter.stop_gradient for parameter in step.model.parameters())


def test_a_bad_update_leaves_the_earlier_ones_and_ends_the_step():
    step = make_step(gan(loss=lambda model, inputs: {"generator": model.generator(paddle.ones([1, 4])).sum() * np.nan}))
    result, changed = changed_layers(step, 1)
    assert (result.skipped, changed) == ("non-finite", {"critic"})

    pool = to_arrays(step.rank_state["pool"].state())["points"].copy()
    before = weights_of(step.model)
    result = step({"point": BATCH["point"] * np.nan}, 3, RATES)
    assert (result.skipped, list(result.gradient_norms)) == ("non-finite", ["critic"])
    np.testing.assert_equal(weights_of(step.model), before)
    np.testing.assert_equal(step.rank_state["pool"].state()["points"], pool)


def test_each_update_draws_random_numbers_of_its_own(monkeypatch):
    drawn, real = [], paddle.randn
    monkeypatch.setattr(paddle, "randn", lambda shape: drawn.append(real(shape)) or drawn[-1])
    make_step(gan())(BATCH, 1, RATES)
    assert len(drawn) == 2 and not np.allclose(*(noise.numpy() for noise in drawn))


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"name": "critic"}, "each with a unique name"),
        ({"every": 0}, "has every=0"),
        ({"layers": ("generater",)}, "trains `generater`, but .* such as generator, critic"),
        ({"loss": lambda model, inputs: paddle.ones([])}, "returned a Tensor; return a dict"),
        ({"loss": lambda model, inputs: {"extra": paddle.ones([])}}, "term `extra`, but its `loss_weights` has only"),
        ({"loss": lambda model, inputs: {"generator": paddle.ones([8])}}, r"has the shape \[8\]"),
        ({"loss": lambda model, inputs: {"generator": 1.0}}, "is not a tensor"),
        ({"loss": lambda model, inputs: {"critic": paddle.ones([])}}, "Two of the model's updates have the term"),
    ],
)
def test_a_broken_contract_gets_a_sentence(changes, sentence):
    with pytest.raises(zoo.InputError, match=sentence):
        make_step(gan(**changes))(BATCH, 1, RATES)


def test_an_update_may_have_no_term_at_times():
    result, changed = changed_layers(make_step(gan(loss=lambda model, inputs: {})), 1)
    assert (result.skipped, changed) == (None, {"critic"})


def test_an_update_that_is_always_bad_ends_the_run_though_the_steps_between_are_good(monkeypatch):
    from adversarial.wgan import WGAN

    monkeypatch.setattr(WGAN, "generator_loss", lambda self, model, inputs: {"generator": paddle.full([], np.nan)})
    with pytest.raises(zoo.Diverged, match="at step 6, after 2 bad steps in a row: generator is nan"):
        zoo.train(RING, None, [*SHORT, "train.max_bad_steps=2"])


def test_a_step_that_fails_between_two_updates_is_not_saved(monkeypatch):
    from adversarial.wgan import WGAN

    def loss(self, model, inputs):
        if len(inputs.host["point"]) == 64:  # and not in the memory probe
            raise RuntimeError("the generator broke")
        return real(self, model, inputs)

    real = WGAN.generator_loss
    monkeypatch.setattr(WGAN, "generator_loss", loss)
    with pytest.raises(RuntimeError, match="the generator broke"):
        zoo.train(RING, None, [*SHORT, "checkpoint.every_steps=null"], out="run")
    assert not list(Path("run/checkpoints").iterdir())


def test_each_update_follows_its_own_schedule(monkeypatch):
    from adversarial.wgan import WGAN

    halving = ScheduleConfig(name="piecewise", unit="steps", milestones=(4,), gamma=0.5)
    real = WGAN.updates
    monkeypatch.setattr(WGAN, "updates", lambda self: [real(self)[0], replace(real(self)[1], schedule=halving)])
    history = zoo.train(RING, None, [*SHORT, "schedule.name=constant"]).history
    assert [record["lr/generator"] for record in history] == [0.001] * 4 + [0.0005] * 4
    assert {record["lr/critic"] for record in history} == {0.003}
    assert [record["step"] for record in history if "log/radius" in record] == [3, 6]


@pytest.mark.parametrize(
    "nproc", [1, pytest.param(2, marks=pytest.mark.skipif(sys.platform != "linux", reason="ranks need Linux"))]
)
def test_it_resumes_exactly(nproc):
    """From step 4 of 8, between two updates of the generator, with a pool on each rank."""
    whole = zoo.train(RING, None, SHORT, out="whole", nproc=nproc)
    shutil.copytree("whole", "resumed")
    shutil.rmtree("resumed/checkpoints/step-00000008")
    resumed = zoo.train(RING, None, SHORT, out="resumed", resume=True, nproc=nproc)
    assert (whole.summary["status"], whole.metrics, whole.summary["best"]) == ("finished", {}, None)
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]
    state = "checkpoints/step-00000008/state.safetensors"
    assert Path("resumed", state).read_bytes() == Path("whole", state).read_bytes()
    assert f"rank.{nproc - 1}/pool/points".encode() in Path("whole", state).read_bytes()
    assert resumed.history[3] == whole.history[3] and resumed.history[4]["ips"] != whole.history[4]["ips"]


def test_the_estimate_counts_every_optimiser_and_the_penalty():
    settings = ["model.hidden=256", "train.batch_size=2048", "generator_optimizer.name=sgd"]
    report = zoo.estimate(RING, overrides=settings, verify=True)
    critic_bytes = 4 * (3 * 256 + 257 * 256 + 257)
    assert report["parts"]["optimizer_state"] == 2 * critic_bytes
    training = report["verification"]["training"]
    assert training["predicted_bytes"] == pytest.approx(training["measured_bytes"], rel=0.25)


def test_updates_without_a_penalty_are_traced(monkeypatch):
    from adversarial.wgan import WGAN

    def updates(self):
        critic, generator = real(self)
        first_order = replace(critic, loss=lambda model, x: {"critic": model.critic(x["point"]).sum()})
        return [replace(first_order, second_order=False), generator]

    real = WGAN.updates
    monkeypatch.setattr(WGAN, "updates", updates)
    report = zoo.estimate(RING, overrides=["model.hidden=256", "train.batch_size=2048"], verify=True)
    training = report["verification"]["training"]
    assert report["method"] == "traced"
    assert training["predicted_bytes"] == pytest.approx(training["measured_bytes"], rel=0.05)
