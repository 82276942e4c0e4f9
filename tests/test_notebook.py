"""One cell, run again and again in a real Jupyter kernel."""

import pytest

from tests.jupyter import execute, started_kernel
from tests.support import tiny_config

CELL = """
import zoo
settings = {{"model.hidden": {hidden}, "model.depth": {depth}, "train.epochs": 1}}
settings.update({{"data.workers": 1, "log.visualdl": True}})
run = zoo.train({config!r}, data={data!r}, overrides={{**settings, "train.max_steps": 2}})
run = zoo.train({config!r}, data={data!r}, overrides=settings, out=run.path, resume=True)
assert zoo.load(run.path).predict({data!r} + "/val/red/0.png")[0]["label"] in ("red", "green", "blue")
print("digest", run.summary["weights_sha256"])
run.plot()
"""
STATE = """
import gc, threading
from zoo.runtime import accelerator, compat, cpu
gc.collect(), cpu.return_freed_memory()
print(accelerator.allocated_bytes(), threading.active_count())
"""


@pytest.fixture
def kernel():
    with started_kernel() as started:
        yield started


@pytest.mark.slow
def test_a_cell_can_be_rerun_and_changed_without_leaks(kernel, photos):
    client, process = kernel
    digests, states, resident = [], [], []
    for hidden, depth in [(2048, 11), (2048, 11), (1024, 13), (2048, 11), (2048, 11)]:
        text, shown = execute(
            client, CELL.format(config=str(tiny_config()), data=str(photos), hidden=hidden, depth=depth)
        )
        assert "image/png" in shown
        assert process.children(recursive=True) == []
        digests.append(text.split("digest")[1])
        states.append(execute(client, STATE)[0])
        resident.append(process.memory_info().rss)
    assert digests[0] == digests[1] == digests[4] != digests[2]
    assert states[1] == states[4]
    assert resident[4] - resident[1] < 32 << 20  # one leaked model with its optimiser's state would be 34 MiB
