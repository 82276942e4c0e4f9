"""What the engine promises, held for two optimisers and the pools: resuming, micro-batches, ranks and bad steps."""

import shutil
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file

import zoo
from tests.cv.image_translation.tiny import MODELS, SHORT, random_batch, randomise, settings_of, tiny_task
from tests.support import make_step, weights_of
from zoo.benchmarking import steps
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.runner import Workload
from zoo.cv.image_translation.cyclegan.pool import ImagePool
from zoo.engine.step import _snapshot
from zoo.runs.weights import to_arrays


def changes(step, batch, count=2):
    randomise(step.model)
    before = weights_of(step.model)
    for index in range(count):
        assert step(batch, index, 0.01).skipped is None
    return np.concatenate([(array - before[name]).ravel() for name, array in weights_of(step.model).items()])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("config", ["cyclegan", "stargan"])  # STGAN has BatchNorm
def test_micro_batches_change_no_update(config):
    task = tiny_task(config, "optimizer.name=sgd")
    assert_close(*(changes(make_step(task.with_config(), size), random_batch(task)) for size in (1, 3)))


@pytest.mark.slow
@pytest.mark.parametrize("config", MODELS)
def test_static_graphs_change_no_update(config):
    tasks = [tiny_task(config, "optimizer.name=sgd", f"train.to_static={on}") for on in (True, False)]
    assert_close(*(changes(make_step(task), random_batch(task)) for task in tasks))


@pytest.mark.slow
def test_a_benchmark_with_static_graphs_trains_the_generator_that_it_first_met_frozen():
    task = tiny_task("stargan")
    side = steps.Training(Workload(BenchmarkCase(config="stargan", to_static=True), task.config, task))
    before = weights_of(side.model)
    with side.resources:
        side.run(2)
    assert all((x != before[f"generator.{name}"]).any() for name, x in weights_of(side.model.generator).items())


def test_stgans_statistics_keep_their_share():
    def mean_after_a_step(momentum):
        task = tiny_task("stgan", f"model.norm_momentum={momentum}")
        step = make_step(task)
        step(random_batch(task), 0, 0.0)
        return weights_of(step.model)["generator.encoder.layers.0.norm._mean"]

    np.testing.assert_allclose(mean_after_a_step(0.75), mean_after_a_step(0) / 4, rtol=1e-4)


def train(config, out, *overrides, **options):
    return zoo.train(config, "faces", [*settings_of(config), *SHORT, *overrides], out=out, quiet=True, **options)


def state_of(run, step=4):
    return load_file(run.path / "checkpoints" / f"step-{step:08d}" / "state.safetensors")


@pytest.mark.parametrize(
    ("config", "nproc"),
    [
        ("cyclegan", 1),
        ("stargan", 1),
        pytest.param(
            "cyclegan", 2, marks=[pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="ranks")]
        ),
    ],
)
def test_a_run_resumes_with_both_optimisers_and_its_pools(config, nproc):
    zoo.sample(config, "faces")
    settings = ["checkpoint.every_steps=3", "train.amp=fp16", "train.amp_emulate=true", "train.loss_scale=16"]
    whole = train(config, "whole", *settings, nproc=nproc)
    shutil.copytree("whole", "resumed")
    shutil.rmtree("resumed/checkpoints/step-00000004")
    resumed = train(config, "resumed", *settings, resume=True, nproc=nproc)
    assert (resumed.summary["weights_sha256"], resumed.summary["skipped_steps"]) == (
        whole.summary["weights_sha256"],
        {},
    )
    state = state_of(whole)
    np.testing.assert_equal(state_of(resumed), state)
    assert {"optimizer.generator", "optimizer.discriminator"} <= {key.partition("/")[0] for key in state}
    assert (f"rank.{nproc - 1}/pool_b/2" in state) == (config == "cyclegan")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ranks need Linux")
def test_two_ranks_that_recompute_learn_and_score_as_one_process():
    """The generator runs twice in a pass, so its gradients are not whole when they first arrive."""
    zoo.sample("stargan", "faces")
    settings = ["optimizer.name=sgd", "optimizer.lr=0.01", "eval.batch_size=8"]
    alone = train("stargan", "alone", *settings)
    together = train("stargan", "together", *settings, "train.recompute=true", "distributed.bucket_size=1024", nproc=2)
    assert together.metrics == pytest.approx(alone.metrics, rel=1e-3, abs=1e-3)  # a few pixels round the other way
    for name, expected in weights_of(alone.model).items():
        np.testing.assert_allclose(weights_of(together.model)[name], expected, atol=1e-4, err_msg=name)


def pools_of(step):
    return {name: to_arrays(pool.state()) for name, pool in step.rank_state.items()}


@pytest.mark.parametrize(
    ("config", "spoiled", "changed"),
    [
        ("cyclegan", "generator", set()),
        ("cyclegan", "discriminator", {"generator"}),
        ("stargan", "discriminator", set()),
        ("stargan", "generator", {"discriminator"}),
    ],
)
def test_a_bad_update_is_skipped_with_the_one_after_it_and_leaves_the_pools(config, spoiled, changed):
    task = tiny_task(config)
    sound = getattr(task.architecture, f"{spoiled}_loss")
    factors = [1.0]
    setattr(
        task.architecture, f"{spoiled}_loss", lambda *given: {name: x * factors[0] for name, x in sound(*given).items()}
    )
    step = make_step(task)
    step(random_batch(task), 0, 0.01)
    before, pools = weights_of(step.model), pools_of(step)
    factors[0] = np.nan
    assert step(random_batch(task, 1), 1, 0.01).skipped == "non-finite"
    moved = {name for name, array in weights_of(step.model).items() if (array != before[name]).any()}
    assert {name.split(".")[0].split("_")[0] for name in moved} == changed
    np.testing.assert_equal(pools_of(step), pools)


def test_the_discriminators_see_what_the_generators_made_before_their_update():
    task = tiny_task("cyclegan", "cpu.kernels=false")
    step = make_step(task)
    batch = random_batch(task)
    real = paddle.to_tensor(batch["image_a"].transpose(0, 3, 1, 2) / np.float32(127.5) - 1)
    made = step.model.generator_a_to_b(real).numpy().transpose(0, 2, 3, 1)
    step(batch, 0, 0.1)
    np.testing.assert_allclose(list(pools_of(step)["pool_b"].values()), made, atol=1e-4)


def test_a_full_pool_gives_back_each_earlier_image_equally_often_and_is_not_copied_for_an_update():
    pool = ImagePool(4)
    assert [pool.exchange(np.array([n]), 0.99).item() for n in range(4)] == [0, 1, 2, 3]
    draws = np.arange(8) / 8 + 1 / 16
    assert [pool.exchange(np.array([10 + n]), draw).item() for n, draw in enumerate(draws)] == [
        10,
        11,
        12,
        13,
        0,
        1,
        2,
        3,
    ]
    state = pool.state()
    assert [image.item() for image in state.values()] == [14, 15, 16, 17]
    assert ImagePool(0).exchange(np.array([5]), 0.9).item() == 5
    changing = np.zeros(2)
    kept = _snapshot(state | {"own": changing, "view": np.broadcast_to(changing, (2, 2))})
    changing += 1
    assert kept["0"] is state["0"] and not kept["own"].any() and not kept["view"].any()


@pytest.mark.parametrize(
    ("config", "setting", "message"),
    [
        ("cyclegan", "data.image_size=250", "multiples of 4"),
        ("cyclegan", "data.image_size=20", "the discriminator needs 24 pixels"),
        ("stargan", "data.image_size=96", "the discriminator needs multiples of 64"),
        ("stgan", "data.eval_size=[128,144]", r"data.eval_size is \[128, 144\].* multiples of 32"),
        ("stgan", "data.image_size=32", "one pixel, which instance norm would erase"),
        ("stgan", "data.mean=[0.4,0.5,0.5]", r"data.mean.*expected \[0.5, 0.5, 0.5\]"),
        ("stgan", "data.std=[1,1,1]", r"data.std.*expected \[0.5, 0.5, 0.5\]"),
        ("stgan", "data.attributes=[a,A]", "each once"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_data_is_read(config, setting, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.check(config, Path("nowhere"), [setting])
