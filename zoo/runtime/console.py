"""What a run prints: a progress bar on a terminal, plain lines anywhere else."""

import datetime
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from zoo.errors import output_error

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MAX_SILENCE_S = 30


def printable(text: str, stream: TextIO) -> str:
    """Class and file names stay text: no control codes, and no crash on a stream that lacks their letters."""
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Console:
    def __init__(self, quiet: bool = False, on_activity: Callable[[], None] = lambda: None) -> None:
        self._quiet = quiet
        self.on_activity = on_activity
        self._bars: Progress | None = None
        self.last_said = time.monotonic()

    def say(self, text: str) -> None:
        self.on_activity()
        self.last_said = time.monotonic()
        if self._bars is not None:
            self._bars.console.out(printable(text, sys.stdout), highlight=False)
        elif not self._quiet:
            try:
                print(printable(text, sys.stdout), flush=True)
            except OSError as error:
                raise (error if isinstance(error, BrokenPipeError) else output_error(error)) from None

    @contextmanager
    def bar(self, title: str) -> Iterator["Bar"]:
        owner = self._bars is None and not self._quiet and sys.stdout.isatty()
        if owner:
            self._bars = _start_bars()
        bar = Bar(self, self._bars, title)
        try:
            yield bar
        finally:
            bar.close()
            if owner and self._bars is not None:
                self._bars.stop()
                self._bars = None


def _start_bars() -> "Progress":
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=console.Console(file=sys.stdout),
        transient=True,
        refresh_per_second=4,
    )
    bars.start()
    return bars


class Bar:
    """Called with (done, total). Without a terminal, it prints a line whenever the console has long been silent."""

    def __init__(self, console: Console, bars: "Progress | None", title: str) -> None:
        self._console = console
        self._title = title
        self._bars = bars
        self._id = bars.add_task(title, status="", visible=False) if bars is not None else None

    @property
    def is_live(self) -> bool:
        return self._bars is not None

    def __call__(self, done: int, total: int, status: str = "") -> None:
        self._console.on_activity()
        if self._bars is not None and self._id is not None:
            self._bars.update(self._id, completed=done, total=total, status=status, visible=True)
        elif time.monotonic() - self._console.last_said > _MAX_SILENCE_S:
            self._console.say(f"{self._title}: {done:,} of {total:,}  {status}".rstrip())

    def close(self) -> None:
        if self._bars is not None and self._id is not None:
            self._bars.remove_task(self._id)


def format_scores(scores: dict[str, float]) -> str:
    return ", ".join(f"{name}: {value:.4f}" for name, value in scores.items())
