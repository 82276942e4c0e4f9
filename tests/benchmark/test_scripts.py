"""The scripts behind the figures for the reader and for the trainer's overhead."""

import time
from pathlib import Path

import numpy as np
import pytest
import sklearn.datasets
from PIL import Image

import zoo
from benchmarks import imagenet_sized, trainer_overhead
from tests.support import TOY
from zoo.engine.meter import Meter


def test_the_jpegs_have_imagenets_size_and_can_be_trained_on():
    imagenet_sized.write(Path(sklearn.datasets.__file__).parent / "images", Path("jpegs"), 10)
    files = list(Path("jpegs/train").rglob("*.jpg"))
    assert {Image.open(file).size for file in files} <= {(500, 375), (500, 333), (375, 500)}
    assert np.mean([file.stat().st_size for file in files]) == pytest.approx(110_000, rel=0.1)
    assert zoo.check("vgg16", "jpegs", quiet=True)["splits"]["train"]["samples"] == 10
    with pytest.raises(zoo.InputError, match="not empty"):
        imagenet_sized.write(Path("jpegs"), Path("jpegs"), 10)


def test_time_that_the_trainer_wastes_is_charged_to_it(monkeypatch):
    real = Meter.flush
    monkeypatch.setattr(Meter, "flush", lambda meter: time.sleep(0.3) or real(meter))
    trainer_s, bare_s, _ = trainer_overhead.one_round(str(TOY), ".", [], 0.0)
    assert len(trainer_s) == 2
    assert max(bare_s) < 0.3 < min(trainer_s)
