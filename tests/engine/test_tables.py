"""Sparse updates of a user's tables, against PyTorch's and against dense ones."""

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.tables import LR, PADDING, WIDTH, assert_two_ranks_equal_one, batch_of, step_of
from tests.support import weights_of
from zoo.errors import ConfigError
from zoo.kernels.bags import EmbeddingBag
from zoo.kernels.rows import SparseGradient
from zoo.kernels.switch import switched
from zoo.memory.estimator import Estimator, Setup
from zoo.runs import ema, weights
from zoo.runtime import accelerator

TABLES = {"words.weight", "bags.weight"}
on_both = pytest.mark.parametrize("kernels", ["cpu.kernels=true", "cpu.kernels=false"])


def trained(step, steps=range(4)):
    norms = [step(batch_of(index), index, LR).gradient_norm for index in steps]
    with step.averaged_weights():
        return weights_of(step.model) | {"norms": np.array(norms)}


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for path, array in expected.items():
        np.testing.assert_allclose(found[path], array, rtol=1e-4, atol=1e-5, err_msg=path)


@given(st.integers(0, 999), st.sampled_from([1, 16, 19]), st.lists(st.integers(1, 5), min_size=1, max_size=3))
@settings(max_examples=15)
def test_bags_and_their_summed_gradients_equal_numpys(seed, width, lengths):
    rng = np.random.default_rng(seed)
    layer = EmbeddingBag(int(rng.integers(1, 30)), width)
    table = layer.weight.numpy()
    lookups = [rng.integers(-3, len(table), (2, 3, n), rng.choice([np.int32, np.int64])) for n in lengths]
    gradients = rng.standard_normal((len(lookups), 2, 3, width), np.float32)
    for fast in (True, False):
        sparse = SparseGradient(layer.weight, fast)
        expected = np.zeros_like(table)
        for ids, gradient in zip(lookups, gradients, strict=True):
            with switched(fast), paddle.no_grad():
                sums = layer(paddle.to_tensor(ids)).numpy()
            np.testing.assert_allclose(sums, (table[np.maximum(ids, 0)] * (ids >= 0)[..., None]).sum(2), atol=1e-5)
            sparse.add(paddle.to_tensor(ids), paddle.to_tensor(gradient))
            np.add.at(expected, ids[ids >= 0], gradient[np.nonzero(ids >= 0)[:2]])
            if seed % 2:
                sparse.rows()
        used = np.unique(np.concatenate([ids[ids >= 0] for ids in lookups]))
        np.testing.assert_array_equal(sparse.rows().ids.numpy(), used)
        np.testing.assert_allclose(sparse.rows().values.numpy(), expected[used], atol=1e-5)


@pytest.mark.parametrize("fast", [True, False])
def test_padding_alone_is_no_gradient_and_an_id_beyond_the_table_is_refused(fast):
    layer = EmbeddingBag(4, 2)
    sparse = SparseGradient(layer.weight, fast)
    sparse.add(paddle.full([2, 3], -1, "int64"), paddle.ones([2, 2]))
    assert sparse.rows() is None
    with switched(fast), paddle.no_grad(), pytest.raises(ValueError, match="4"):
        layer(paddle.to_tensor([[0, 4]]))


@on_both
@pytest.mark.parametrize("name", ["sgd", "adagrad", "adam"])
def test_updates_equal_pytorchs_with_sparse_gradients(name, kernels):
    step = step_of(f"optimizer.name={name}", "optimizer.epsilon=1e-12", kernels, micro_batch_size=2)
    theirs = {path: torch.tensor(array, requires_grad=True) for path, array in weights_of(step.model).items()}
    words, bags, weight, bias = theirs.values()
    kinds = {"sgd": ("SGD", "SGD"), "adagrad": ("Adagrad", "Adagrad"), "adam": ("SparseAdam", "Adam")}[name]
    options = {} if name == "sgd" else {"eps": 1e-12}
    groups = ([words, bags], [weight, bias])
    optimizers = [getattr(torch.optim, kind)(own, LR, **options) for kind, own in zip(kinds, groups, strict=True)]
    norms = []
    for index in range(4):
        batch = {key: torch.tensor(array) for key, array in batch_of(index).items()}
        rows = torch.nn.functional.embedding(batch["words"], words, PADDING, sparse=True)
        is_real = batch["bags"] >= 0
        starts = (is_real.sum(1).cumsum(0) - is_real.sum(1)).int()
        sums = torch.nn.functional.embedding_bag(batch["bags"][is_real], bags, starts, mode="sum", sparse=True)
        ((rows.sum(1) + sums + rows[:, 0]).tanh() @ weight + bias - batch["y"]).square().mean().backward()
        norms.append(torch.cat([one.grad.to_dense().ravel() for one in theirs.values()]).norm().item())
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert step.sparse_tables == TABLES
    assert_close(trained(step), {path: one.detach().numpy() for path, one in theirs.items()} | {"norms": norms})


@on_both
@pytest.mark.parametrize(
    "setting",
    [
        "optimizer.clip_norm=0.3",
        "optimizer.clip_value=0.02",
        "train.recompute=true",
        "train.ema=0.8",
        "train.amp=fp16 train.amp_emulate=true train.loss_scale=64",
        "optimizer.weight_decay=0.1 optimizer.groups=[{match:~'*s.weight',weight_decay:~0,lr_scale:~3}]",
    ],
)
def test_a_setting_gives_what_it_does_with_dense_gradients(setting, kernels, monkeypatch):
    monkeypatch.setattr(ema, "_MIN_SCALE", 0.2)
    overrides = [kernels, *(one.replace("~", " ") for one in setting.split())]
    step = step_of(*overrides)
    assert (step.sparse_tables, step.notes) == (TABLES, [])
    assert_close(trained(step, range(6)), trained(step_of(*overrides, "model.sparse=false"), range(6)))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("optimizer.name=momentum", "momentum changes every row"),
        ("optimizer.weight_decay=0.1", "weight decay changes every row"),
        ("distributed.compression=dgc", "dgc compresses"),
        ("train.to_static=true", "inside a static graph"),
        ("model.use=tied", "shared with another kind of layer"),
    ],
)
def test_what_cannot_be_sparse_is_dense_with_a_note(setting, cause):
    step = step_of(setting)
    assert "words.weight gets dense updates" in step.notes[-1]
    assert cause in step.notes[-1]
    eager = [] if "static" in setting else [setting]
    assert_close(trained(step), trained(step_of(*eager, "model.sparse=false")))


def test_a_table_that_the_model_also_multiplies_by_is_refused():
    with pytest.raises(ConfigError, match=r"words\.weight has sparse=True.*use sparse=False"):
        trained(step_of("model.use=product"))


def test_a_frozen_table_stays():
    step = step_of("train.freeze=['bags.*']")
    before = weights_of(step.model)
    after = trained(step)
    assert [path for path in before if np.array_equal(before[path], after[path])] == ["bags.weight"]


@on_both
def test_a_skipped_step_and_a_recheck_leave_nothing_behind(kernels):
    overrides = [kernels, "optimizer.name=adam", "train.ema=0.9"]
    step = step_of(*overrides)
    trained(step, range(2))
    assert step(batch_of(7) | {"y": np.full((5, 1), np.nan, np.float32)}, 2, LR).skipped == "non-finite"
    assert step.recheck() is not None
    other = step_of(*overrides)
    trained(other, range(2))
    np.testing.assert_equal(trained(step, range(2, 4)), trained(other, range(2, 4)))


@pytest.mark.parametrize("stored_as", ["model.sparse=true", "model.sparse=false"])
def test_the_state_resumes_the_optimiser_and_the_average(stored_as):
    overrides = ["optimizer.name=adagrad", "optimizer.epsilon=1e-4", "train.ema=0.9"]
    first = step_of(*overrides, stored_as)
    trained(first, range(3))
    second = step_of(*overrides)
    weights.assign(weights.named_tensors(second.model), weights.to_arrays(first.saved_weights()), "", "")
    for name, part in second.shared_state().items():
        part.load_state({key: np.array(x) for key, x in weights.to_arrays(first.shared_state()[name].state()).items()})
    compare = np.testing.assert_equal if stored_as.endswith("true") else assert_close
    compare(trained(second, range(3, 6)), trained(first, range(3, 6)))


@on_both
def test_a_step_allocates_nothing_of_the_tables_size_and_the_estimate_knows(kernels):
    rows = 20_000
    step = step_of(f"model.rows={rows}", "optimizer.name=adam", "optimizer.clip_norm=0.1", "train.ema=0.9", kernels)
    trained(step, range(2))
    before = accelerator.allocated_bytes()
    accelerator.reset_peak_bytes()
    step(batch_of(2), 2, LR)
    table_bytes = 4 * rows * WIDTH
    assert accelerator.peak_bytes() - before < table_bytes / 5
    footprint = Estimator(step.task).training(5, Setup(step.task.config.optimizer))
    assert footprint.tensor_bytes == pytest.approx(8 * table_bytes, rel=0.01)  # two, with two moments and an average


@pytest.mark.slow
def test_two_ranks_give_the_weights_of_one(tmp_path):
    assert_two_ranks_equal_one("cpu", tmp_path)
