"""The folder that `extract` writes. Whenever the process dies, each video's features are whole or absent."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from filelock import Timeout

from readers.errors import DataError, unreadable
from readers.files import list_folder
from readers.locks import Lock
from readers.settings import Config
from readers.temporal.extraction import FEATURES, RECORD, ExtractedVideo, Extraction, read_record
from readers.video.listing import ListedVideo
from zoo.runs.storage import file_sha256, make_folder, sync, write_atomically, writing


class RowFile:
    """A .npy file that grows by rows. NumPy leaves room in its header for any number of them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.num_rows = 0

    def append(self, rows: np.ndarray) -> None:
        with writing(self.path), self.path.open("r+b" if self.num_rows else "wb") as file:
            self.num_rows += len(rows)
            header = {"descr": "<f4", "fortran_order": False, "shape": (self.num_rows, rows.shape[1])}
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(0, os.SEEK_END)
            file.write(rows.astype("<f4").tobytes())


def _line(values: Config) -> bytes:
    return json.dumps(values.model_dump()).encode() + b"\n"


class FeatureFolder:
    """Get one from `opened`."""

    def __init__(self, out: Path, videos: dict[str, ExtractedVideo], record: IO[bytes]) -> None:
        self.features = out / FEATURES
        self.videos = videos
        self._record = record
        self._num_started = 0

    def file(self, name: str) -> Path:
        return self.features / f"{name}.npy"

    def named(self, listed: Sequence[ListedVideo]) -> list[ListedVideo]:
        """A video keeps the name that it has here, even if it is now reached through another folder."""
        names = {video.source: name for name, video in self.videos.items() if _stays_inside(name)}
        named = [replace(video, name=names.get(video.path, video.name)) for video in listed]
        seen: dict[str, ListedVideo] = {}
        for video in named:
            # Many disks ignore case.
            if (first := seen.setdefault(video.name.casefold(), video)) is not video:
                is_beside = Path(first.path).parent == Path(video.path).parent
                remedy = "rename one" if is_beside else "rename one, or give a folder that holds both"
                raise DataError(f"{first.path} and {video.path} would both be {self.file(video.name)}; {remedy}.")
        return named

    def has(self, video: ListedVideo) -> bool:
        """Whether its features are here, and of the file as it is now. A copied or moved file is still the same."""
        done = self.videos.get(video.name)
        if done is None or not self.file(video.name).is_file():
            return False
        try:
            stat = Path(video.path).stat()
            now = done.model_copy(
                update={"source": video.path, "source_bytes": stat.st_size, "source_mtime_ns": stat.st_mtime_ns}
            )
            if now == done:
                return True
            is_same = stat.st_size == done.source_bytes and file_sha256(Path(video.path)) == done.source_sha256
        except OSError as error:
            raise unreadable(video.path, error) from error
        if is_same:
            self._note(now)
        elif video.path != done.source:
            raise DataError(
                f"{self.file(video.name)} was made from {done.source}, and {video.path} is another video of that "
                "name; rename the video, or delete those features to replace them."
            )
        return is_same

    def start(self) -> RowFile:
        self._num_started += 1
        return RowFile(_unfinished(self.features) / str(self._num_started))

    def finish(self, rows: RowFile, video: ExtractedVideo) -> None:
        final = self.file(video.name)
        make_folder(final.parent)
        with writing(final):
            sync(rows.path)
            rows.path.replace(final)
        self._note(video)

    def _note(self, video: ExtractedVideo) -> None:
        with writing(Path(self._record.name)):
            self._record.write(_line(video))
            self._record.flush()
        self.videos[video.name] = video


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _unfinished(features: Path) -> Path:
    """Readers pass over hidden folders."""
    return features / ".partial"


def _earlier_videos(out: Path, extraction: Extraction) -> dict[str, ExtractedVideo]:
    features = out / FEATURES
    if not (features.is_dir() and any(list_folder(features))):
        return {}
    if not (out / RECORD).is_file():
        raise DataError(f"{features} holds files that `extract` has no record of; choose a new folder for --out.")
    record = read_record(out / RECORD)
    if difference := record.extraction.difference(extraction):
        raise DataError(
            f"{out} holds features that were made with {difference}; use the same model and flags as before, or "
            "choose a new folder for --out."
        )
    return record.videos


@contextmanager
def opened(out: Path, extraction: Extraction) -> Iterator[FeatureFolder]:
    """For one process at a time, and only to go on with the same extraction."""
    make_folder(out)
    with ExitStack() as stack:
        lock = Lock(out / ".extraction.lock")
        try:
            lock.acquire(timeout_s=0.5)
        except Timeout:
            raise DataError(f"Another `extract` is writing {out}; wait for it, or choose another --out.") from None
        stack.callback(lock.release)
        videos = _earlier_videos(out, extraction)
        # Writing it anew drops a line that a kill has cut short, and notes where the models are now.
        write_atomically(out / RECORD, b"".join(map(_line, [extraction, *videos.values()])))
        unfinished = _unfinished(out / FEATURES)
        make_folder(unfinished)
        stack.callback(shutil.rmtree, unfinished, ignore_errors=True)
        yield FeatureFolder(out, videos, stack.enter_context((out / RECORD).open("ab")))
