"""A connection between two ranks that carries lines of JSON, and on which sending never blocks."""

import json
import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Message = dict[str, Any]
_MAX_LINE_BYTES = 64 << 20
_PARTING_S = 2


class Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._lines = connection.makefile("rb")
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def receive(self) -> Message | None:
        """None once the other end is gone, or talks nonsense."""
        try:
            message = json.loads(self._lines.readline(_MAX_LINE_BYTES))
        except (OSError, ValueError, RecursionError):
            return None
        return message if isinstance(message, dict) else None

    def start(self, deliver: Callable[[Message | None], None]) -> None:
        """From now on a thread hands each message to `deliver`, and at last None."""

        def read() -> None:
            while (message := self.receive()) is not None:
                deliver(message)
            deliver(None)
            self._outbox.put(None)

        self._socket.settimeout(None)
        self._threads = [threading.Thread(target=target, daemon=True) for target in (self._write, read)]
        for thread in self._threads:
            thread.start()

    def send(self, message: Message) -> None:
        self._outbox.put(f"{json.dumps(message)}\n".encode())

    def _write(self) -> None:
        with suppress(OSError):  # the reading thread reports a broken connection
            while (line := self._outbox.get()) is not None:
                self._socket.sendall(line)
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Gives what was sent a moment to arrive."""
        self._outbox.put(None)
        for thread in self._threads:
            thread.join(_PARTING_S)
        with suppress(OSError):  # already closed by the other end
            self._socket.shutdown(socket.SHUT_RDWR)
        self._lines.close()
        self._socket.close()
