"""What two Gloo ranks make of a step, against one process and against NumPy."""

import sys
from dataclasses import replace

import numpy as np
import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.branching import Given
from tests.engine.exchanging import (
    CASES,
    COMPRESSED,
    LIKE_ONE_PROCESS,
    LR,
    Case,
    batch_of,
    gradient_error,
    joined,
    on_two_ranks,
    run,
    task_of,
)
from tests.support import TOY, make_step, make_task, relative_error
from zoo.distributed.buckets import Bucket
from zoo.errors import ConfigError
from zoo.runtime import compat
from zoo.runtime.statistics import Statistics

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Paddle's distributed training needs Linux")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return on_two_ranks("cpu", tmp_path_factory.mktemp("job"))


def sent_bytes(events):
    return sum(event for event in events if isinstance(event, int))


@pytest.mark.parametrize("name", LIKE_ONE_PROCESS)
def test_two_ranks_give_the_loss_gradients_and_weights_of_one_process(job, name):
    together = job[0][name]
    alone = run(CASES[name])
    assert gradient_error(together, alone) < 1e-5
    assert relative_error(joined(together["weights"]), joined(alone["weights"])) < 1e-5
    for ours, theirs in zip(together["results"], alone["results"], strict=True):
        assert ours.skipped is None
        assert (ours.loss, ours.gradient_norm) == pytest.approx((theirs.loss, theirs.gradient_norm), rel=1e-5)


def test_the_ranks_stay_alike_to_the_last_bit(job):
    first, second = job
    for name in CASES:
        if not isinstance(first[name], str):
            np.testing.assert_equal(first[name]["weights"], second[name]["weights"], name)
            assert repr(first[name]["results"]) == repr(second[name]["results"]), name


def test_a_parameter_that_no_rank_used_has_no_gradient(job):
    found = job[0]["plain"]
    assert ["rare.weight" in gradients for gradients in found["gradients"]] == [False, False, True, False]
    np.testing.assert_equal(found["weights"]["unused.weight"], found["start"]["unused.weight"])


@pytest.mark.parametrize("name", ["plain", "recompute", "micro-batches", "paddles-kernels"])
def test_buckets_leave_during_the_last_backward_pass_and_only_once(job, name):
    first, second, _, _ = job[1][name]["events"]
    assert first[0] == "passes over"  # the first pass shows which gradients come, and how often
    assert sent_bytes(second[: second.index("passes over")]) > 0.9 * sent_bytes(second)
    assert sent_bytes(second) == sent_bytes(first)


def test_a_gradient_that_comes_after_its_bucket_has_left_makes_all_redo_the_step(job):
    usual, _, late, after = map(sent_bytes, job[0]["plain"]["events"])
    assert (late, after) == (2 * usual, usual)


def test_the_size_of_buckets_decides_how_many_there_are(job):
    many, one = (job[0][name]["events"][0] for name in ("plain", "one-bucket"))
    assert len(many) > len(one) + 3 and sent_bytes(many) == sent_bytes(one)


def test_memory_may_run_out_after_some_buckets_have_left(job):
    events = job[1]["out-of-memory"]["events"][1]
    assert 0 < sent_bytes(events[: events.index("out of memory")]) < sent_bytes(events) / 2
    assert [found["out-of-memory"]["micro_batch_size"] for found in job] == [2, 2]


def test_statistics_are_averaged_by_rows_and_frozen_ones_are_not_sent(job):
    case = CASES["batch"]
    task = task_of(case)
    found = job[0]["batch"]
    maps = paddle.nn.functional.conv2d(
        paddle.to_tensor(batch_of(case, task, 0)["x"], "float32"), paddle.to_tensor(found["start"]["conv.weight"])
    ).numpy()
    variance = 0.6 * maps[:3].var((0, 2, 3)) + 0.4 * maps[3:].var((0, 2, 3))
    np.testing.assert_allclose(found["weights"]["norm._variance"], 0.9 + 0.1 * variance, rtol=1e-5)
    np.testing.assert_equal(found["weights"]["limits"], found["start"]["limits"])
    assert sent_bytes(found["events"][0]) - sent_bytes(job[0]["frozen"]["events"][0]) == 2 * 5 * 4


def test_synchronised_statistics_keep_their_digits_far_from_zero(job):
    """The mean is 300 times the deviation. Squares summed in float32 would leave two digits of the variance."""
    near = run(Case(overrides=("model.norm=sync",), num_steps=1))
    far = job[0]["sync-far-from-zero"]
    np.testing.assert_allclose(far["weights"]["norm._variance"], near["weights"]["norm._variance"], rtol=1e-5)
    assert gradient_error(far, near) < 1e-3


def test_synchronised_ranks_may_differ_in_micro_batches_and_run_out_of_memory(job):
    """With micro-batches of 2 the ranks make one pass and two, by plan or from step 1 on for lack of memory."""
    planned, forced = (job[0][name] for name in ("sync-micro-batches", "sync-out-of-memory"))
    assert forced["micro_batch_size"] == 2
    assert [result.skipped for found in (planned, forced) for result in found["results"]] == [None] * 8
    # One process that takes rows 0 to 3 together, and then row 4, sees the same statistics.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zoo.engine.microbatch.even_parts", lambda rows, limit: [slice(0, 4), slice(4, 5)])
        alone = run(replace(CASES["sync-micro-batches"], num_steps=1))
    assert relative_error(joined(planned["gradients"][0]), joined(alone["gradients"][0])) < 1e-5


def test_what_synchronised_batch_norm_cannot_do_is_refused_on_every_rank(job):
    for found in job:
        assert "in different orders" in found["sync-disordered"]
        assert "does not work with paddle.grad" in found["sync-second-pass"]


@pytest.mark.parametrize(("name", "precision"), [("bf16", 2**-7), ("fp16", 2**-10)])
def test_gradients_can_travel_in_half_precision(job, name, precision):
    half, full = job[0][name], job[0]["plain"]
    if name == "fp16" and not compat.IS_PADDLE_2 and isinstance(half, str):
        assert "cannot sum fp16 over the ranks (1 + 1 gave inf); set distributed.exchange_dtype=bf16" in half
        return
    assert precision / 100 < gradient_error(half, full) < 3 * precision
    assert sent_bytes(half["events"][0]) < 0.52 * sent_bytes(full["events"][0])


def compressed_in_numpy(case, weights):
    """Algorithm 1 of the paper, with the authors' optimiser, which gives weight decay a momentum of its own."""
    task = task_of(case)
    config = task.config.optimizer
    momentum = config.momentum if config.name == "momentum" else 0
    weights = {name: array.astype(float) for name, array in weights.items()}
    u, v = ({name: np.zeros((2, array.size)) for name, array in weights.items()} for _ in range(2))
    velocities = dict.fromkeys(weights, 0)
    for index, density in enumerate([0.25, 0.0854988, 0.0292402, 0.01, 0.01, 0.01, 0.01]):
        if index == Given.BAD_STEP:
            continue
        batch = batch_of(case, task, index)
        own = {name: batch[name].reshape(2, -1) for name in weights if (name, index) != ("idle", Given.IDLE_STEP)}
        norms = np.linalg.norm(np.concatenate(list(own.values()), 1), axis=1, keepdims=True)
        for name, gradients in own.items():
            gradients = gradients * np.minimum(1, (config.clip_norm or np.inf) / np.sqrt(2) / norms)
            dense = config.weight_decay * weights[name].ravel()
            sparse = np.zeros_like(dense)
            if name == "small":
                dense += gradients.sum(0)
            else:
                u[name] = momentum * u[name] + gradients
                v[name] += momentum * u[name] + gradients if config.nesterov else u[name]
                for rank in range(2):
                    largest = np.argsort(-np.abs(v[name][rank]))[: round(density * dense.size)]
                    sparse[largest] += v[name][rank, largest]
                    u[name][rank, largest] = v[name][rank, largest] = 0
            velocities[name] = momentum * velocities[name] + dense
            dense = dense + momentum * velocities[name] if config.nesterov else velocities[name]
            weights[name] -= LR * (dense + sparse).reshape(weights[name].shape)
    return weights


@pytest.mark.parametrize("name", COMPRESSED)
def test_deep_gradient_compression_equals_the_papers(job, name):
    found = job[0][name]
    expected = compressed_in_numpy(CASES[name], found["start"])
    assert relative_error(joined(found["weights"]), joined(expected)) < 1e-5
    cause = "overflow" if name == "dgc-scaled" else "non-finite"
    assert [result.skipped for result in found["results"]] == [None, None, cause, None, None, None, None]
    assert sent_bytes(found["events"][-1]) < 0.025 * joined(found["weights"]).nbytes


@pytest.mark.parametrize(
    ("setting", "sentence"),
    [("optimizer.name=adamw", "momentum and sgd but not adamw"), ("optimizer.clip_value=1", "use optimizer.clip_norm")],
)
def test_compression_refuses_what_it_does_not_suit(setting, sentence):
    with pytest.raises(ConfigError, match=sentence):
        make_step(make_task(TOY, "distributed.compression=dgc", "optimizer.name=momentum", setting))


@pytest.mark.skipif(compat.IS_PADDLE_2, reason="it cannot reset the peak")
def test_the_extra_memory_is_at_most_what_the_planner_is_told(job):
    for measured, predicted in job[0]["bytes"]:
        assert measured <= predicted
    measured, predicted = job[0]["bytes"][-1]
    assert predicted < 3 * measured


_SHAPES = st.lists(st.lists(st.integers(1, 5), max_size=3), min_size=1, max_size=6)


@given(_SHAPES, st.data())
def test_a_bucket_gives_back_what_was_packed(shapes, data):
    arrays = {str(at): np.random.default_rng(at).random(shape, np.float32) for at, shape in enumerate(shapes)}
    tensors = {
        name: paddle.to_tensor(array.T).transpose(list(range(array.ndim))[::-1])
        if array.ndim > 1
        else paddle.to_tensor(array)
        for name, array in arrays.items()
    }
    present = data.draw(st.sets(st.sampled_from(sorted(tensors))))
    bucket = Bucket(None, tensors)
    flat = bucket.pack({name: tensors[name] for name in present})
    for name, piece in bucket.unpack(flat).items():
        np.testing.assert_array_equal(piece.numpy(), arrays[name] * (name in present), strict=True)
        assert (piece.data_ptr() - flat.data_ptr()) % 32 == 0


@given(st.lists(st.tuples(st.lists(st.integers(0, 4), max_size=3), st.sampled_from(["float32", "int64", "bool"]))))
def test_statistics_can_be_restored_again_and_again_from_one_copy(layouts):
    rng = np.random.default_rng(0)
    arrays = [np.asarray(rng.integers(0, 3, shape)).astype(dtype) for shape, dtype in layouts]
    tensors = [paddle.to_tensor(array) for array in arrays]
    statistics = Statistics(tensors)
    copy = statistics.copy()
    assert len(copy) == len({array.dtype for array in arrays if array.size})
    for _ in range(2):
        for tensor, array in zip(tensors, arrays, strict=True):
            if array.size:
                tensor.fill_(7)
        statistics.restore(copy)
        for tensor, array in zip(tensors, arrays, strict=True):
            np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
