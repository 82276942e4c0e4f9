"""A URL is fetched once, resumed, and whole or absent."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import zoo
from tests.support import wait_until
from zoo.pretrained import download as downloads
from zoo.pretrained.download import cached_path, download
from zoo.runtime.console import Bar, Console

CONTENT = np.random.default_rng(0).bytes(3 << 20)
QUIET = Console(quiet=True)


@pytest.fixture
def url(server):
    server.files["/w.pdparams"] = CONTENT
    return f"{server.url}/w.pdparams"


def test_it_is_fetched_once_with_a_progress_bar(server, url, monkeypatch):
    shown = []
    monkeypatch.setattr(Bar, "__call__", lambda bar, done, total, status="": shown.append((done, total)))
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(lambda _: download(url, QUIET), range(3)))
    assert [path.read_bytes() for path in paths] == [CONTENT] and len(server.sent) == 1
    assert {(1, 3), (3, 3)} <= set(shown)


def test_a_broken_connection_is_resumed(server, url):
    server.limits = [1000, 5000]
    assert download(url, QUIET).read_bytes() == CONTENT
    assert [start for _, start in server.sent] == [0, 1000, 6000]


def test_a_killed_download_leaves_no_file_and_is_resumed(server, url):
    server.limits = [1000]
    server.is_awake.clear()
    code = "import sys; from zoo.pretrained.download import *; download(sys.argv[1], Console())"
    partial = cached_path(url).with_name(".partial")
    with subprocess.Popen([sys.executable, "-c", code, url]) as process:
        wait_until(lambda: partial.exists() and partial.stat().st_size == 1000)
        process.kill()
    assert not cached_path(url).exists()
    server.is_awake.set()
    assert download(url, QUIET).read_bytes() == CONTENT and server.sent[-1][1] == 1000


@pytest.mark.parametrize("change", ["content", "ranges", "complete"])
def test_it_starts_again_where_it_cannot_resume(server, url, change):
    server.limits = [1000, 0]
    with pytest.raises(zoo.InputError, match="ended after 1,000 of 3,145,728 bytes.*resumes after 1,000 bytes"):
        download(url, QUIET)
    assert not cached_path(url).exists()
    if change == "content":
        server.files["/w.pdparams"] = CONTENT[::-1]
    elif change == "ranges":
        server.takes_ranges = False
    else:  # killed just before the renaming
        cached_path(url).with_name(".partial").write_bytes(CONTENT)
    assert download(url, QUIET).read_bytes() == server.files["/w.pdparams"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "404"), (b"<!DOCTYPE html><p>Sign in", "returned a web page"), (b"", "returned nothing")],
)
def test_what_is_no_file_is_not_kept_and_no_key_is_shown(server, content, message):
    server.files["/w.pth"] = content
    url = f"{server.url}/w.pth?token=secret"
    with pytest.raises(zoo.InputError, match=message) as raised:
        download(url, QUIET)
    assert "secret" not in str(raised.value) and not cached_path(url).exists()


def test_a_silent_server_is_given_up(server, url, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_S", 0.2)
    server.limits = [0]
    server.is_awake.clear()
    with pytest.raises(zoo.InputError, match=r"could not be downloaded \(timed out\)"):
        download(url, QUIET)
