"""Without the extras `video` and `hdf5`: only what needs one fails, and it says what to install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.extract.support import CLASSIFIER, annotate, extract, write_clip
from tests.readers.temporal import folders
from tests.support import ROOT, command

# `find_spec` gives None for such a module, and importing it fails. The workers inherit the path to this file.
HIDING = "import sys\nsys.modules.update(av=None, h5py=None)\n"

FEATURES_ONLY = """
import zoo
from zoo.cli import main

quick = ["device=cpu", "data.workers=1", "log.visualdl=false", "data.length=64", "model.width=0.0625"]
quick += ["model.concepts=2", "train.max_steps=1", "train.batch_size=2", "schedule.warmup=0"]
run = zoo.train("small/ctcn", "data", quick, out="run", quiet=True)
assert run.task.description.extraction is not None
assert "map" in run.evaluate()["metrics"]
assert len(run.predict("data/features/0.npy", "data/features", out="found")) == 3
raise SystemExit(main(["predict", "run", "videos/0.mp4"]))
"""


def run_without_extras(arguments):
    Path("hiding").mkdir(exist_ok=True)
    Path("hiding/sitecustomize.py").write_text(HIDING)
    path = os.pathsep.join([str(Path("hiding").absolute()), str(ROOT)])
    return subprocess.run(arguments, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)


def assert_one_sentence(done, start, extra):
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    assert f'{start}, from the extra `{extra}`; run `pip install ".[{extra}]"`' in done.stderr.splitlines()[-1]


def test_extract_asks_for_pyav_before_it_writes_anything():
    write_clip("videos/0.mp4")
    done = run_without_extras(command("extract", "videos", "--model", CLASSIFIER, "--out", "data"))
    assert_one_sentence(done, "Decoding videos needs av", "video")
    assert not Path("data").exists()


def test_a_run_on_extracted_features_needs_pyav_only_to_predict_a_video():
    for seed in range(2):
        write_clip(f"videos/{seed}.mp4", seed=seed)
    extract()
    annotate("data", ["0", "1"])
    done = run_without_extras([sys.executable, "-c", FEATURES_ONLY])
    assert_one_sentence(done, "videos/0.mp4: decoding a video needs av", "video")


@pytest.mark.parametrize("names", [["features.h5"], [f"features/v{index}.h5" for index in range(6)]])
def test_hdf5_features_ask_for_h5py_and_are_not_skipped_as_damaged(names):
    folders.write_annotations(folders.database())
    for name in names:
        (folders.ROOT / name).parent.mkdir(exist_ok=True)
        with pytest.importorskip("h5py").File(folders.ROOT / name, "w") as file:
            file["v0"] = folders.matrix(0)
    done = run_without_extras(command("check", "-c", "ctcn", "--data", folders.ROOT))
    assert_one_sentence(done, ".h5: reading HDF5 needs h5py", "hdf5")
