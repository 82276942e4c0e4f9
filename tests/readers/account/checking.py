"""Tiny data sets of every kind, `check` on them, and following what a message says."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.support import write_image

DATA = Path("data")
CLASSIFY, SEGMENT, DETECT, LOCALISE = "vgg16", "small/deeplabv3p", "small/mask_rcnn", "small/ctcn"
FORECAST, MODEL_TEXT, TRANSLATE = "lstm_series", "lstm_ptb", "small/transformer"
CLASSIFY_TEXT = "bert"
MATCH = "pyramid_dnn"


def put(name, content):
    """Lines, JSON or bytes, in the data's folder."""
    path = DATA / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".json") and not isinstance(content, bytes):
        content = [json.dumps(content)]
    path.write_bytes(content if isinstance(content, bytes) else "".join(f"{line}\n" for line in content).encode())
    return path


def photos(*names, seed=0):
    for number, name in enumerate(names):
        write_image(DATA / name, [seed, number], size=(8, 8))
    return list(names)


def pets(count=10, folder="images"):
    """Returns (path, 0 or 1) for each."""
    return [(name, n % 2) for n, name in enumerate(photos(*(f"{folder}/p{n}.png" for n in range(count))))]


def pet_folders(folder="", count=5, seed=0):
    return photos(*(f"{folder}{pet}/{pet}{n}.png" for pet in ("cat", "dog") for n in range(count)), seed=seed)


def sentences(count, seed=0):
    """Pairs whose lengths vary and agree, and of which no two are alike."""
    rng = np.random.default_rng(seed)
    rows = [[f"w{seed}x{n}", *rng.choice(["ab", "cde", "fghi", "j"], rng.integers(2, 25))] for n in range(count)]
    return [" ".join(row) + "." for row in rows], [" ".join(reversed(row)).upper() + "!" for row in rows]


def corpus(name="train", count=60, seed=0):
    english, german = sentences(count, seed)
    put(f"{name}.en", english)
    put(f"{name}.de", german)
    return english, german


def readings(count=200, seed=0):
    return (20 + 3 * np.sin(np.arange(count) / 4) + np.random.default_rng(seed).normal(0, 0.3, count)).round(2)


def hourly(values, start=0, header="time,load"):
    times = np.datetime64("2024-01-01T00:00") + np.arange(start, start + len(values)) * np.timedelta64(1, "h")
    return [header, *(f"{time},{value}" for time, value in zip(times, values, strict=True))]


def _overrides(config, settings):
    own = {FORECAST: ["data.window=4"], TRANSLATE: ["data.vocabulary_size=80"], LOCALISE: ["data.length=64"]}
    own[CLASSIFY_TEXT] = ["model.pretrained=null", "model.vocabulary_size=200"]
    return ["data.workers=0", *own.get(config, ()), *settings]


def check(config, *settings, path=DATA):
    return zoo.check(config, path, _overrides(config, settings), quiet=True)


def score(config, results, *settings, split="val"):
    return zoo.score(config, results, DATA, _overrides(config, settings), split=split, quiet=True)


def refusal(config, *settings, path=DATA):
    with pytest.raises(zoo.InputError) as raised:
        check(config, *settings, path=path)
    return str(raised.value)


def sizes(report):
    return [split["samples"] for split in report["splits"].values()]


def said(report):
    """All notes and findings."""
    splits = report["splits"].values() if "splits" in report else [report]
    found = [f"{cause}: {', '.join(examples)}" for split in splits for cause, examples in split["examples"].items()]
    return "\n".join([*report["detected"], *found])


def warnings(report):
    splits = report["splits"].values() if "splits" in report else [report]
    causes = [cause for split in splits for cause in split["warnings"]]
    return [*(note for note in report["detected"] if note.startswith("Warning")), *causes]


def advice(message, *keys):
    """The first value that a message gives each key, as a user would copy it."""
    return [re.search(rf"{re.escape(key)}=(?:\[.*?\]|[^\s,;)]*[^\s,;.)])", message)[0] for key in keys]
