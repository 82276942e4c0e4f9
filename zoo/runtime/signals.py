"""Turning signals, and output that can no longer be written, into a request to stop at the next safe point."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any, TextIO, cast

from zoo.errors import output_error
from zoo.runtime.interrupts import handled, in_main_thread, terminating


@dataclass
class StopRequest:
    number: int | None = None  # of a signal
    failure: str | None = None  # or a sentence on what could not be written

    def __bool__(self) -> bool:
        return self.number is not None or self.failure is not None

    def output_failed(self, error: OSError) -> None:
        if isinstance(error, BrokenPipeError) and hasattr(signal, "SIGPIPE"):
            self.number = self.number or signal.SIGPIPE
        else:
            self.failure = self.failure or str(output_error(error))


class _Guarded:
    """A stream whose failures go to the stop request instead of to whoever prints."""

    def __init__(self, stream: TextIO, request: StopRequest) -> None:
        self._stream, self._request = stream, request

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except OSError as error:
            self._request.output_failed(error)
            return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._request.output_failed(error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """A second Ctrl-C stops at once. Outside the main thread nothing changes."""
    request = StopRequest()

    def handle(number: int, frame: object) -> None:
        if request.number == number == signal.SIGINT:
            raise KeyboardInterrupt
        request.number = number
        if number == signal.SIGINT and os.isatty(2):  # a step can take minutes; `print` is not safe in a handler
            with suppress(OSError):  # the terminal has gone, and the run stops anyway
                os.write(2, b"\nFinishing this step and saving. Press Ctrl-C again to stop without saving.\n")

    with handled([signal.SIGINT, *terminating()], handle), ExitStack() as stack:
        for redirect, stream in ((redirect_stdout, sys.stdout), (redirect_stderr, sys.stderr)):
            if in_main_thread() and stream is not None:
                stack.enter_context(redirect(cast(TextIO, _Guarded(stream, request))))
        yield request
