"""The native library by itself: products and copies against NumPy, each build of it, and any number of threads."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from readers import compiling
from tests.support import ROOT, make_step, make_task
from zoo import kernels
from zoo.engine import precision
from zoo.engine.microbatch import MicroBatches
from zoo.engine.step import Step, build_model
from zoo.kernels import arrays, native, selftest
from zoo.kernels.products import Epilogue, flipped, in_bfloat16, pack, product
from zoo.native import PORTABLE, WITH_BFLOAT16

pytestmark = pytest.mark.skipif(kernels.obstacle() is not None, reason=str(kernels.obstacle()))
# Either side of a tile's rows, a panel's columns, a strip and a block.
sides = st.sampled_from([1, 2, 5, 6, 7, 12, 13, 16, 17, 33, 49, 64, 65, 130, 257, 600])
flags = st.booleans()


def matrices(rng, shape, is_transposed):
    """A view in the middle of NaN, which a read beyond its edges would bring in."""
    *stack, rows, columns = shape
    room = np.full(
        (*stack, *((columns + 2, rows + 3) if is_transposed else (rows + 2, columns + 3))), np.nan, np.float32
    )
    view = flipped(room[..., 1:-1, 1:-2]) if is_transposed else room[..., 1:-1, 1:-2]
    view[...] = rng.normal(size=shape)
    return view


@given(sides, sides, sides, flags, flags, st.sampled_from([(), (), (3,), (2, 2)]), flags, flags, flags)
@example(20, 30, 5000, True, False, (), True, False, False)  # deep
@example(4, 2100, 20, False, False, (), False, True, False)  # streamed
@example(4, 300, 5000, False, True, (), False, False, False)  # thin
@example(50, 1100, 300, False, True, (), True, True, True)
def test_product(rows, columns, depth, a_transposed, b_transposed, stack, adds, has_epilogue, is_packed):
    rng = np.random.default_rng(0)
    a = matrices(rng, (*stack, rows, depth), a_transposed)
    b = matrices(rng, (*(() if is_packed else stack), depth, columns), b_transposed)
    out, shortcut = (matrices(rng, (*stack, rows, columns), False) for _ in range(2))
    expected = a.astype(np.float64) @ b + (out if adds else 0)
    epilogue = Epilogue()
    if has_epilogue and not stack:
        epilogue = Epilogue(*rng.normal(size=(2, columns)).astype(np.float32), shortcut, True)
        expected = np.maximum(expected * epilogue.gain + epilogue.bias + shortcut, 0)
    product(a, pack(b) if is_packed else b, out, adds, epilogue)
    np.testing.assert_allclose(out, expected, atol=2e-5 * depth**0.5)
    assert np.isfinite(out.base).sum() == out.size


@given(sides, sides, sides, flags, flags)
def test_a_product_in_bfloat16_rounds_as_pytorch_does(rows, columns, depth, a_transposed, b_transposed):
    rng = np.random.default_rng(0)
    a, b = matrices(rng, (rows, depth), a_transposed), matrices(rng, (depth, columns), b_transposed)
    left, right = (torch.tensor(one).bfloat16().double().numpy() for one in (a, b))
    with in_bfloat16():
        np.testing.assert_allclose(product(a, b, native.scratch(rows, columns)), left @ right, atol=2e-5 * depth**0.5)


@pytest.mark.parametrize("has_it", [True, False])
def test_a_step_takes_bfloat16_where_the_processor_has_it(has_it, monkeypatch):
    monkeypatch.setattr(precision, "computes_in_bfloat16", lambda: has_it)
    task = make_task("transformer_base", "train.amp=bf16", demo=True)
    batch = task.random_batch(64, True, np.random.default_rng(0))
    chosen = precision.choose_precision(task.config.train, False, task.config.cpu)
    result = Step(task, build_model(task), MicroBatches(task, 64, print), chosen)(batch, 0, 0.0)
    exact = make_step(task, 64)(batch, 0, 0.0)
    assert chosen.name == ("bf16" if has_it else "fp32") and (result.loss != exact.loss) == has_it
    assert (result.loss, result.gradient_norm) == pytest.approx((exact.loss, exact.gradient_norm), rel=0.02)


@given(sides, sides, st.sampled_from([1, 65, 600, 3000]), flags)
def test_packing_changes_no_bit(rows, columns, depth, b_transposed):
    rng = np.random.default_rng(0)
    a, b = matrices(rng, (rows, depth), False), matrices(rng, (depth, columns), b_transposed)
    assert np.array_equal(*(product(a, right, native.scratch(rows, columns)) for right in (b, pack(b))))


def test_a_wrong_product_in_bfloat16_is_noticed(monkeypatch):
    monkeypatch.setattr(selftest, "best_kernels", lambda: WITH_BFLOAT16)
    assert selftest.computes_in_bfloat16.__wrapped__()
    monkeypatch.setattr(selftest, "product", lambda a, b, out: a[:, :-1] @ b[:-1])
    assert not selftest.computes_in_bfloat16.__wrapped__()


@given(st.lists(st.sampled_from([1, 2, 3, 8, 9, 70]), max_size=4), st.randoms(), flags)
def test_copy(shape, random, is_strided):
    def view():
        order = random.sample(range(len(shape)), len(shape))
        room = np.zeros([shape[axis] * (1 + is_strided) for axis in order], np.float32)
        return room[(..., *[slice(None, None, 1 + is_strided)] * len(shape))].transpose(np.argsort(order))

    shape = [min(size, 9) if position > 1 else size for position, size in enumerate(shape)]
    source, target = view(), view()
    source[...] = np.random.default_rng(0).uniform(1, 2, shape)
    assert np.array_equal(arrays.copy(source, target), source) and np.count_nonzero(target.base) == source.size


def test_without_a_library_or_a_compiler_the_remedy_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(compiling.BuildError, match="no compiler; run `pip install ziglang`"):
        PORTABLE.build(tmp_path)


_CHECKSUMS = """
import zoo
zoo.prepare("cpu", threads=3)
import numpy as np
from tests.support import make_step, make_task, weights_of
from zoo.runs import weights

for name in ("se_resnext50", "lstm_ptb"):
    task = make_task(name, demo=True)
    for _ in range(2):
        step = make_step(task)
        step(task.random_batch(4, True, np.random.default_rng(0)), 0, 0.1)
        print(weights.sha256(weights_of(step.model)))
"""
PASSIVE = {"OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}  # there may be more threads than cores


@pytest.mark.slow
def test_a_step_on_several_threads_repeats_bit_for_bit():
    first, again, second, once_more = subprocess.check_output(
        [sys.executable, "-c", _CHECKSUMS], cwd=ROOT, text=True, env=os.environ | PASSIVE
    ).split()
    assert first == again != second == once_more


_OTHER_BUILD = """
import sys, pytest, zoo
zoo.prepare("cpu", threads=1)
from zoo.kernels import native
from zoo.runtime import compat

class Threads:
    def pytest_runtest_setup(self):
        compat.set_num_threads(5)
        assert zoo.kernels.obstacle() is None and native.library().num_threads() == 5

native.best_kernels = lambda: zoo.native.PORTABLE
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", *sys.argv[1:]], [Threads()]))
"""


@pytest.mark.slow
def test_the_shapes_of_avx512_on_five_threads():
    """Machines differ, so the other tests meet only one build. This one has the widest vectors, and runs on any."""
    files = [
        "test_against_torch.py",
        "test_fused.py",
        "test_sequences.py",
        "test_native.py::test_product",
        "test_native.py::test_copy",
        "test_native.py::test_packing_changes_no_bit",
    ]
    files += [
        "test_native.py::test_a_product_in_bfloat16_rounds_as_pytorch_does",
        "test_against_paddle.py::test_updates",
    ]
    command = [sys.executable, "-c", _OTHER_BUILD, *(f"tests/kernels/{name}" for name in files)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=os.environ | PASSIVE)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
