"""`zoo extract`: its folder, resuming, and reading that folder for training."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

import zoo
from readers.locks import Lock
from readers.temporal import TemporalDataConfig, read_training_data
from readers.temporal.extraction import Timing, read_record
from readers.video.decoding import shown_frames
from readers.video.streaming import ClipBatch, Ended, Failed, stream_clips
from readers.video.views import Pixels
from tests.extract.support import CLASSIFIER, annotate, extract, features, write_clip
from tests.support import ROOT, command, is_gone, wait_until
from zoo.cli import main

RECORD = Path("data/extraction.jsonl")


def read(**settings):
    return read_training_data(Path("data"), TemporalDataConfig(workers=0, cache=False, length=64, **settings))


def test_rows_are_what_predict_gives_for_the_frames_and_a_damaged_video_is_skipped_by_name(capsys):
    write_clip("videos/猫 café.mp4")
    write_clip("videos/blink.MP4", duration_s=0.1)
    whole = write_clip("videos/cut.mp4", duration_s=6).read_bytes()
    Path("videos/cut.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    Path("videos/notes.txt").touch()
    flags = ["--model", str(CLASSIFIER), "--workers", "0", "--batch-size", "3", "--json"]
    assert main(["extract", "videos", "--out", "data", *flags]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert [(video["name"], video["rows"], video["duration_s"]) for video in result["videos"]] == [
        ("blink", 1, 0.1),
        ("猫 café", 10, 2),
    ]
    assert [Path(one["input"]).name for one in result["skipped"]] == ["cut.mp4"]
    assert "cut.mp4: is cut short or damaged" in printed.err
    assert sorted(path.name for path in Path("data/features").iterdir()) == ["blink.npy", "猫 café.npy"]

    frames = [frame.pixels() for frame in shown_frames("videos/猫 café.mp4")][::2]
    reports = zoo.load(CLASSIFIER, quiet=True).predict(frames, embeddings=True, probabilities=True)
    expected = np.array([report["embedding"] for report in reports])
    assert expected.std(axis=0).max() > 1e-3
    assert np.load("data/features/猫 café.npy") == pytest.approx(expected, abs=1e-5)
    extract("videos/猫 café.mp4", out="scores", scores=True)
    expected = np.array([list(report["probabilities"].values()) for report in reports])
    assert np.load("scores/features/猫 café.npy") == pytest.approx(expected, abs=1e-5)
    assert main(["extract", "videos/cut.mp4", "--out", "none", *flags]) == 2


def test_a_second_run_redoes_only_what_is_new_changed_or_lost():
    for seed, name in enumerate(["a", "b", "sub/c", "d"]):
        write_clip(f"videos/{name}.mp4", seed=seed)
    extract()
    write_clip("videos/a.mp4", duration_s=3, seed=9)
    os.utime("videos/b.mp4", (1, 1))
    Path("data/features/d.npy").unlink()
    write_clip("videos/e.mp4", seed=5)
    RECORD.write_bytes(RECORD.read_bytes() + b'{"name": "e", "ro')
    result = extract()
    assert (result["extracted"], result["reused"]) == (3, 2)
    extract(out="fresh")
    assert features() == features("fresh")
    assert extract("videos/sub")["videos"][0]["name"] == "sub/c"
    shutil.move("videos", "moved")
    assert extract("moved", shutil.copytree(CLASSIFIER, "copy"))["extracted"] == 0
    assert "copy" in read_record(RECORD).extraction.models[0].source
    Path("moved/a.mp4").write_bytes(b"lost")
    assert extract("moved")["skipped"][0]["error"].endswith("Its earlier features are kept.")
    assert features() == features("fresh")


def test_nothing_is_mixed_into_a_folder_or_overwritten():
    write_clip("videos/a.mp4")
    write_clip("other/a.mp4", seed=1)
    write_clip("twice/a.mp4")
    write_clip("twice/A.mkv")
    extract()
    before = features(), RECORD.read_bytes()
    Path("mine/features").mkdir(parents=True)
    np.save("mine/features/a.npy", [1])
    cases = {
        "made with a row every 5 frames.*, not a row every 2": {"stride": 2},
        "made with the model's features, not its scores": {"scores": True},
        "made with frames of 32x32 .*, not of 64x64": {"size": 64},
        "made with .*, not .* and ": {"model": [CLASSIFIER] * 2},
        "other/a.mp4 is another video of that name": {"videos": "other"},
        "would both be .*; rename one, or give a folder that holds both": {"videos": ["videos", "other"]},
        r"would both be .*; rename one\.": {"videos": "twice"},
        "holds files that `extract` has no record of": {"out": "mine"},
        "mine: holds no videos": {"videos": "mine"},
        "b.mp4: no such file": {"videos": "b.mp4"},
        "i3d.pt does not exist; give an I3D checkpoint": {"model": "i3d.pt"},
        "is a model for segmentation": {"model": ROOT / "tests/formats/1/segmentation"},
        "--stride is 0; it should be greater than 0": {"stride": 0},
        "--fps is nan": {"fps": float("nan")},
        "--clip-frames: an image model sees one frame": {"clip_frames": 16},
        "--out is empty": {"out": ""},
    }
    for message, options in cases.items():
        with pytest.raises(zoo.InputError, match=message):
            extract(**options)
    with Lock(Path("data/.extraction.lock")), pytest.raises(zoo.InputError, match="Another `extract` is writing"):
        extract()
    assert (features(), RECORD.read_bytes()) == before


def test_annotations_need_no_durations_and_the_config_no_timing():
    rates = {"a": 10, "day1/b": 12.5, "day1/c": 30, "day2/c": 5, "v1.2": 10}
    for seed, (name, rate) in enumerate(rates.items()):
        write_clip(f"videos/{name}.mp4", 4, rate, seed)
    extract()
    with pytest.raises(zoo.InputError, match=r"^\S+: has extracted features, but no annotations; put annotations.json"):
        read()
    annotate("data", ["a.mp4", "b", "day1/c", "videos/day2/c.mp4", "v1.2"])
    checked = zoo.check("small/ctcn", "data", ["data.workers=0"], quiet=True)
    assert checked["account"]["unread_files"] == []
    assert "Time: a row every 5 frames, from 1-frame clips, at 25 frames a second." in checked["detected"]
    dataset = read().splits["train"].dataset
    assert [dataset.name(at).partition("features/")[2] for at in range(4)] == [f"{one}.npy" for one in rates][:4]
    for video in dataset.videos:  # row 5 is the frame at 1.02 s
        assert (video.grid.seconds(np.array(5.5)), video.grid.duration_s) == pytest.approx((1.02, 4))
    in_frames = read(time_unit="frames").splits["train"].dataset.videos
    assert [video.truth.segments.spans[0, 1] for video in in_frames] == pytest.approx([0.15, 0.12, 0.05, 0.3])

    assert read(stride=5, clip_frames=1, fps=25).description == read().description
    with pytest.raises(zoo.InputError, match="data.stride is 4, but .* every 5 frames.* -o data.fps=null") as refused:
        zoo.check("small/ctcn", "data", ["data.stride=4", "data.clip_frames=16"])
    zoo.check("small/ctcn", "data", ["data.stride=4", *str(refused.value).rstrip(".").split("-o ")[1].split()])
    annotate("data", ["a", "b"], duration=5)
    assert read().splits["train"].dataset.videos[0].grid.duration_s == 4
    annotate("data", ["a", "b"], duration=40)
    with pytest.raises(zoo.InputError, match="a lasts 4.0 s, but 40 s"):
        read()
    annotate("data", ["a", "c"])
    with pytest.raises(zoo.InputError, match="day1/c, day2/c could each be 'c'; write its id .* with the folder"):
        read()
    RECORD.write_text(RECORD.read_text().replace('"rows": 20', '"rows": "x"', 1))
    with pytest.raises(zoo.InputError, match=r"extraction.jsonl, line 2: .*\(rows: .*; remove the line"):
        read()


def test_streams_that_were_extracted_apart_are_joined_if_their_timing_agrees():
    for seed in range(2):
        write_clip(f"videos/{seed}.mp4", seed=seed)
    for out, options in {"data/x": {}, "data/y": {"scores": True}, "data/z": {"stride": 4}}.items():
        extract(out=out, **options)
    annotate("data", ["0", "1"])
    models = read(features=["x/features", "y/features"]).description.extraction.models
    assert [model.output for model in models] == ["features", "scores"]
    with pytest.raises(zoo.InputError, match="every 5 frames.*every 4 frames.*with the same flags"):
        read(features=["x/features", "z/features"])


@pytest.mark.slow
def test_a_worker_that_dies_is_replaced_and_a_video_that_kills_all_is_skipped():
    paths = [str(write_clip(f"{seed}.mp4", seed=seed).absolute()) for seed in range(3)]
    frames = [[frame.pixels() for frame in shown_frames(path)] for path in paths]
    once, always, mark = frames[0][12], frames[1][7], Path("died").absolute()

    def deadly(pixels):
        if np.array_equal(pixels, always):
            os._exit(1)
        if np.array_equal(pixels, once) and not mark.exists():
            mark.touch()
            os._exit(1)
        return pixels

    said = []
    events = list(stream_clips(paths, Timing(fps=10, stride=1, clip_frames=1), [Pixels(deadly)], 4, 2, said.append))
    for at in (0, 2):
        *batches, end = [event for path, event in events if path == paths[at]]
        assert isinstance(end, Ended)
        assert np.array_equal(np.concatenate([batch.clips[0][:, 0] for batch in batches]), frames[at])
    assert [type(event) for path, event in events if path == paths[1]] == [ClipBatch, Failed]
    assert len(said) == 4


@pytest.mark.slow
def test_a_killed_extraction_leaves_only_whole_features_and_resumes():
    write_clip("videos/0.mp4")
    write_clip("videos/1.mp4", duration_s=200, rate=0.1)
    arguments = command("extract", "videos", "--model", CLASSIFIER, "--out", "data", "--workers", 1)
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: Path("data/features/0.npy").exists() and any(Path("data/features/.partial").iterdir()))
        workers = psutil.Process(process.pid).children()
        process.kill()
    wait_until(lambda: all(map(is_gone, workers)))
    assert workers and list(features()) == ["0.npy"]
    result = extract()
    assert (result["reused"], [video["rows"] for video in result["videos"]]) == (1, [10, 1000])
    assert np.load("data/features/1.npy").shape[0] == 1000
    assert sorted(path.name for path in Path("data/features").iterdir()) == ["0.npy", "1.npy"]
