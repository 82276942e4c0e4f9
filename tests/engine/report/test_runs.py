"""report.html and the VisualDL logs of real runs."""

import csv
import io
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import zoo
from readers.sizes import format_bytes
from tests.engine.report.pages import Page
from tests.engine.toy import Toy
from tests.support import ROOT, TOY, tiny_config, write_class_folders
from zoo.cli import main
from zoo.engine.evaluate import Predictor
from zoo.engine.step import Step
from zoo.reporting import reporter

NAMES = ["<u onclick=x>&amp;", "=1+1 100%", "猫"]
SHIFTED = [*NAMES[1:], NAMES[0]]  # gives each class another colour in validation, so that mistakes are certain
STORED = ROOT / "tests" / "formats" / "1"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Stopped and resumed, with names that mean something to HTML, a spreadsheet, VisualDL or a shell."""
    root = tmp_path_factory.mktemp("named")
    write_class_folders(root / "data" / "train", dict.fromkeys(NAMES, 6))
    write_class_folders(root / "data" / "val", dict.fromkeys(SHIFTED, 9), seed=1)
    (root / "data" / "train" / NAMES[0] / "<script>.png").write_text("no picture")
    for steps in (3, 6):
        settings = ["log.visualdl=true", "data.cache=false", f"train.max_steps={steps}"]
        done = zoo.train(tiny_config(root), root / "data", settings, out=root / "a b; $c", resume=True, quiet=True)
    return done


def evaluation(folder):
    return json.loads((Path(folder) / "evaluation.json").read_bytes())


def test_names_stay_text_and_nothing_is_fetched(run):
    page = Page(run.path)
    assert page.is_inert()
    for name in NAMES:
        assert name in page.sections["scores"]
        assert name in page.sections["confusion-matrix"]
    assert "<script>.png" in page.text("data")
    (sheet,) = page.embedded("text/csv")
    rows = list(csv.reader(io.StringIO(sheet.decode("utf-8-sig"))))
    assert [row[0] for row in rows[1:]] == [NAMES[0], "'" + NAMES[1], NAMES[2]]
    assert [float(row[1]) for row in rows[1:]] == list(run.summary["per_class"]["top1"].values())


def test_the_confusions_and_the_worst_are_those_of_predict(run):
    reports = run.predict(Path(run.config.data.path) / "val")
    true = [Path(report["input"]).parent.name for report in reports]
    stored, matrix = evaluation(run), np.zeros((3, 3), int)
    for row, column, count in stored["confusion"]["cells"]:
        matrix[row, column] = count
    assert (matrix == confusion_matrix(true, [report["label"] for report in reports], labels=NAMES)).all()
    wrong = {
        report["input"]: next(one["score"] for one in report["top"] if one["label"] == label)
        for report, label in zip(reports, true, strict=True)
        if report["label"] != label
    }
    assert len(wrong) > 8
    assert [wrong[one["name"]] for one in stored["worst"]] == pytest.approx(sorted(wrong.values())[:8], rel=1e-4)
    for shown, picture in zip(stored["worst"] + stored["samples"], Page(run.path).images()[:16], strict=True):
        assert np.asarray(picture).mean(axis=(0, 1)).argmax() == SHIFTED.index(Path(shown["name"]).parent.name)


def test_the_batch_is_the_first_that_the_model_got_and_outlasts_a_resume(run, monkeypatch):
    real, got = Step.__call__, []
    monkeypatch.setattr(Step, "__call__", lambda self, batch, *rest: got.append(batch) or real(self, batch, *rest))
    zoo.train(run.path / "config.yaml", overrides=["train.stop_step=1", "log.visualdl=false"], quiet=True)
    shown = Page(run.path).images()[16:]
    assert len(shown) == len(got[0]["image"])
    for picture, image in zip(shown, got[0]["image"], strict=True):
        assert np.asarray(picture).mean(axis=(0, 1)) == pytest.approx(image.mean(axis=(0, 1)), abs=5)


def test_its_command_repeats_the_run(run):
    page = Page(run.path)
    (command,) = (text for text in page.sections["repeat-this-run"] if text.startswith("zoo "))
    assert main([*shlex.split(command)[1:], "--out", "again"]) == 0
    assert zoo.load("again").summary["weights_sha256"] == run.summary["weights_sha256"]
    assert "images/s" in page.text("speed-and-memory")
    assert format_bytes(run.summary["memory"]["peak_tensor_bytes"]) in page.text("speed-and-memory")
    assert run.summary["memory"]["peak_tensor_bytes"] > 3 * 4 * run.summary["parameters"]


def test_visualdl_has_class_scores_from_before_the_resume_and_pictures(run):
    from visualdl import LogReader

    reader = LogReader(file_path=str(next((run.path / "visualdl").glob("vdlrecords.*"))))
    tags = reader.get_tags()
    assert {"worst_mistakes/1", "predictions/1"} <= set(tags["image"])
    points = reader.get_data("scalar", "val_top1_by_class/猫")
    assert [point.id for point in points] == [3, 6]
    assert points[-1].value == pytest.approx(run.summary["per_class"]["top1"]["猫"])


def test_rebuilding_gives_the_same_page_without_paddle_or_matplotlib(run):
    script = (
        "import sys, zoo; zoo.report(sys.argv[1], out='new.html'); print({'paddle', 'matplotlib'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script, run.path], text=True).strip() == "set()"
    assert Path("new.html").read_bytes() == (run.path / "report.html").read_bytes()


def test_an_average_and_another_split_get_pages_of_their_own(run):
    shutil.copytree(run.path, "run")
    average = zoo.average("run")
    assert "Steps 3, 6 were averaged" in Page("run").text()
    assert "not evaluated yet" in Page(average).text()
    scores = zoo.load(average).evaluate()["metrics"]
    assert f"{scores['top1']:.4f}" in Page(zoo.report(average)).sections["scores"]
    assert "On train" in Page(zoo.report("run", split="train")).text()
    assert "On val" in Page("run").text()
    assert evaluation("run") == evaluation(run)
    assert zoo.average("run") == average


def test_damaged_files_and_wrong_paths_get_a_message(run, capsys):
    shutil.copytree(run.path, "run")
    assert main(["report", "run", "--out", "run/config.yaml"]) == main(["report", "nowhere"]) == 2
    for name, content in (("evaluation.json", '{"step": "'), ("summary.json", '{"steps": 6}')):
        Path("run", name).write_text(content)
        assert main(["report", "run"]) == 2
        assert name in capsys.readouterr().err
        assert main(["report", "run", "--evaluate"]) == (0 if name == "evaluation.json" else 2)


@pytest.mark.parametrize("task", sorted(path.parent.name for path in STORED.glob("*/summary.json")))
def test_every_task_shows_its_predictions_also_in_an_old_run(task, monkeypatch):
    most = 25 if task == "text_classification" else 3  # its batches go by length, so the first may hold no chosen row
    monkeypatch.setattr(Predictor, "_own_steps", lambda self, count: range(min(count, most)))
    shutil.copytree(STORED / task, "run")
    assert "--evaluate" in Page(zoo.report("run")).text()
    data = {"classification": STORED / "photos", "language": STORED / "text"}.get(task)
    page = Page(zoo.report("run", data, evaluate=True))
    assert page.is_inert()
    assert {"curves", "scores", "worst-mistakes", "sample-predictions", "data"} <= set(page.sections)
    assert ("confusion-matrix" in page.sections) == (
        task not in ("language", "series", "translation", "matching", "pretraining", "image_translation")
    )
    assert bool(page.images()) == (task in ("classification", "segmentation", "detection", "image_translation"))


def test_a_task_of_ones_own_and_its_unreadable_samples(capsys):
    done = zoo.train(TOY, overrides=["model.recurrent=false", "data.unreadable_in_val=[0,3]"])
    assert "unharmed" not in capsys.readouterr().out
    samples = evaluation(done)["samples"]
    assert [one["index"] for one in samples] == [2, 4, 6, 7, 8, 10]
    expected = done.predict(list(range(11)))
    for one in samples:
        shown = float(one["exhibit"]["notes"]["Prediction"].removeprefix("y: "))
        assert shown == pytest.approx(expected[one["index"]]["y"], abs=1e-5)
    assert "became unreadable during the run" in Page(done.path).text("data")


def test_writing_text_for_the_report_changes_no_weight(monkeypatch):
    def train():
        settings = ["model.dropout=0.3", "eval.every_steps=1", "train.max_steps=3", "generate.length=3"]
        return zoo.train(STORED / "language" / "config.yaml", STORED / "text", settings, quiet=True)

    reported = train()
    assert "Generated by the model" in Page(reported.path).text()
    monkeypatch.setattr(reporter.Reporter, "evaluated", lambda *arguments: None)
    assert train().summary["weights_sha256"] == reported.summary["weights_sha256"]


def test_a_diverged_run_says_why():
    with pytest.raises(zoo.Diverged) as raised:
        zoo.train(TOY, overrides=["optimizer.lr=1e30"], out="run")
    assert {"diverged", str(raised.value)} <= {text.partition(" Steps skipped")[0] for text in Page("run").sections[""]}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_run_has_a_page_from_its_first_step_and_after_ctrl_c(monkeypatch):
    real, seen = Step.__call__, []

    def step(self, *arguments):
        seen.append(Page("run").text())
        os.kill(os.getpid(), signal.SIGINT)
        return real(self, *arguments)

    monkeypatch.setattr(Step, "__call__", step)
    with pytest.raises(KeyboardInterrupt):
        zoo.train(TOY, out="run")
    assert "running" in seen[0]
    assert "interrupted" in Page("run").sections[""]
    assert "--resume" in Page("run").text("repeat-this-run")


@pytest.mark.parametrize(
    ("owner", "name"), [(Toy, "mistakes"), (Toy, "exhibit"), (Toy, "exhibit_sample"), (reporter, "write_page")]
)
def test_a_failure_is_told_once_and_costs_nothing(owner, name, monkeypatch, capsys):
    expected = zoo.train(TOY, quiet=True).summary["weights_sha256"]
    monkeypatch.setattr(owner, name, lambda *arguments: 1 / 0)
    summary = zoo.train(TOY).summary
    assert (summary["status"], summary["weights_sha256"]) == ("finished", expected)
    assert capsys.readouterr().out.count("ZeroDivisionError") == 1


def test_a_run_without_validation_shows_its_loss_and_offers_no_evaluation(run):
    shutil.copytree(run.path, "run", ignore=shutil.ignore_patterns("evaluation.json"))
    summary = run.summary | {"metrics": {}, "per_class": {}, "best": None, "evaluated_step": None}
    del summary["data"]["splits"]["val"]
    steps = [record for record in run.history if "split" not in record]
    Path("run/summary.json").write_text(json.dumps(summary))
    Path("run/metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in steps))
    page = Page(zoo.report("run"))
    assert f"Training loss {steps[-1]['loss']:.4f} at step 6" in page.text("")
    assert "scores" not in page.sections
    assert "evaluate" not in page.text()
    assert [axes.get_title() for axes in zoo.load("run").plot().axes] == ["Training loss", "Learning rate"]


def test_the_page_leads_with_the_chosen_score_and_the_tasks_remarks(monkeypatch):
    monkeypatch.setattr(Toy, "score_remarks", lambda task, scores: [f"<u>{scores['mae']}"])
    done = zoo.train(TOY, overrides=["eval.score=loss", "train.epochs=2"], quiet=True)
    top = Page(zoo.report(done)).text("")
    assert f"<u>{done.metrics['mae']} loss {done.metrics['loss']:.4f} on val" in top
    assert f"Best loss in training {done.summary['best']['loss']:.4f}" in top
    assert [text.get_text() for text in done.plot().axes[0].get_legend().texts] == ["training", "validation"]


def test_a_plot_is_saved_below_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    zoo.load(ROOT / "tests/formats/1/series").plot("~/curves.png")
    assert (tmp_path / "curves.png").is_file()
