from contextlib import contextmanager

import pytest

from zoo.engine.benchmark import child, processes, runner


class _OwnProcess:
    def __init__(self, side):
        self.side, self.runner = side, child.build(side.runner, side.workload, side.uses_paddle)

    def answer(self):
        return self.runner.describe()

    def call(self, method, *arguments):
        return getattr(self.runner, method)(*arguments)

    def hold(self, is_held):
        pass

    def cpu_seconds(self):
        return 0.0


@pytest.fixture
def in_process(monkeypatch):
    """The real runners, without the seconds that each child takes to import its framework."""

    @contextmanager
    def started(side):
        team = _OwnProcess(side)
        with team.runner.resources:
            yield team

    monkeypatch.setattr(processes, "started", started)
    monkeypatch.setattr(runner, "_PRODUCT_SIDE", 128)
