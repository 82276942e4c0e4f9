"""The `data` keys that every task has."""

import psutil
import pytest

import zoo
from readers.errors import DataError
from readers.loader import Loader
from readers.order import Sequential
from readers.settings import DataConfig
from tests.engine.rows import Rows
from tests.settings.probes import read, sizes
from tests.support import tiny_config, write_class_folders


def test_the_path_is_the_data_that_is_read(tmp_path):
    write_class_folders(tmp_path / "mine", {"cat": 3, "dog": 3})
    run = zoo.train(tiny_config(), overrides=["data.path=mine", "train.max_steps=1", "train.batch_size=2"], quiet=True)
    assert list(run.task.description.classes) == ["cat", "dog"]


def test_each_worker_is_a_process_that_reads_so_many_batches_ahead():
    asked = set()

    class Watched(Sequential):
        def indices(self, epoch, step):
            asked.add(step)
            return super().indices(epoch, step)

    with Loader({"train": Rows(99)}, DataConfig(workers=3, prefetch=5)) as loader:
        batches = loader.batches("train", Watched(99, 1))
        next(batches)
        assert len(asked) == 1 + 3 * 5
        assert len(psutil.Process().children()) == 3


def test_more_skipped_samples_than_allowed_are_refused(tmp_path):
    write_class_folders(tmp_path / "photos" / "train", {"a": 20, "b": 20})
    write_class_folders(tmp_path / "photos" / "val", {"a": 1, "b": 1}, seed=1)
    for index in range(12):
        (tmp_path / "photos" / "train" / "a" / f"{index}.png").write_bytes(b"no image")
    assert sizes(read("vgg16", "photos", "data.max_skipped=0.31")) == {"train": 28, "val": 2}
    with pytest.raises(DataError, match="data.max_skipped"):
        read("vgg16", "photos", "data.max_skipped=0.29")


@pytest.mark.parametrize("cache", [False, True])
def test_the_scan_is_remembered_only_if_wanted(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_ZOO_CACHE", str(tmp_path / "cache"))
    read("vgg16", write_class_folders(tmp_path / "photos", {"a": 3, "b": 3}), f"data.cache={cache}")
    assert any(path.is_file() for path in tmp_path.glob("cache/**/*")) == cache
