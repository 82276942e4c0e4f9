"""Turning Ctrl-C and SIGTERM into a request to stop at the next safe point."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    number: int | None = None


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once. Outside the main thread Python delivers no signals, so nothing changes."""
    request = StopRequest()

    def handle(number: int, frame: object) -> None:
        if request.number == number == signal.SIGINT:
            raise KeyboardInterrupt
        request.number = number
        if number == signal.SIGINT and os.isatty(2):  # a step can take minutes; `print` is not safe in a handler
            os.write(2, b"\nFinishing this step and saving. Press Ctrl-C again to stop without saving.\n")

    in_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
