"""Tensors between ranks, by paddle.distributed: NCCL on GPUs, Gloo on CPUs."""

import io
import ipaddress
import logging
import os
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

_BUCKET_ELEMENTS = 1 << 21  # smaller tensors travel together, since each call waits for the network
_log = logging.getLogger(__name__)


def start(ranks: Ranks, on_gpu: bool) -> None:
    if ranks.size == 1 or distributed.is_initialized():
        return
    host = ranks.placement.host
    is_local = ipaddress.ip_address(socket.gethostbyname(host)).is_loopback
    if (interface := _interface_of(ranks.own_address)) and (is_local or not on_gpu):
        os.environ.setdefault("NCCL_SOCKET_IFNAME" if on_gpu else "GLOO_SOCKET_IFNAME", interface)
    os.environ["PADDLE_DISTRI_BACKEND"] = "nccl" if on_gpu else "gloo"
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


def _buckets(tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    bucket: list[Tensor] = []
    filled = 0
    for tensor in tensors:
        count = int(np.prod(tensor.shape))
        if bucket and (filled + count > _BUCKET_ELEMENTS or tensor.dtype != bucket[0].dtype):
            yield bucket
            bucket = []
            filled = 0
        bucket.append(tensor)
        filled += count
    if bucket:
        yield bucket


@paddle.no_grad()
def all_reduce(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its sum over the ranks. Call it within `Ranks.collective`."""
    for bucket in _buckets(tensors):
        if len(bucket) == 1 and bucket[0].ndim and bucket[0].is_contiguous():
            distributed.all_reduce(bucket[0])
            continue
        flat = paddle.concat([tensor.reshape([-1]) for tensor in bucket])
        distributed.all_reduce(flat)
        for tensor, piece in zip(bucket, flat.split([int(np.prod(t.shape)) for t in bucket]), strict=True):
            paddle.assign(piece.reshape(tensor.shape), tensor)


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


def all_gather_object(ranks: Ranks, value: Any) -> list[Any]:
    """For what is not plain JSON."""
    if ranks.size == 1:
        return [value]
    ranks.barrier()
    values: list[Any] = []
    with ranks.collective():
        distributed.all_gather_object(values, value)
    return values
