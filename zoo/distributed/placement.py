"""Which rank of which job this process is, in the environment variables of Paddle's launcher."""

import os
import re
import socket
from dataclasses import dataclass

from zoo.errors import SetupError
from zoo.runtime import devices

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among those on this machine
    local_size: int = 1
    device_index: int | None = None
    host: str = LOOPBACK  # where the ranks meet: rank 0 listens there
    port: int = 0

    @classmethod
    def from_environment(cls) -> "Placement":
        get = os.environ.get
        if get("PADDLE_TRAINERS_NUM", "1") == "1":
            return cls()
        try:
            host, port = (get("PADDLE_MASTER") or os.environ["PADDLE_TRAINER_ENDPOINTS"].split(",")[0]).rsplit(":", 1)
            rank = int(os.environ["PADDLE_TRAINER_ID"])
            size = int(os.environ["PADDLE_TRAINERS_NUM"])
            if not 0 <= rank < size:
                raise ValueError(f"rank {rank} of {size}")
            local = int(get("PADDLE_LOCAL_RANK", 0)), int(get("PADDLE_LOCAL_SIZE", 1))
            return cls(rank, size, *local, _selected_device(), host, int(port))
        except (KeyError, ValueError) as error:
            raise SetupError(
                f"PADDLE_TRAINERS_NUM is set, but the other variables of a job are missing or wrong ({error}); "
                "start it with --nproc or `python -m paddle.distributed.launch`, or unset that variable."
            ) from None


def _selected_device() -> int | None:
    """A launcher names the variable after the kind of device. The GPUs' may be set besides."""
    others = [name for name in sorted(os.environ) if re.fullmatch(r"FLAGS_selected_(?!gpus)\w+s", name)]
    selected = next(filter(None, map(os.environ.get, [*others, "FLAGS_selected_gpus"])), None)
    return int(selected.split(",")[0]) if selected else None


def local_environments(size: int, first_device: int, kind: str = "cpu") -> list[dict[str, str]]:
    """What each rank of a new job on this machine adds to the environment. `kind` is the device type, such as gpu.

    A rank on the CPU is given no GPU, since `import paddle` fails if that one is missing and another is there.
    """
    master = f"{LOOPBACK}:{free_port(LOOPBACK)}"
    return [
        {
            **dict.fromkeys(("PADDLE_TRAINER_ID", "PADDLE_LOCAL_RANK"), str(rank)),
            **dict.fromkeys(("PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_SIZE"), str(size)),
            # Paddle insists on an endpoint for each rank, and opens none of them.
            **dict.fromkeys(("PADDLE_MASTER", "PADDLE_CURRENT_ENDPOINT"), master),
            "PADDLE_TRAINER_ENDPOINTS": ",".join([master] * size),
            **({} if kind == "cpu" else {f"FLAGS_selected_{kind}s": str(first_device + rank)}),
        }
        for rank in range(size)
    ]


def environments_for(device: str, size: int) -> list[dict[str, str]]:
    """For the setting `device`. A single process needs none."""
    return local_environments(size, devices.first_device(device), devices.kind_of(device)) if size > 1 else [{}]


def free_port(host: str) -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])
