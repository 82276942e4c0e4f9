"""The signals that end a command, and keeping them from Paddle's handler."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zoo.errors import Interrupted

Handler = Callable[[int, object], None]


def in_main_thread() -> bool:
    """Python delivers signals to no other."""
    return threading.current_thread() is threading.main_thread()


def terminating() -> list[int]:
    """Under `nohup`, a hang-up stays ignored."""
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGHUP] if hangs_up else [signal.SIGTERM]


@contextmanager
def handled(numbers: list[int], handler: Handler) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in numbers if in_main_thread()}
    try:
        yield
    finally:
        for number, theirs in earlier.items():
            signal.signal(number, signal.SIG_DFL if theirs is None else theirs)


@contextmanager
def raised_signals() -> Iterator[None]:
    """For a command: SIGTERM and a hang-up end it as Ctrl-C does, with its temporary files removed."""

    def handle(number: int, frame: object) -> None:
        raise Interrupted(number, "")

    with handled(terminating(), handle):
        yield


class _Rearming:
    """An import hook that finds nothing, and sets a handler again before each import."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    def find_spec(self, *arguments: object) -> None:
        if in_main_thread():
            signal.signal(signal.SIGTERM, self._handler)


@contextmanager
def signals_held_for_paddle() -> Iterator[None]:
    """Around an import of Paddle, whose handler takes SIGTERM for a crash. A signal is delivered afterwards."""

    def handler(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    received: list[int] = []
    hook = _Rearming(handler)
    try:
        with handled([signal.SIGINT, *terminating()], handler):
            sys.meta_path.insert(0, hook)
            try:
                yield
            finally:
                sys.meta_path.remove(hook)
    finally:
        for number in received[:1]:
            signal.raise_signal(number)
