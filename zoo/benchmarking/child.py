"""The program of a timed process. Pickles pass only between it and its own parent."""

import importlib.util
import os
import pickle
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from readers.processes import die_with_parent
from zoo.benchmarking.runner import Job, Workload
from zoo.distributed import failures
from zoo.distributed.placement import Placement
from zoo.errors import SetupError
from zoo.runtime import devices
from zoo.runtime.imports import import_class


def find_twins() -> None:
    """A wheel installs benchmarks/twins as `zoo.twins`. In a clone, this gives the folder the same name."""
    if "zoo.twins" not in sys.modules and importlib.util.find_spec("zoo.twins") is None:
        source = Path(__file__).parents[2] / "benchmarks" / "twins" / "__init__.py"
        spec = importlib.util.spec_from_file_location("zoo.twins", source)
        assert spec is not None
        sys.modules["zoo.twins"] = importlib.util.module_from_spec(spec)


def build(name: str, workload: Workload, uses_paddle: bool) -> Job:
    find_twins()
    if not uses_paddle:
        runner = import_class(name, Job, "the runner")(workload)
        runner.facts["environment"] = devices.environment(devices.Device("cpu", "CPU"), with_paddle=False)
        return runner
    config = workload.config
    device = devices.start(config.device, config.cpu, Placement.from_environment().device_index)
    runner = import_class(name, Job, "the runner")(replace(workload, device=device.name))
    runner.facts["environment"] = devices.environment(device)
    runner.facts["framework_commit"] = importlib.import_module("paddle.version").commit
    return runner


def _failure(error: Exception) -> failures.Failure:
    if isinstance(error, ModuleNotFoundError) and error.name == "paddle":
        traceback.print_exc()
        error = SetupError(
            "The task's code imports Paddle, which the interpreter of --torch-python lacks; import it only inside "
            "the methods that build or run the model, or install the CPU build, paddlepaddle, there."
        )
    elif not failures.is_expected(error):
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0][:300]
        error = SetupError(f"The benchmark process failed with {type(error).__name__}: {cause}; see its output above.")
    return failures.describe(error, 0)


def main() -> None:
    die_with_parent()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a model prints must stay out of the replies
    orders: Any = sys.stdin.buffer
    runner: Any = None
    try:
        while orders.peek(1):
            method, arguments = pickle.load(orders)
            if runner is None:
                runner = build(*arguments)
                method = "describe"
                arguments = ()
            pickle.dump((getattr(runner, method)(*arguments), None), replies)
            replies.flush()
        if runner is not None:
            runner.resources.close()
    except Exception as error:
        pickle.dump((None, _failure(error)), replies)
        replies.flush()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Paddle's own way out waits for the other ranks, which may be gone
