"""Training on a mounted drive that lacks locks, or cannot sync a folder."""

import errno
import os
import stat
from pathlib import Path

import pytest

import zoo
from readers import cache
from tests.readers.translation import corpora
from tests.support import train_tiny

fcntl = pytest.importorskip("fcntl")


def failing(code):
    def call(*arguments):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_drive_without_locks_or_syncing_trains_and_says_so(code, photos, monkeypatch, capsys):
    cache._own_lease.cache_clear()  # an earlier test's lease must be released by the real flock
    fsync = os.fsync
    monkeypatch.setattr(fcntl, "flock", failing(code))
    monkeypatch.setattr(os, "fsync", lambda fd: (failing(code) if stat.S_ISDIR(os.fstat(fd).st_mode) else fsync)(fd))
    assert train_tiny(photos, "train.max_steps=1", out="run").summary["status"] == "finished"
    said = "".join(capsys.readouterr())
    assert (said.count("cannot be locked on this drive"), said.count("cannot be synced on this drive")) == (1, 1)
    corpora.read(corpora.parallel())
    assert list(Path(os.environ["PADDLE_ZOO_CACHE"]).glob("translation/*/index.json"))


def test_a_failing_drive_is_still_an_error(photos, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(zoo.InputError, match="Could not write"):
        train_tiny(photos, "train.max_steps=1", out="run")
