"""Batches of clips from many videos. Each worker decodes one video, and stays one batch ahead of the model."""

import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from readers.errors import unreadable
from readers.files import hash_file
from readers.pool import WorkerLost, WorkerPool
from readers.temporal.extraction import Timing
from readers.video.clips import Clips
from readers.video.decoding import BadVideo, shown_frames
from readers.video.views import View


@dataclass(frozen=True)
class ClipBatch:
    clips: list[np.ndarray]  # for each view, [rows, frames, height, width, channels]
    reached_s: float


@dataclass(frozen=True)
class Ended:
    duration_s: float
    fps: float  # the mean rate of the file's own frames
    sha256: str


@dataclass(frozen=True)
class Failed:
    """The video's earlier batches must be discarded."""

    message: str


Event = ClipBatch | Ended | Failed


class _Job(NamedTuple):
    path: str
    position: int  # among the video's events


class _Decoder:
    """It keeps its place in a video, since seeking is inexact. A worker's replacement decodes up to there again."""

    def __init__(self, timing: Timing, views: Sequence[View], batch_size: int) -> None:
        self._timing = timing
        self._views = views
        self._batch_size = batch_size
        self._expected: _Job | None = None
        self._events: Iterator[Event] = iter(())

    def __call__(self, job: _Job) -> Event:
        if job != self._expected:
            self._events = islice(self._read(job.path), job.position, None)
        self._expected = _Job(job.path, job.position + 1)
        try:
            return next(self._events)
        except BadVideo as error:
            return Failed(str(error))
        except OSError as error:
            return Failed(str(unreadable(job.path, error)))

    def _read(self, path: str) -> Iterator[Event]:
        sha256 = hash_file(Path(path), hashlib.sha256())
        clips = Clips(shown_frames(path), self._timing, self._views)
        rows = iter(clips)
        while batch := list(islice(rows, self._batch_size)):
            yield ClipBatch([np.stack(parts) for parts in zip(*batch, strict=True)], clips.duration_s)
        yield Ended(clips.duration_s, clips.num_frames / clips.duration_s, sha256)


def _ask(pool: WorkerPool[_Job, Event], job: _Job) -> Event:
    def give_up(lost: WorkerLost) -> Event:
        return Failed(str(BadVideo(job.path, f"every worker that decoded it {lost.cause}")))

    return next(pool.map([job], give_up))


def stream_clips(
    paths: Sequence[str],
    timing: Timing,
    views: Sequence[View],
    batch_size: int,
    num_workers: int,
    say: Callable[[str], None],
) -> Generator[tuple[str, Event], None, None]:
    """Each video's batches in order, and then its `Ended` or `Failed`. Those of several videos are interleaved.

    The batches do not depend on the number of workers. Close the iterator to stop them.
    """
    waiting = iter(paths)
    running: dict[Future[Event], tuple[WorkerPool[_Job, Event], _Job]] = {}
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(max(num_workers, 1), "video"))

        def submit(pool: WorkerPool[_Job, Event], job: _Job) -> None:
            running[threads.submit(_ask, pool, job)] = pool, job

        for path in islice(waiting, max(num_workers, 1)):
            pool = WorkerPool(_Decoder(timing, views, batch_size), min(num_workers, 1), say=say)
            submit(stack.enter_context(pool), _Job(path, 0))
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, job = running.pop(future)
                event = future.result()
                if isinstance(event, ClipBatch):
                    submit(pool, _Job(job.path, job.position + 1))
                elif (following := next(waiting, None)) is not None:
                    submit(pool, _Job(following, 0))
                yield job.path, event
