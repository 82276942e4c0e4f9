"""`zoo doctor --verify`: real steps on the user's device, judged against the CPU, and a file for a bug report."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from readers.sizes import format_bytes
from zoo.config import plain_yaml, shipped_configs
from zoo.doctor.checks import Check
from zoo.doctor.measure import RANKS
from zoo.doctor.trial import TrialOutcome, run_alone
from zoo.memory import allowances

_TIMEOUT_S = 900
# A step may differ from the CPU's by this many times what rounding to its type does there, and by a little in any case.
_ROUNDINGS = 3
_LEAST_TOLERANCES = {"loss": 0.002, "update": 0.1, "update norm": 0.15}
_RANKS_CONFIGS = ("lstm_series", "deeplabv3p")  # one exchanges in the backward pass, one synchronises BatchNorm
_REPORT_IT = "Please report this, and attach the file that this command writes."


def families() -> list[str]:
    """The shipped configs of full recipes that build on no other."""
    configs = [(name, path) for name, path in shipped_configs().items() if not name.startswith("small/")]
    return [name for name, path in configs if "base" not in plain_yaml.parse(path.read_text("utf-8"), name).value]


class Verification:
    def __init__(self, device: str, num_devices: int) -> None:
        """`device` is the one that was found, such as gpu:0 or cpu."""
        self._device = device
        self._num_devices = num_devices
        self._gpu: str | None = None
        self._memories: list[Mapping[str, Any]] = []

    def _measure(self, name: str, config: str, device: str) -> TrialOutcome:
        return run_alone("zoo.doctor.measure", name, [device, config], _TIMEOUT_S)

    def checks(self) -> Iterator[Check]:
        for name in families():
            found, failure = self._measure(name, name, self._device)
            if failure:
                yield Check(name, "problem", f"failed: {failure}", _REPORT_IT)
                continue
            self._gpu = found["gpu"]
            self._memories.append(found["memory"])
            yield from (_step(name, label, **errors) for label, errors in found["steps"].items())
            yield _memory(name, found["memory"], on_gpu=self._gpu is not None)
            if not found["repeats"]:
                yield Check(name, "note", "a step is not bit-for-bit reproducible, even with gpu.deterministic=true")
        yield from self._ranks()

    def _ranks(self) -> Iterator[Check]:
        kind = self._device.partition(":")[0]
        if sys.platform != "linux" or (kind != "cpu" and self._num_devices < 2):
            yield Check("Two ranks", "note", "not tried: distributed training needs Linux and two GPUs")
            return
        limit = _LEAST_TOLERANCES["update"]
        for name in _RANKS_CONFIGS:
            found, failure = self._measure(RANKS, name, kind)
            if failure:
                yield Check("Two ranks", "problem", f"{name} failed: {failure}", _REPORT_IT)
                continue
            text = f"{name} against one process: gradients differ by {found['gradients']:.1e} (limit {limit:.1e})"
            is_right = found["gradients"] <= limit
            yield Check("Two ranks", "ok", text) if is_right else Check("Two ranks", "problem", text, _REPORT_IT)

    def allowances(self, save: bool) -> Check:
        if self._gpu is None or len(self._memories) < len(families()):
            cause = "they only apply to a GPU" if self._device == "cpu" else "a model failed"
            return Check("Allowances", "warning" if save else "note", f"not measured, because {cause}")
        found = measured_allowances(self._memories)
        guess = " (assumed, because only CUDA reports it)" if self._memories[0]["context_bytes"] is None else ""
        text = (
            f"context {format_bytes(found.context_bytes)}{guess}, workspace {format_bytes(found.workspace_bytes)}, "
            f"fragmentation {found.fragmentation:.0%}"
        )
        if not save:
            return Check("Allowances", "ok", text, "Add --save-allowances to have `estimate` and `train` use them.")
        allowances.store(self._gpu, found)
        return Check("Allowances", "ok", f"{text}; stored in {allowances.allowances_file()}")


def _step(name: str, label: str, found: Mapping[str, float], rounding: Mapping[str, float]) -> Check:
    limits = {what: max(_ROUNDINGS * rounding[what], least) for what, least in _LEAST_TOLERANCES.items()}
    parts = ", ".join(f"{what} {found[what]:.1e} (limit {limit:.1e})" for what, limit in limits.items())
    text = f"{label} against the CPU, relative errors: {parts}"
    if all(found[what] <= limit for what, limit in limits.items()):
        return Check(name, "ok", text)
    if label == "fp32":
        return Check(name, "problem", text, _REPORT_IT)
    return Check(name, "warning", text, f"Do not train this model in {label}. {_REPORT_IT}")


def _memory(name: str, memory: Mapping[str, Any], on_gpu: bool) -> Check:
    predicted = memory["predicted_bytes"]
    measured = memory["measured_bytes"]
    text = f"memory of {memory['of']}: estimated {format_bytes(predicted)}, measured {format_bytes(measured)}"
    workspace = allowances.Allowances().workspace_bytes if on_gpu else 0
    if measured <= 1.05 * predicted + workspace:
        return Check(name, "ok", text)
    return Check(name, "warning", text, f"`zoo estimate` is too low for this model. {_REPORT_IT}")


def measured_allowances(memories: Sequence[Mapping[str, Any]]) -> allowances.Allowances:
    """The worst over the families. The allocator's gaps are judged by the large cases, where they matter."""
    largest = max(memory["measured_bytes"] for memory in memories)
    large = [memory for memory in memories if 2 * memory["measured_bytes"] >= largest]
    contexts = [memory["context_bytes"] for memory in memories if memory["context_bytes"] is not None]
    return allowances.Allowances(
        context_bytes=max(contexts, default=allowances.Allowances().context_bytes),
        workspace_bytes=max(0, *(memory["measured_bytes"] - memory["predicted_bytes"] for memory in memories)),
        fragmentation=max(0.0, *(memory["reserved_bytes"] / memory["measured_bytes"] - 1 for memory in large)),
        is_measured=True,
    )
