"""A file from a URL: fetched once, resumed where it broke off, and in the cache either whole or not at all."""

import hashlib
import re
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from filelock import Timeout

from readers.cache import cache_folder, hold, prune
from readers.files import as_file_name
from readers.locks import Lock
from readers.text.decoding import impostor
from zoo.errors import CheckpointError
from zoo.runs.storage import make_folder, sync, write_atomically, writing
from zoo.runtime.console import Bar, Console
from zoo.version import __version__

TIMEOUT_S = 20.0  # of silence
_CHUNK_BYTES = 1 << 16
_MEGABYTE = 1 << 20
_MAX_ATTEMPTS = 5
_BY_HAND = "download the file yourself and give its path"


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """A signed link has its key in the query."""
    return re.sub(r"(?<=//)[^/]*@|\?[^#]*", "", url)


def cached_path(url: str) -> Path:
    name = as_file_name(unquote(PurePosixPath(urlsplit(url).path).name)[-100:], 100).lstrip(".")
    return cache_folder() / "weights" / hashlib.sha256(url.encode()).hexdigest()[:16] / (name or "weights")


def download(url: str, console: Console) -> Path:
    try:
        path = cached_path(url)
    except ValueError as error:
        raise CheckpointError(f"{without_secrets(url)} is not a valid URL ({error}); correct it.") from error
    hold(path.parent)
    if path.is_file():
        return path
    make_folder(path.parent)
    lock = Lock(path.with_name(".lock"))
    with console.bar("Downloading, in MB") as bar:
        _acquire(lock, bar)
        try:
            if not path.is_file():
                console.say(f"Downloading {without_secrets(url)} to {path.parent}")
                _Download(url, path, bar).run()
        finally:
            lock.release()
    prune()
    return path


def _acquire(lock: Lock, bar: Bar) -> None:
    with writing(lock.path):
        while True:
            try:
                lock.acquire(timeout_s=1)
                return
            except Timeout:
                bar(0, 1, "waiting for another process that is downloading this file")


class _Stale(Exception):
    """What the server sends does not continue what is held."""


class _Download:
    def __init__(self, url: str, path: Path, bar: Bar) -> None:
        self._url = url
        self._shown = without_secrets(url)
        self._path = path
        self._partial = path.with_name(".partial")
        self._version = path.with_name(".version")  # the server's ETag or date of what `_partial` is the start of
        self._bar = bar

    def _held(self) -> int:
        """The bytes that need not be fetched again."""
        is_known = self._partial.is_file() and self._version.is_file() and self._version.read_bytes()
        return self._partial.stat().st_size if is_known else 0

    def run(self) -> None:
        """It tries again for as long as each attempt gets further."""
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            held = self._held()
            try:
                self._fetch(held)
                break
            except (HTTPError, _Stale) as error:
                if held and (isinstance(error, _Stale) or error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
                    self._partial.unlink()
                    return self.run()
                raise CheckpointError(f"{self._shown} returned {error}; check the address, or {_BY_HAND}.") from error
            except (OSError, HTTPException, UnicodeError) as error:
                if self._held() <= held or attempt == _MAX_ATTEMPTS:
                    kept = f" (the download resumes after {self._held():,} bytes)" if self._held() else ""
                    raise CheckpointError(
                        f"{self._shown} could not be downloaded ({getattr(error, 'reason', error)}); "
                        f"check the connection and try again{kept}, or {_BY_HAND}."
                    ) from error
        return self._finish()

    def _fetch(self, held: int) -> None:
        headers = {"User-Agent": f"paddle-zoo/{__version__}"}
        if held:
            headers |= {"Range": f"bytes={held}-", "If-Range": self._version.read_text("latin-1")}
        with urlopen(Request(self._url, headers=headers), timeout=TIMEOUT_S) as response:
            start, total = _extent(response)
            version = _version_of(response)
            if start and (start != held or version != headers.get("If-Range")):  # not all servers heed If-Range
                raise _Stale("a part of the file that was not asked for")
            if not start:
                self._partial.unlink(missing_ok=True)
                write_atomically(self._version, version.encode("latin-1"))
            self._append(response, start, total)

    def _append(self, response: HTTPResponse, done: int, total: int | None) -> None:
        with writing(self._partial):
            file = self._partial.open("ab", buffering=0)
        with file:
            while chunk := response.read1(_CHUNK_BYTES):
                with writing(self._partial):
                    file.write(chunk)
                done += len(chunk)
                self._bar(done // _MEGABYTE, (total or done) // _MEGABYTE)
        if total not in (None, self._partial.stat().st_size):
            raise HTTPException(f"it ended after {done:,} of {total:,} bytes")

    def _finish(self) -> None:
        with writing(self._path):
            with self._partial.open("rb") as file:
                head = file.read(512)
            self._version.unlink()
            if (what := impostor(head) if head else "nothing") in ("a web page", "a Git LFS pointer", "nothing"):
                self._partial.unlink()
                raise CheckpointError(
                    f"{self._shown} returned {what}; give the address of the file itself, or {_BY_HAND}."
                )
            sync(self._partial)
            self._partial.replace(self._path)


def _extent(response: HTTPResponse) -> tuple[int, int | None]:
    """Where the answer starts in the file, and the file's size if the server states it."""
    if response.status != HTTPStatus.PARTIAL_CONTENT:
        return 0, response.length
    stated = re.fullmatch(r"bytes ([0-9]+)-[0-9]+/([0-9]+)", response.headers.get("Content-Range", ""))
    if stated is None:
        raise HTTPException("the server sent a part of the file without saying which")
    return int(stated[1]), int(stated[2])


def _version_of(response: HTTPResponse) -> str:
    """Empty if the server gives nothing that a resumed download could rely on."""
    tag = response.headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else response.headers.get("Last-Modified", "")
