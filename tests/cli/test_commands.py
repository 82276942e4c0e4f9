"""The commands as a user runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import ROOT, command, run_command, tiny_config, train_tiny, write_class_folders, write_image
from zoo.cli import main
from zoo.cli.invocation import table
from zoo.runtime import cpu


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    settings = ["train.epochs=25", "optimizer.name=adam", "optimizer.lr=0.003", "eval.every_epochs=25"]
    return zoo.train(tiny_config(folder), photos, settings, out=folder / "run", quiet=True)


def as_json(name, *arguments, status=0):
    result = run_command(name, *arguments, "--json")
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def test_training_without_data_says_so_first_and_prints_plain_lines():
    result = run_command("train", "-c", tiny_config(), "-o", "train.max_steps=2", "-o", "seed=1", "eval.batch_size=99")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("No data given")
    assert "no GPU" not in result.stdout
    assert "\x1b" not in result.stdout
    tokens = next(line for line in result.stdout.splitlines() if "iter: 2/2" in line).split()
    assert float(tokens[tokens.index("ips:") + 1]) > 0
    assert {"config.yaml", "metrics.jsonl", "summary.json", "checkpoints"} <= set(os.listdir("runs/tiny"))  # noqa: PTH208


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_with_an_eta(photos):
    master, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command("train", "-c", tiny_config(), "--data", photos), stdout=terminal, env=environment):
        os.close(terminal)
        shown = b""
        while b"Run: " not in shown:
            shown += os.read(master, 4096)
    os.close(master)
    assert b"ETA" in shown
    assert b"[TRAIN]" not in shown


def test_exit_statuses_come_with_one_line(photos, capsys):
    train = ["train", "-c", str(tiny_config()), "--data", str(photos), "-o"]
    assert main([*train, "train.epoch=1"]) == 2
    assert capsys.readouterr().err == "-o: unknown key train.epoch; did you mean train.epochs?\n"
    assert main([*train, "optimizer.lr=1e30"]) == 3
    assert capsys.readouterr().err.startswith("Diverged")
    assert main(["eval", "nowhere"]) == 2
    assert "no such run" in capsys.readouterr().err


def test_without_paddle_one_line_says_what_to_install():
    script = (
        "import sys; sys.modules['paddle'] = None; from zoo.cli import main; sys.exit(main(['train', '-c', 'vgg16']))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "pip install paddlepaddle" in result.stderr


_WITHOUT_EXTRAS = """
import sys
sys.modules.update(av=None, tokenizers=None)
import numpy as np
import zoo
run = zoo.load(sys.argv[1], quiet=True)
np.save("clip.npy", np.ones((64, run.task.description.feature_width), np.float32))
assert "error" not in run.predict("clip.npy")[0]
assert run.evaluate()["metrics"]
"""


def test_a_model_of_features_needs_neither_the_extra_video_nor_text():
    script = [sys.executable, "-c", _WITHOUT_EXTRAS, ROOT / "tests/formats/1/localisation"]
    result = subprocess.run(script, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_sample_rejects_an_empty_out_and_writes_nothing(capsys):
    assert main(["sample", "-c", "vgg16", "--out", ""]) == 2
    assert "--out is empty" in capsys.readouterr().err
    assert list(Path.cwd().iterdir()) == []


def test_sample_writes_what_check_reads():
    assert main(["sample", "-c", "vgg16", "--out", "digits"]) == 0
    assert main(["sample", "-c", "vgg16", "--out", "digits"]) == 2
    report = as_json("check", "-c", "vgg16", "--data", "digits")
    assert report["classes"] == list("0123456789")
    assert sum(split["samples"] for split in report["splits"].values()) == 1797
    assert "no such folder" in as_json("check", "-c", "vgg16", "--data", "absent", status=2)["error"]


def test_names_stay_text_under_any_locale():
    write_class_folders(Path("data"), {"猫": 3, "[red]\x1b[2J": 3})
    result = run_command("check", "-c", "vgg16", "--data", "data", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0, result.stderr
    assert "\\u732b" in result.stdout
    assert "[red]\\x1b[2J" in result.stdout


def test_eval_repeats_the_last_score_and_reports_skips(run):
    assert as_json("eval", run.path)["metrics"] == run.metrics
    write_class_folders(Path("new/test"), {"red": 4})
    Path("new/test/red/0.png").write_bytes(b"")
    report = run.evaluate("new", split="test")
    assert (report["samples"], report["skipped"]) == (3, {"empty file": 1})
    assert report["per_class"]["top1"] == {"blue": None, "green": None, "red": 3 / 4}
    with pytest.raises(zoo.InputError, match="no split 'dev'"):
        run.evaluate(split="dev")


def test_predict_gives_one_answer_an_input_even_past_a_bad_file(run, photos):
    Path("bad.jpg").write_text("text")
    inputs = [photos / "val/red/0.png", "bad.jpg", photos / "val/green/0.png"]
    predictions = as_json("predict", run.path, *inputs, "--out", "out", status=2)["predictions"]
    assert [prediction.get("label") for prediction in predictions] == ["red", None, "green"]
    assert "undecodable" in predictions[1]["error"]
    assert json.loads(Path("out/predictions.json").read_text())["predictions"] == predictions
    assert len(list(Path("out").glob("*.png"))) == 2


def test_files_arrays_and_rotated_photos_predict_alike(run):
    pixels = write_image("folder/upright.png", size=(30, 50))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save("folder/turned.png", exif=exif)
    scores = [p["score"] for p in run.predict("folder", pixels, [Image.open("folder/turned.png")], pixels[None])]
    assert scores == pytest.approx([scores[0]] * 5, abs=1e-6)
    with pytest.raises(zoo.InputError, match="float64.*data.value_range"):
        run.predict(pixels / 255)


def test_estimate_prints_a_document_or_tables(capsys):
    report = as_json("estimate", "-c", "vgg16", "--memory", "16GB", "--device", "gpu")
    assert report["peak_bytes"] == sum(report["parts"].values())
    assert 32 < report["max_batch_size"] < 256
    assert main(["estimate", "-c", str(tiny_config()), "--device", "gpu", "--verify"]) == 0
    shown = capsys.readouterr().out
    assert "uncalibrated" in shown
    assert "measured" in shown


def test_a_missing_gpu_is_explained(photos, capsys):
    if zoo.prepare("auto", threads=1) != "cpu":
        zoo.prepare("cpu", threads=1)
        pytest.skip("this machine has a GPU")
    train_tiny(photos, "device=auto", "train.max_steps=1")
    assert "(no GPU: " in capsys.readouterr().out
    with pytest.raises(zoo.InputError, match="device=gpu, but .*device=cpu"):
        train_tiny(photos, "device=gpu")


@pytest.mark.parametrize(
    ("info", "users", "expected"),
    [
        ("AuthenticAMD avx2", None, "5"),
        ("AuthenticAMD avx2 avx512f avx512dq avx512cd avx512bw avx512vl", None, "7"),
        ("AuthenticAMD avx2 avx512f", None, "5"),
        ("AuthenticAMD avx2", "3", "3"),
        ("AuthenticAMD avx", None, None),
        ("GenuineIntel avx2", None, None),
    ],
)
def test_mkl_is_steered_only_on_amd_and_never_against_the_user(info, users, expected, monkeypatch):
    monkeypatch.setattr(cpu, "_cpu_info", lambda: info)
    monkeypatch.setattr(os, "environ", {"MKL_DEBUG_CPU_TYPE": users} if users else {})
    cpu.choose_fast_mkl_path()
    assert os.environ.get("MKL_DEBUG_CPU_TYPE") == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("avx", "AMD EPYC"),
        ("avx avx2 avx512f", "AMD EPYC (AVX2)"),
        ("avx2 avx512f avx512dq avx512cd avx512bw avx512vl", "AMD EPYC (AVX-512)"),
    ],
)
def test_virtual_machines_of_two_generations_have_different_names(flags, expected, monkeypatch):
    monkeypatch.setattr(cpu, "_cpu_info", lambda: f"model name\t: AMD EPYC\nflags\t\t: fpu {flags}\n")
    assert cpu.processor_name() == expected


def test_a_table_lines_up_chinese_and_leaves_its_cells_as_text(capsys):
    lines = table(["class", "n"], [["猫猫猫", "1.50"], ["1e3", "007"], ["\x1b[1m\n", "True"]]).splitlines()
    assert lines == ["class         n", "猫猫猫     1.50", "1e3         007", r"\x1b[1m\n  True"]
