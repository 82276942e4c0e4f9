"""Input far over each limit is refused quickly, by a process that could not have held it."""

import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.support import write_class_folders

GB = 1 << 30
_CAPPED = """
import json, resource, sys, time, zoo
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
results = {}
for name, (config, data) in json.loads(sys.argv[1]).items():
    started = time.process_time()
    try:
        zoo.check(config, data, ["data.strict=true", "data.workers=0"], quiet=True)
    except zoo.InputError as error:
        results[name] = str(error), time.process_time() - started
print(json.dumps(results))
"""


def grown(path, size=5 * GB):
    """The rest is a hole, which takes no disk."""
    os.truncate(path, size)


def write_gigapixel_png(path):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", 40_000, 40_000, 1, 0, 0, 0, 0)
    packer = zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes(5_001 * 1000)) for _ in range(40)) + packer.flush()
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def write_huge_array(path):
    np.lib.format.open_memmap(path, "w+", np.float32, (5 * GB // 4 // 16, 16))


def lengthen_a_line(path):
    path.write_bytes(path.read_bytes() + b"a" * (2 << 20))
    grown(path, 3 * GB)


def edit_json(change):
    def edit(path):
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))

    return edit


def crowd_a_video(content):
    video = next(video for video in content["database"].values() if video["annotations"])
    video["annotations"] = video["annotations"][:1] * 10_001


def crowd_an_image(content):
    content["annotations"] += [{**content["annotations"][0], "id": 10**6 + n} for n in range(10_001)]


# name: (config, file of its sample data, what is done to it, words of the refusal)
DATA = {
    "image": ("mask_rcnn", "images/train/001.png", write_gigapixel_png, "data.max_pixels"),
    "objects": ("mask_rcnn", "annotations/instances_train.json", edit_json(crowd_an_image), "data.max_objects"),
    "coco": ("mask_rcnn", "annotations/instances_train.json", grown, "data.max_file_bytes"),
    "features": ("ctcn", "features/video_005.npy", write_huge_array, "data.max_file_bytes"),
    "annotations": ("ctcn", "annotations.json", grown, "data.max_file_bytes"),
    "segments": ("ctcn", "annotations.json", edit_json(crowd_a_video), "data.max_segments"),
    "table": ("lstm_series", "town.csv", grown, "data.max_file_bytes"),
    "row": ("lstm_series", "town.csv", lengthen_a_line, "data.max_line_bytes"),
    "text": ("lstm_ptb", "train.txt", lengthen_a_line, "data.max_line_bytes"),
    "sentence": ("transformer_base", "train.en", lengthen_a_line, "data.max_line_bytes"),
}
CONFIGS = {
    "long": ("base: vgg16\n", "1,048,576"),
    "deep": ("base: vgg16\nx: " + "[" * 5000 + "]" * 5000, "50 levels"),
    "aliases": ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)), "1,048,576"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit and sparse files")
def test_every_limit_is_checked_before_the_memory_is_spent():
    cases, expected = {}, {}
    for name, (config, file, spoil, words) in DATA.items():
        spoil(zoo.sample(config, name) / file)
        cases[name], expected[name] = (config, name), words
    for name, (text, words) in CONFIGS.items():
        Path(f"{name}.yaml").write_text(text)
        cases[name], expected[name] = (f"{name}.yaml", None), words
    grown("long.yaml")
    write_gigapixel_png(write_class_folders(Path("photos"), {"a": 3, "b": 3}) / "a" / "0.png")
    (write_class_folders(Path("listed"), {"a": 1}) / "train.txt").write_text("a/0.png 0\n")
    lengthen_a_line(Path("listed/train.txt"))
    cases |= {"photo": ("vgg16", "photos"), "list": ("vgg16", "listed")}
    expected |= {"photo": "data.max_pixels", "list": "data.max_line_bytes"}

    results = json.loads(subprocess.check_output([sys.executable, "-c", _CAPPED, json.dumps(cases)], timeout=300))
    assert results.keys() == cases.keys()
    assert {name: message for name, (message, _) in results.items() if expected[name] not in message} == {}
    assert max(seconds for _, seconds in results.values()) < 5
