"""How much memory training may take: the limit that was set, or else what is free."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from readers.loader import num_workers
from readers.sizes import format_bytes
from zoo.distributed.placement import Placement
from zoo.experiment import Experiment
from zoo.memory import allowances

_UNKNOWN_GPU_BYTES = 256 << 30  # more than any has, so that running out decides
WORKER_BYTES = 150 << 20
_HOST_SHARE = 0.9  # of what is free; the rest is for other programs, and for the estimate's error
_CGROUP_FILES = (  # limit, usage, and the line of memory.stat that counts cache which can be dropped
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


@dataclass(frozen=True)
class Budget:
    num_bytes: int
    source: str
    fails_softly: bool = False  # going over raises an error that can be caught, rather than getting us killed
    is_resident: bool = False  # all that the process takes counts against it, and not only tensors

    def __str__(self) -> str:
        return f"{format_bytes(self.num_bytes)} ({self.source})"


def container_room(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int | None:
    """The least that any control group above this process has left, in version 1 or 2."""
    if not membership.exists():
        return None
    rooms: list[int] = []
    for line in membership.read_text(encoding="utf-8").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for parent in (relative, *relative.parents):
                rooms += _group_room(root / controllers / parent)
    return min(rooms, default=None)


def _group_room(folder: Path) -> Iterator[int]:
    for limit_name, usage_name, cache_name in _CGROUP_FILES:
        if (folder / limit_name).exists() and (limit := (folder / limit_name).read_text().strip()) != "max":
            stat = (folder / "memory.stat").read_text().split() if (folder / "memory.stat").exists() else []
            cache = int(stat[stat.index(cache_name) + 1]) if cache_name in stat else 0
            yield int(limit) - int((folder / usage_name).read_text()) + cache


def _address_room() -> int | None:
    if sys.platform != "linux":
        return None
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return None if limit == psutil.RLIM_INFINITY else limit - psutil.Process().memory_info().vms


def _free_on_gpu() -> Budget:
    from zoo.runtime import accelerator

    if (free := accelerator.free_bytes()) is None:
        return Budget(_UNKNOWN_GPU_BYTES, "assumed, because the device does not report its memory", fails_softly=True)
    # The context exists by now, and the estimate counts it too.
    return Budget(free + allowances.current().context_bytes, "free on the device", fails_softly=True)


def free_memory(on_gpu: bool, num_readers: int = 0, num_ranks: int = 1) -> Budget:
    """For each of `num_ranks` on this machine, which have `num_readers` workers each."""
    if on_gpu:
        return _free_on_gpu()
    readers = num_readers * WORKER_BYTES
    whose = f", shared by {num_ranks} ranks" if num_ranks > 1 else ""
    budgets = [Budget(psutil.virtual_memory().available // num_ranks - readers, f"free memory{whose}")]
    if (room := container_room()) is not None:
        budgets.append(Budget(room // num_ranks - readers, f"free within the container's limit{whose}"))
    if (room := _address_room()) is not None:
        budgets.append(Budget(room, "free within the address-space limit", fails_softly=True))
    least = min(budgets, key=lambda budget: budget.num_bytes)
    return Budget(max(int(least.num_bytes * _HOST_SHARE), 0), least.source, least.fails_softly, not least.fails_softly)


def find_budget(config: Experiment, on_gpu: bool) -> Budget:
    if config.train.memory_limit is not None:
        return Budget(config.train.memory_limit, "train.memory_limit")
    num_ranks = Placement.from_environment().local_size
    return free_memory(on_gpu, num_workers(config.data, num_ranks), num_ranks)
