"""Small temporal data sets on disk."""

import json
from pathlib import Path

import numpy as np

from readers.temporal import TemporalDataConfig, read_training_data

ROOT = Path("data")


def matrix(index, rows=None, width=6):
    """Video `index` has 20 + 2 * index rows, two a second. Half precision holds the values exactly."""
    shape = (rows or 20 + 2 * index, width)
    return np.random.default_rng(index).integers(1, 100, shape).astype(np.float32) / 4


def database(count=6):
    """The last two videos are for validation."""
    return {
        f"v{index}": {
            "subset": "training" if index < count - 2 else "validation",
            "duration": 10 + index,
            "annotations": [{"label": "run", "segment": [1, 4]}, {"label": "jump", "segment": [5, 8.5]}],
        }
        for index in range(count)
    }


def write_annotations(videos, **extra):
    ROOT.mkdir(exist_ok=True)
    (ROOT / "annotations.json").write_text(json.dumps({"database": videos, **extra}), encoding="utf-8")


def write_features(save=np.save, count=6, name="features/v{}.npy", make=matrix):
    for index in range(count):
        path = ROOT / name.format(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path, make(index))


def write(videos=None, **features):
    videos = videos or database()
    write_annotations(videos)
    write_features(count=len(videos), **features)


def read(**settings):
    return read_training_data(ROOT, TemporalDataConfig(workers=0, cache=False, length=64, **settings))


def training(**settings):
    return read(**settings).splits["train"]


def spans(split, index=0):
    return split.dataset.videos[index].truth.segments.spans.tolist()
