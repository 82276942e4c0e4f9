import sys
import textwrap
from pathlib import Path
from subprocess import run

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from readers.errors import InputError
from tests.support import TOY, make_step, make_task, relative_error, tiny_config, train_tiny, weights_of
from zoo import kernels
from zoo.engine.microbatch import even_parts
from zoo.engine.precision import Precision
from zoo.engine.recompute import recomputing
from zoo.kernels import native
from zoo.memory.budget import container_room
from zoo.memory.estimator import Estimator, Setup, largest_size
from zoo.runtime import accelerator

WIDE = ["data.image_size=96", "train.batch_size=16"]


def estimate(*overrides, **arguments):
    return zoo.estimate(tiny_config(), overrides=[*WIDE, "model.num_classes=3", *overrides], **arguments)


@given(st.integers(1, 500), st.integers(1, 500))
def test_parts_cover_the_batch_evenly(size, limit):
    parts = [range(size)[part] for part in even_parts(size, limit)]
    assert [row for part in parts for row in part] == list(range(size))
    assert len(parts[-1]) + 1 >= len(parts[0]) <= limit
    assert (len(parts) - 1) * limit < size


@given(
    st.lists(st.tuples(st.integers(0, 9000), st.integers(1, 90)), min_size=1, max_size=4),
    st.integers(0, 20000),
    st.integers(1, 300),
)
def test_the_search_finds_the_largest_size_that_fits(lines, budget, start):
    def peak(size):
        return max(fixed + slope * size for fixed, slope in lines)

    assert largest_size(peak, budget, start) == max(0, min((budget - fixed) // slope for fixed, slope in lines))


@pytest.mark.parametrize(
    "overrides",
    [
        ["optimizer.name=sgd"],
        ["optimizer.name=rmsprop", "model.hidden=2048"],
        ["optimizer.name=adam", "train.micro_batch_size=8", "model.hidden=1024"],
        ["train.recompute=true", "model.batch_norm=false"],
        ["optimizer.name=adagrad", "model.hidden=2048", "train.ema=0.9", "train.freeze=['features.[0-2].*']"],
        ["train.amp=fp16", "train.amp_emulate=true", "train.loss_scale=1"],
    ],
)
def test_the_estimate_is_within_its_tolerance_of_the_allocator(overrides):
    report = estimate(*overrides, verify=True)
    assert sum(report["parts"].values()) == report["peak_bytes"]
    for checked in (report["verification"]["training"], report["verification"]["evaluation"]):
        assert -0.02 <= checked["predicted_bytes"] / checked["measured_bytes"] - 1 <= 0.05


def test_the_largest_batch_and_the_formula_agree_with_the_estimates_around_them():
    report = estimate(memory="100MB")
    fits, over = (estimate(f"train.batch_size={report['max_batch_size'] + more}")["peak_bytes"] for more in (0, 1))
    assert fits <= 100 * 2**20 < over
    formula = report["formula"]
    assert formula["fixed_bytes"] + formula["bytes_per_unit"] * report["max_batch_size"] == pytest.approx(
        fits, rel=0.01
    )
    assert estimate(memory="64KB")["max_batch_size"] == 0


def test_each_alternative_saves_what_it_says():
    report = estimate(device="gpu")
    assert report["parts"]["device_overhead"] == sum(report["allowances"].values()) > 0
    assert len(report["alternatives"]) == 5
    for alternative in report["alternatives"]:
        changed = estimate(alternative["change"].removesuffix(" (on a GPU)"), device="gpu")
        assert report["peak_bytes"] - changed["peak_bytes"] == alternative["saves_bytes"] != 0


def test_an_enormous_batch_is_estimated_without_allocating():
    accelerator.reset_peak_bytes()
    before = accelerator.allocated_bytes()
    report = zoo.estimate("vgg16", overrides=["train.batch_size=1000000"])
    assert accelerator.peak_bytes() - before < 2**20
    assert report["parts"]["weights"] == report["parts"]["optimizer_state"] == 4 * 138_357_544
    assert report["peak_bytes"] > 50 * 2**40


def test_recompute_more_than_halves_se_resnexts_activations():
    task = make_task("se_resnext50")
    estimator = Estimator(task)
    plain, redone = (estimator.training(32, Setup(task.config.optimizer, recompute=on)) for on in (False, True))
    assert redone.largest["activations"] < 0.5 * plain.largest["activations"]


def test_a_model_without_a_trace_is_extrapolated():
    report = zoo.estimate(TOY, overrides=["model.fault=reads_values", "train.batch_size=4096"], verify=True)
    assert report["method"].startswith("extrapolated")
    assert 0.9 < report["peak_bytes"] / report["measured_peak_bytes"] < 1.2
    assert zoo.train(TOY, overrides=["model.fault=reads_values"]).summary["status"] == "finished"


def test_training_stays_under_a_limit_and_a_resume_repeats_its_choice(photos, capsys):
    limit = estimate("train.batch_size=7")["peak_bytes"]
    accelerator.reset_peak_bytes()
    before = accelerator.allocated_bytes()
    whole = train_tiny(photos, *WIDE, f"train.memory_limit={limit}", "train.epochs=2")
    assert 0.6 * limit < accelerator.peak_bytes() - before <= limit
    assert "into 3 micro-batches of at most 6; BatchNorm sees" in capsys.readouterr().out
    train_tiny(photos, *WIDE, f"train.memory_limit={limit}", "train.epochs=2", "train.max_steps=1", out="parts")
    parts = train_tiny(photos, *WIDE, "train.epochs=2", out="parts", resume=True)
    assert parts.summary["weights_sha256"] == whole.summary["weights_sha256"]


def test_what_cannot_fit_is_refused_with_figures_and_remedies(photos):
    with pytest.raises(InputError, match=r"one sample at a time needs .*MiB \(weights .*500.0 KiB.*train.recompute"):
        train_tiny(photos, *WIDE, "train.memory_limit=500KB")
    with pytest.raises(InputError, match=r"micro_batch_size=16 needs .* set it to \d+ or to auto"):
        train_tiny(photos, *WIDE, "train.memory_limit=5MB", "train.micro_batch_size=16")


@pytest.mark.parametrize("config", ["classifier", "toy"])
def test_accumulated_gradients_equal_the_whole_batchs(config):
    rng = np.random.default_rng(0)
    if config == "toy":
        task = make_task(TOY, "optimizer.name=sgd")
        batch = {
            "x": rng.normal(size=(7, 4)),
            "y": rng.normal(size=(7, 1)),
            "counted": np.array([1.0, 1, 1, 0, 0, 0, 1]),
        }
    else:
        task = make_task(tiny_config(), "optimizer.name=sgd", "model.batch_norm=false", "model.dropout=0")
        batch = {"image": rng.integers(256, size=(7, 32, 32, 3), dtype=np.uint8), "label": np.arange(7)}
    gradients = []
    for size in (7, 3):
        step = make_step(task, size)
        step.optimizers["main"].drop_gradients = lambda: None
        step(batch, 0, 0.0)
        gradients.append([parameter.grad.numpy() for parameter in step.model.parameters()])
    assert max(relative_error(cut, whole) for whole, cut in zip(*gradients, strict=True)) < 1e-4


def test_a_recomputed_block_repeats_its_dropout_and_may_take_and_give_several_tensors():
    class Block(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear, self.dropout = paddle.nn.Linear(6, 6), paddle.nn.Dropout(0.5)

        def forward(self, pair, gain=1.0):
            return self.dropout(self.linear(pair[0])) * gain, pair[1] * 2

    results = []
    for recompute in (False, True):
        paddle.seed(3)
        blocks, pair = [Block(), Block()], [paddle.randn([4, 6]), paddle.randn([4, 6])]
        with recomputing(blocks if recompute else [], Precision().autocast):
            first, second = blocks[1](blocks[0](pair), gain=3.0)
        (first * second).sum().backward()
        results.append([*(block.linear.weight.grad.numpy() for block in blocks), paddle.rand([2]).numpy()])
    for plain, redone in zip(*results, strict=True):
        np.testing.assert_array_equal(redone, plain)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on the address space")
def test_a_real_out_of_memory_halves_the_micro_batch_and_redoes_the_step_cleanly():
    script = f"""
        import resource, numpy as np, psutil, zoo
        zoo.prepare("cpu", threads=1)
        from tests.support import make_step, make_task, weights_of
        from zoo.runtime import cpu
        from zoo.engine.evaluate import Predictor
        from zoo.engine.microbatch import MicroBatches
        cpu.keep_freed_memory(False)
        task = make_task({str(tiny_config())!r}, "data.image_size=256", "train.batch_size=32")
        images = np.random.default_rng(0).integers(256, size=(32, 256, 256, 3), dtype=np.uint8)
        batch = {{"image": images, "label": np.arange(32)}}
        make_step(task)(task.synthetic_batch(1, True), 0, 0.1)  # MKL and Paddle load their libraries
        capped, predictor = make_step(task), Predictor(task, task.build_model(), MicroBatches(task, 32, print))
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (55 << 20), hard))
        capped(batch, 0, 0.1)
        ((_, predictions),) = predictor.run([batch])
        resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
        calm = make_step(task, capped.micro_batches.size)
        calm(batch, 0, 0.1)
        assert capped.micro_batches.size < 16 and predictor.micro_batches.size < 32 and len(predictions) == 32
        np.testing.assert_equal(weights_of(capped.model), weights_of(calm.model))
    """
    result = run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("Out of memory: trying again with micro-batches of 16 images.")


@pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))
def test_a_kernel_that_cannot_get_its_scratch_memory_raises():
    x = np.zeros(1, np.float32)
    with pytest.raises(MemoryError, match="layer_norm_gradient"):
        native.call("layer_norm_gradient", *[x] * 7, 1, 1 << 58)


def test_running_out_in_a_later_micro_batch_leaves_no_trace(monkeypatch):
    task = make_task(tiny_config())
    batch, real_loss, calls = task.synthetic_batch(8, True), task.architecture.loss, []

    def loss(model, inputs):
        calls.append(real_loss(model, inputs))
        if len(calls) == 2 or len(calls) > 10:
            raise MemoryError
        return calls[-1]

    monkeypatch.setattr(task.architecture, "loss", loss)
    disturbed, calm = make_step(task, 4), make_step(task, 2)
    assert disturbed(batch, 0, 0.1) == calm(batch, 0, 0.1)
    np.testing.assert_equal(weights_of(disturbed.model), weights_of(calm.model))
    with pytest.raises(InputError, match="one sample at a time"):
        calm(batch, 1, 0.1)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (
            "0::/a/b",
            {
                "a/b/memory.max": "max",
                "a/memory.max": 900,
                "a/memory.current": 500,
                "a/memory.stat": "anon 1\ninactive_file 30",
            },
            430,
        ),
        ("0::/", {"memory.max": 900, "memory.current": 100}, 800),
        ("3:cpu:/x\n4:memory:/host/x", {"memory/memory.limit_in_bytes": 700, "memory/memory.usage_in_bytes": 100}, 600),
        ("0::/a", {"a/memory.max": "max"}, None),
    ],
)
def test_container_limits(membership, files, expected):
    for name, content in {**files, "self": membership}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    assert container_room(Path(), Path("self")) == expected
