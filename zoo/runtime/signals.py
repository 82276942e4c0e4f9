"""Signals: those that end a command, keeping them from Paddle's handler, and deferring them to a safe point."""

import _thread
import ctypes
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any, TextIO, cast

from zoo.errors import Interrupted, output_error

Handler = Callable[[int, FrameType | None], None]
_REPEAT_AFTER_S = 0.02
_WAIT_FOR_PADDLE_S = 1.0
_NUM_NATIVE_FRAMES = 1024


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


def _repeat(number: int) -> None:
    threading.Timer(_REPEAT_AFTER_S, _thread.interrupt_main, [number]).start()


def _inside_paddle() -> bool:
    """Whether Paddle's C++ is on this thread's native stack. Windows cannot tell."""
    if os.name != "posix":
        return False
    libc = ctypes.CDLL(None)
    libc.backtrace_symbols.restype = ctypes.POINTER(ctypes.c_char_p)
    addresses = (ctypes.c_void_p * _NUM_NATIVE_FRAMES)()
    count = libc.backtrace(addresses, len(addresses))
    names = libc.backtrace_symbols(addresses, count)
    found = any(b"libpaddle" in name for name in names[:count])
    libc.free(names)
    return found


def _outside_paddle(handler: Handler) -> Handler:
    """Delays a handler that raises until Paddle's C++ has returned, or for a second.

    That code calls back into Python, where a handler can run, and aborts or crashes if an exception comes back.
    """
    deadline = None

    def delayed(number: int, frame: FrameType | None) -> None:
        nonlocal deadline
        deadline = deadline or time.monotonic() + _WAIT_FOR_PADDLE_S
        if time.monotonic() < deadline and _inside_paddle():
            _repeat(number)
        else:
            deadline = None
            handler(number, frame)

    return delayed


@contextmanager
def raised_signals() -> Iterator[None]:
    """For a command: SIGTERM and a hang-up end it as Ctrl-C does, with its temporary files removed.

    A finalizer or a library's bare `except` may drop the exception, and a scheduler does not ask twice. So if the
    exception is freed while the command still runs, the signal is delivered again.
    """

    def watched(error: Interrupted) -> Interrupted:
        stack.callback(weakref.finalize(error, _repeat, error.number).detach)
        return error

    def handle(number: int, frame: object) -> None:
        received.append(number)
        raise watched(Interrupted(number, ""))  # in a variable, it would be kept alive by its own traceback

    def report_unraisable(dropped: "sys.UnraisableHookArgs") -> None:
        if not isinstance(dropped.exc_value, Interrupted):
            earlier_hook(dropped)

    received: list[int] = []
    earlier_hook = sys.unraisablehook
    with ExitStack() as stack, handled(terminating(), _outside_paddle(handle)):
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
            stack.enter_context(handled([signal.SIGINT], _outside_paddle(signal.default_int_handler)))
        stack.callback(setattr, sys, "unraisablehook", earlier_hook)
        sys.unraisablehook = report_unraisable
        try:
            yield
        except Exception as error:
            if received:  # Paddle replaces what is raised in a backward pass with an error of its own
                raise Interrupted(received[0], "") from error
            raise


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


@dataclass
class StopRequest:
    """From a signal, or from output that can no longer be written."""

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
        self._stream = stream
        self._request = request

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
    """A second Ctrl-C stops without saving. Outside the main thread nothing changes."""
    request = StopRequest()
    interrupt = _outside_paddle(signal.default_int_handler)

    def handle(number: int, frame: FrameType | None) -> None:
        if request.number == number == signal.SIGINT:
            interrupt(number, frame)
            return
        request.number = number
        if number == signal.SIGINT and os.isatty(2):  # a step can take minutes; `print` is not safe in a handler
            with suppress(OSError):  # the terminal has gone, and the run stops anyway
                os.write(2, b"\nFinishing this step and saving. Press Ctrl-C again to stop without saving.\n")

    with handled([signal.SIGINT, *terminating()], handle), ExitStack() as stack:
        for redirect, stream in ((redirect_stdout, sys.stdout), (redirect_stderr, sys.stderr)):
            if in_main_thread() and stream is not None:
                stack.enter_context(redirect(cast(TextIO, _Guarded(stream, request))))
        yield request
