"""How the ranks find each other: all connect to rank 0."""

import socket
import time
from collections.abc import Iterator

from readers.errors import some
from zoo.distributed.link import Link
from zoo.distributed.placement import Placement
from zoo.errors import RankLost, SetupError

_POLL_S = 0.05
_GREETING_S = 5
# Ranks start and import at their own pace, however short a deadline is set for a running job.
_LEAST_WAIT_S = 60
_REMEDY = "check that it was started and can reach that address, or raise distributed.timeout_s"


def accept_others(placement: Placement, timeout_s: float) -> Iterator[tuple[int, Link] | None]:
    """Each rank as it arrives, and None now and then while none does."""
    address = f"{placement.host}:{placement.port}"
    wait_s = max(timeout_s, _LEAST_WAIT_S)
    try:
        server = socket.create_server((placement.host, placement.port), backlog=placement.size)
    except OSError as error:
        raise SetupError(f"Rank 0 cannot listen on {address} ({error.strerror}); choose another --master.") from None
    missing = set(range(1, placement.size))
    deadline = time.monotonic() + wait_s
    with server:
        server.settimeout(_POLL_S)
        while missing:
            if time.monotonic() > deadline:
                raise RankLost(f"Rank {some(sorted(missing))} did not join {address} in {wait_s:g} s; {_REMEDY}.")
            try:
                connection, _ = server.accept()
            except TimeoutError:
                yield None
                continue
            connection.settimeout(_GREETING_S)
            link = Link(connection)
            greeting = link.receive()
            rank = next((rank for rank in missing if greeting == {"rank": rank, "size": placement.size}), None)
            if rank is None:
                link.close()  # not one of this job
            else:
                missing.remove(rank)
                yield rank, link


def call_first(placement: Placement, timeout_s: float) -> tuple[Link, str]:
    """The link to rank 0, and this machine's address on it."""
    wait_s = max(timeout_s, _LEAST_WAIT_S)
    deadline = time.monotonic() + wait_s
    while True:
        try:
            connection = socket.create_connection((placement.host, placement.port), _GREETING_S)
        except OSError as error:
            if time.monotonic() > deadline:
                raise RankLost(
                    f"Rank 0 did not answer at {placement.host}:{placement.port} in {wait_s:g} s ({error}); {_REMEDY}."
                ) from None
            time.sleep(_POLL_S)
        else:
            link = Link(connection)
            link.send({"rank": placement.rank, "size": placement.size})
            return link, connection.getsockname()[0]
