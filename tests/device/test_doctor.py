"""`zoo doctor --verify`, on a few of the families."""

import json
from pathlib import Path

import pytest

import zoo
from zoo.cli import main
from zoo.doctor import trial, verify
from zoo.errors import SetupError
from zoo.memory.allowances import allowances_file


@pytest.fixture(autouse=True)
def few_families(monkeypatch):
    monkeypatch.setattr(verify, "families", lambda: ["lstm_series", "mask_rcnn"])
    monkeypatch.setenv("PLUGIN_MIB", "640")  # so small that the larger recipes are not measured


def doctor(capsys, status, *arguments):
    assert main(["doctor", "--json", "--verify", "--device", "npu", *arguments]) == status
    return json.loads(capsys.readouterr().out)


def with_fault(monkeypatch, statement):
    def command(module, *arguments):
        python, flag, program, *rest = real(module, *arguments)
        faulty = program.replace("; from ", f"; {statement}; from ", 1)
        return [python, flag, faulty if module.endswith("measure") else program, *rest]

    real = trial.python_command
    monkeypatch.setattr(trial, "python_command", command)
    monkeypatch.setattr(verify, "families", lambda: ["lstm_series"])
    monkeypatch.setenv("PLUGIN_CARDS", "1")


def test_a_sound_card_passes_and_its_allowances_reach_the_estimate(capsys):
    guessed = zoo.estimate("vgg16", overrides=["device=npu"])
    report = doctor(capsys, 0, "--save-allowances")
    ours = [check for check in report["checks"] if check["name"] in ("lstm_series", "mask_rcnn", "Two ranks")]
    assert {check["status"] for check in ours} == {"ok"}
    labels = [check["found"].partition(" against")[0] for check in ours if check["name"] == "mask_rcnn"]
    assert labels[:4] == ["fp32", "fp16", "bf16", "bf16 O2"]
    assert labels[4].startswith("memory of the demo")
    pasted = Path(report["file"]).read_text(encoding="utf-8")
    assert all(check["found"] in pasted for check in ours)
    assert "Plug-in device" in pasted

    measured = zoo.estimate("vgg16", overrides=["device=npu"])
    assert (guessed["allowances_status"], measured["allowances_status"]) == ("uncalibrated", "measured")
    assert measured["allowances"]["cudnn_workspace"] < 1 << 20 < guessed["allowances"]["cudnn_workspace"]
    assert zoo.estimate("vgg16", overrides=["device=cpu"], device="gpu")["allowances"] == guessed["allowances"]


def test_a_card_with_a_wrong_gradient_is_a_problem(capsys, monkeypatch):
    doubling = "lambda gradients, real=f.squared_norms: real([x.detach().scale_(2.0) for x in gradients])"
    with_fault(monkeypatch, f"import zoo.runtime.fused as f; f.squared_norms = {doubling}")
    report = doctor(capsys, 2, "--out", "report.md")
    problems = [check["found"] for check in report["checks"] if check["status"] == "problem"]
    assert [found.partition(" against")[0] for found in problems] == ["fp32"]
    assert "PROBLEM  lstm_series" in Path("report.md").read_text(encoding="utf-8")


def test_a_crash_is_reported_and_stores_nothing(capsys, monkeypatch):
    with_fault(monkeypatch, "import os; os.abort()")
    checks = {check["name"]: check for check in doctor(capsys, 2, "--save-allowances")["checks"]}
    assert checks["lstm_series"]["found"] == "failed: it was killed by SIGABRT"
    assert checks["Two ranks"]["found"].startswith("not tried")
    assert not allowances_file().exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--verify", "--out", "taken.md"], "taken.md cannot be created (File exists)"),
        (["--save-allowances"], "add --verify"),
        (["--device", "npu:7"], "Paddle sees 2 npu devices"),
        (["--device", "cuda:0"], "expected auto, cpu, gpu"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause, capsys):
    Path("taken.md").write_text("mine")
    assert main(["doctor", *arguments]) == 2
    assert cause in "".join(capsys.readouterr())
    assert Path("taken.md").read_text() == "mine"


@pytest.mark.parametrize("content", ["{", '{"a card": {"fragmentation": -1}}', "[]"])
def test_damaged_allowances_are_named(content):
    allowances_file().write_text(content)
    with pytest.raises(SetupError, match=r"allowances.json is damaged \(.*\); delete it"):
        zoo.estimate("lstm_series", overrides=["device=npu"])
