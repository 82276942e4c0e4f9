from contextlib import contextmanager

import pytest

from zoo.benchmarking import child, mkl, processes, runner


class _OwnProcess:
    def __init__(self, side):
        self.side, self.runner = side, child.build(side.runner, side.workload, side.uses_paddle)

    def answer(self):
        return self.runner.describe()

    def call(self, method, *arguments):
        return getattr(self.runner, method)(*arguments)

    def set_suspended(self, suspended):
        pass

    def cpu_seconds(self):
        return 0.0


@pytest.fixture
def in_process(monkeypatch):
    """The real runners, without the seconds that a child takes to import its framework, unless they need one."""
    real = processes.started

    @contextmanager
    def started(side):
        team = _OwnProcess(side)
        with team.runner.resources:
            yield team

    def choose(side):
        return (real if side.num_ranks > 1 or "Capped" in side.runner else started)(side)

    monkeypatch.setattr(processes, "started", choose)
    monkeypatch.setattr(runner, "_PRODUCT_SIDE", 128)
    monkeypatch.setattr(mkl, "is_amd", lambda: False)  # nothing can be preloaded into this process
