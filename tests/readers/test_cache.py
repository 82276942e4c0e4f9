"""The cache's size limit."""

import errno
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readers import cache
from readers.cache import cache_folder, entries, hold, prune
from readers.errors import InputError
from readers.text.store import build_stored
from tests.support import write_class_folders
from zoo.cli import main

KB = 1024
HOLD = """
import sys; from pathlib import Path; from readers.cache import hold
hold(Path(sys.argv[1])); print(flush=True); sys.stdin.read()
"""


def add(part, number, num_bytes):
    folder = cache_folder() / part / f"{number:016x}"
    folder.mkdir(parents=True)
    (folder / "file").write_bytes(bytes(num_bytes))
    os.utime(folder, (number, number))
    return folder


def as_a_new_process():
    cache._own_lease.cache_clear()


def stored(key):
    def build(folder):
        (folder / "tokens").write_bytes(bytes(10 * KB))
        return {"key": key}

    return build_stored("translation", [key], build, "a corpus")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 9), max_size=6), st.integers(1, 30))
def test_the_newest_entries_that_fit_are_kept(tmp_path_factory, sizes, limit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PADDLE_ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PADDLE_ZOO_CACHE_LIMIT", f"{limit}KB")
        folders = [add(("weights", "converted", "pretraining")[i % 3], i, size * KB) for i, size in enumerate(sizes)]
        prune()
        assert [folder.exists() for folder in folders] == [sum(sizes[i:]) <= limit for i in range(len(sizes))]


def test_using_a_corpus_again_makes_it_the_newest(monkeypatch):
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "25KB")
    first, second = stored(1).folder, stored(2).folder
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    stored(1)
    as_a_new_process()
    third = stored(3).folder
    assert [folder.exists() for folder in (first, second, third)] == [True, False, True]
    assert stored(2).values == {"key": 2}


def test_a_corpus_over_the_limit_is_tokenised_once_and_reported_once(monkeypatch, caplog):
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "15KB")
    files = [stored(key).folder / "tokens" for key in range(3)]
    assert caplog.text.count("over its limit of 15.0 KiB") == 1
    stamps = [file.stat().st_mtime_ns for file in files]
    as_a_new_process()
    assert [(stored(key).folder / "tokens").stat().st_mtime_ns for key in range(3)] == stamps
    as_a_new_process()
    newest = stored(3).folder
    assert {path.stem for path in newest.parent.iterdir()} == {newest.name}


def test_holding_many_entries_keeps_one_file_open():
    hold(add("weights", 0, KB))
    before = len(psutil.Process().open_files())
    for number in range(1, 20):
        hold(add("weights", number, KB))
    assert len(psutil.Process().open_files()) <= before


def test_an_entry_is_held_after_the_user_has_cleared_the_cache(monkeypatch):
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "1KB")
    stored(1)
    shutil.rmtree(cache_folder())
    assert stored(1).folder.exists()


def test_without_locks_a_lease_ends_with_age(monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "1KB")
    folder, lease = add("weights", 1, 2 * KB), cache_folder() / "leases" / "killed"
    lease.mkdir(parents=True)
    (lease / f"weights-{folder.name}").touch()
    prune()
    assert folder.exists()
    os.utime(lease, (1, 1))
    prune()
    assert not folder.exists()


def test_a_failed_deletion_leaves_no_partial_entry_and_the_next_one_ends_it(monkeypatch, caplog):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "1KB")
    folders = [add("converted", number, 2 * KB) for number in (1, 2)]
    with monkeypatch.context() as patch:
        patch.setattr(
            cache, "shutil", SimpleNamespace(rmtree=lambda path, ignore_errors=False: ignore_errors or refuse(path))
        )
        prune()
    assert caplog.text.count("Could not delete") == 2
    assert not any(folder.exists() for folder in folders)
    prune()
    assert list(folders[0].parent.iterdir()) == []


def test_another_process_keeps_its_entry_until_it_is_killed(monkeypatch):
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "1KB")
    folder = add("weights", 1, 2 * KB)
    with subprocess.Popen([sys.executable, "-c", HOLD, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        prune()
        assert folder.exists()
        other.kill()
    prune()
    assert not folder.exists()
    assert list(cache_folder().glob("leases/*/weights-*")) == []


def test_the_users_arrays_and_files_are_neither_deleted_nor_counted(monkeypatch):
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "1KB")
    files = [cache_folder() / name for name in (f"data/{'0' * 16}-data.npz", "weights/mine/best.pth", "notes.txt")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(bytes(2 * KB))
    small = add("converted", 1, KB)
    prune()
    assert all(file.exists() for file in files)
    assert [entry.path for entry in entries()] == [small, files[0]]


def test_a_command_on_images_prunes(monkeypatch, tmp_path):
    write_class_folders(tmp_path / "photos", {"a": 3, "b": 3})
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "1MB")
    old = add("converted", 1, 2 * KB * KB)
    assert main(["check", "-c", "vgg16", "--data", "photos"]) == 0
    assert not old.exists()


def test_a_limit_without_a_unit_is_an_error(monkeypatch):
    monkeypatch.setenv("PADDLE_ZOO_CACHE_LIMIT", "20")
    with pytest.raises(InputError, match="PADDLE_ZOO_CACHE_LIMIT is '20'; expected a size with its unit"):
        prune()


def test_a_cache_that_cannot_be_written_needs_no_lease(monkeypatch, tmp_path):
    (tmp_path / "file").write_text("mine")
    monkeypatch.setenv("PADDLE_ZOO_CACHE", str(tmp_path / "file"))
    hold(cache_folder() / "weights" / ("0" * 16))
    assert (tmp_path / "file").read_text() == "mine"
