"""Time by operator, from the Chrome trace of some steps."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from readers.files import as_file_name
from zoo.benchmarking import processes, sides
from zoo.benchmarking.results import OperatorTime
from zoo.benchmarking.runner import Workload
from zoo.runs.storage import make_folder

REST = "(outside any operator)"
_MAX_STEPS = 10
_HOST_KINDS = ("Operator", "PythonUserDefined")
_DEVICE_KINDS = ("Kernel", "Memcpy", "Memset")


def profile(workload: Workload, steps: int, folder: Path | None) -> tuple[list[OperatorTime], float, str]:
    """Returns the operators, the seconds of a step under the profiler, and the trace's path."""
    steps = min(steps, _MAX_STEPS)
    path = _new_path(folder or Path("runs", "profiles"), workload.case.label)
    with processes.started(sides.ours(workload, runner="steps:ProfiledTraining")) as group:
        group.answer()
        group.call("run", workload.case.warmup)
        seconds = group.call("record", steps, str(path))
    events = json.loads(path.read_text(encoding="utf-8", errors="replace"), strict=False)["traceEvents"]
    return by_operator(events, seconds, steps), seconds / steps, str(path)


def _new_path(folder: Path, label: str) -> Path:
    make_folder(folder)
    stem = as_file_name(label, 80)
    return next(path for count in itertools.count(1) if not (path := folder / f"{stem}-{count}.trace.json").exists())


def by_operator(events: Iterable[Mapping[str, Any]], seconds: float, steps: int) -> list[OperatorTime]:
    """For one step, costliest first. An operator's time leaves out that of the operators it calls.

    On a GPU the host only queues the work, so the GPU's own kernels are listed instead.
    """
    spans = [event for event in events if event.get("ph") == "X"]
    on_device = [event for event in spans if event.get("cat") in _DEVICE_KINDS]
    own_us: dict[str, float] = {}
    calls: Counter[str] = Counter()
    running: dict[str, list[tuple[str, float]]] = {}  # by thread: names and ends
    chosen = on_device or [event for event in spans if event.get("cat") in _HOST_KINDS]
    for event in sorted(chosen, key=lambda event: (event["ts"], -event["dur"])):
        name = _name(event["name"])
        stack = running.setdefault(str(event["tid"]).partition("(")[0], [])
        while stack and stack[-1][1] <= event["ts"] + event["dur"] / 2:  # by its middle, since starts are rounded
            stack.pop()
        own_us[name] = own_us.get(name, 0.0) + event["dur"]
        calls[name] += not stack or stack[-1][0] != name
        if stack:
            own_us[stack[-1][0]] -= event["dur"]
        stack.append((name, event["ts"] + event["dur"]))
    own_us[REST] = seconds * 1e6 - sum(own_us.values())
    return [
        OperatorTime(name=name, calls=calls[name] / steps, seconds=us / 1e6 / steps, share=us / 1e6 / seconds)
        for name, us in sorted(own_us.items(), key=lambda entry: -entry[1])
        if us > 0
    ]


def _name(text: str) -> str:
    """`Global_Conv2dGradNodeFinal[3 ms]` is conv2d_grad, and `Global_GradNodePyLayer_Mine[3 ms]` Mine_grad."""
    name = re.sub(r"\[[^\[\]]*\]$", "", text).removesuffix(" dygraph").removeprefix("pd_op.").removeprefix("Global_")
    if match := re.fullmatch(r"GradNodePyLayer_(.+?)(?:_backward)?", name):
        return f"{match[1]}_grad"
    if match := re.fullmatch(r"(\w+?)GradNode(?:Final)?", name):
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", match[1]).lower() + "_grad"
    return name
