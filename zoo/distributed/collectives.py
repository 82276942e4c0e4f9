"""Tensors between ranks, by paddle.distributed: NCCL on GPUs, Gloo on CPUs. These calls wait for their result."""

import io
import ipaddress
import logging
import os
import pickle
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from typing import Any

import numpy as np
import paddle
import psutil
from paddle import Tensor, distributed

from zoo.distributed.group import Ranks
from zoo.distributed.placement import free_port
from zoo.runtime import compat

_BACKENDS = {"cpu": "gloo", "gpu": "nccl", "xpu": "bkcl"}
_PLUG_IN_BACKEND = "xccl"
_FIRST_VALUES = 1 << 18
_log = logging.getLogger(__name__)


def backend_environment(device: str) -> dict[str, str]:
    """What `init_parallel_env` must find, to keep to this device. `device` is as Paddle spells it, such as npu:0."""
    kind, _, index = device.partition(":")
    selected = {f"FLAGS_selected_{kind}s": index} if index else {}
    return {"PADDLE_DISTRI_BACKEND": _BACKENDS.get(kind, _PLUG_IN_BACKEND), **selected}


def start(ranks: Ranks, on_gpu: bool) -> None:
    """On the device in use. Call it before reading how much memory is free."""
    if ranks.size == 1 or distributed.is_initialized():
        return
    host = ranks.placement.host
    is_local = ipaddress.ip_address(socket.gethostbyname(host)).is_loopback
    if (interface := _interface_of(ranks.own_address)) and (is_local or not on_gpu):
        os.environ.setdefault("NCCL_SOCKET_IFNAME" if on_gpu else "GLOO_SOCKET_IFNAME", interface)
    os.environ.update(backend_environment(paddle.get_device()))
    given = os.environ.get("PADDLE_MASTER")
    port = 0
    if ranks.is_first:
        port = free_port(host)
        os.environ["PADDLE_MASTER"] = f"{host}:{port}"
        compat.open_store_without_waiting()
        if is_local and interface:
            _confine(port, interface)
    os.environ["PADDLE_MASTER"] = f"{host}:{ranks.broadcast(port)}"
    with ranks.collective(), redirect_stderr(io.StringIO()):  # it lists the flags that Paddle itself has changed
        distributed.init_parallel_env()
    os.environ["PADDLE_MASTER"] = given or f"{host}:{ranks.placement.port}"  # for this process's next job
    # NCCL is loaded, connects and allocates its buffers only in the first collectives.
    first = paddle.zeros([_FIRST_VALUES])
    with ranks.collective():
        distributed.all_reduce(first)
        distributed.broadcast(first, 0)
        first.numpy()


def _interface_of(host: str) -> str | None:
    address = socket.gethostbyname(host)
    return next((name for name, own in psutil.net_if_addrs().items() if any(a.address == address for a in own)), None)


def _confine(port: int, interface: str) -> None:
    """Paddle's store listens on every interface, and has no setting for it."""
    for connection in psutil.Process().net_connections("tcp4"):
        if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port:
            with socket.socket(fileno=os.dup(connection.fd)) as listener:
                try:
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
                except OSError as error:  # before Linux 5.7 only root may
                    _log.warning(
                        "Paddle's store on port %d could not be tied to loopback (%s), so other machines can reach "
                        "it; use a firewall if you do not trust them.",
                        port,
                        error.strerror,
                    )


def broadcast(ranks: Ranks, arrays: Mapping[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """The first rank's arrays, one at a time. They travel as bytes, so any type will do."""
    layouts = ranks.broadcast({name: [array.shape, array.dtype.name] for name, array in arrays.items()})
    for name, (shape, dtype) in layouts.items():
        array = np.array(arrays[name], order="C") if ranks.is_first else np.empty(shape, dtype)
        if array.size:
            content = paddle.to_tensor(array.reshape(-1).view(np.uint8))
            with ranks.collective():
                distributed.broadcast(content, 0)
                array = content.numpy().view(dtype).reshape(shape)
        yield name, array


def gather(ranks: Ranks, tensors: Mapping[str, Tensor]) -> Iterator[tuple[int, str, np.ndarray]]:
    """On the first rank, every rank's tensors, which must be alike. The device holds one more at a time."""
    ranks.barrier()
    for name, tensor in tensors.items():
        for rank in range(ranks.size):
            content = tensor.clone()
            with ranks.collective():
                distributed.broadcast(content, rank)
                array = content.numpy()
            if ranks.is_first:
                yield rank, name, array


def all_gather_bytes(ranks: Ranks, own: bytes, lengths: Sequence[int]) -> list[bytes]:
    longest = max(lengths)
    content = paddle.to_tensor(np.frombuffer(own.ljust(longest), np.uint8))
    gathered = paddle.empty([ranks.size * longest], content.dtype)
    with ranks.collective():
        distributed.stream.all_gather(gathered, content)
        rows = gathered.numpy().reshape(ranks.size, longest)
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]


def all_gather_object(ranks: Ranks, value: Any) -> list[Any]:
    """For what is not plain JSON. Paddle's own waits in `item`, which holds the GIL and would block heartbeats."""
    if ranks.size == 1:
        return [value]
    own = pickle.dumps(value)
    return [pickle.loads(other) for other in all_gather_bytes(ranks, own, ranks.all_gather(len(own)))]
