"""A run or an export that someone else made imports none of its own files, unless the user trusts it."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import zoo
from tests.support import ROOT, run_command
from zoo.cli import main
from zoo.runs import checkpoint

FORMATS = ROOT / "tests" / "formats"
HELPER = """
import pathlib
pathlib.Path(__file__).with_name("ran").touch()
from zoo.series.task import Forecasting as T
"""


@pytest.fixture(autouse=True)
def forgetting_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    for name in [name for name in sys.modules if name.startswith(("theirs", "helper", "inbox"))]:
        del sys.modules[name]


def received(task, source="1/series", folder="theirs"):
    """A stored run or export, with a module in it that its config names."""
    folder = shutil.copytree(FORMATS / source, Path(folder).absolute())
    (folder / "helper.py").write_text(HELPER)
    for path in [*folder.glob("export.json"), *folder.rglob("checkpoint.json")]:
        manifest = json.loads(path.read_bytes())
        del manifest["checksum"]
        manifest["config"]["task"] = task
        checkpoint.write_sealed(path, manifest)
    for path in folder.glob("config.yaml"):
        path.write_text(path.read_text().replace("task: series", f"task: {task}"))
    return folder


@pytest.mark.parametrize(
    "words",
    [
        "report theirs",
        "report theirs --evaluate",
        "eval theirs/checkpoints/latest",
        "predict theirs x.csv",
        "export theirs --out out",
        "check -c theirs",
        "estimate -c theirs/config.yaml",
        "train -c theirs",
        "train -c lstm_series --resume theirs",
        "train -c lstm_series --out theirs --resume",
    ],
)
def test_no_command_imports_from_a_run(words, capsys):
    folder = received("theirs.helper:T")
    assert main(words.split()) == 2
    assert "theirs.helper is code inside the run or export" in capsys.readouterr().err
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("source", ["1/series", "exports/1/onnx", "1/series/checkpoints/step-00000001"])
@pytest.mark.parametrize("way", ["inside", "nested", "linked", "on the path", "package"])
def test_no_way_to_the_module_is_open(source, way, monkeypatch):
    module = {"nested": "inbox.theirs.helper", "package": "theirs.other"}.get(way, "helper")
    folder = received(f"{module}:T", source, "inbox/theirs" if way == "nested" else "theirs")
    if way == "inside":
        monkeypatch.chdir(folder)
    elif way == "linked":
        Path("helper.py").symlink_to(folder / "helper.py")
    elif way == "on the path":
        sys.path.append(str(folder))
    elif way == "package":
        shutil.copy(folder / "helper.py", folder / "__init__.py")
    with pytest.raises(zoo.InputError, match="add --trust"):
        zoo.load(folder)
    assert not list(Path().rglob("ran")) and not (folder / "ran").exists()


def test_trust_allows_it_for_that_call_alone():
    folder = received("theirs.helper:T")
    assert zoo.load(folder, trust=True).task.score == "rmse" and (folder / "ran").exists()
    with pytest.raises(zoo.InputError, match="add --trust"):
        zoo.load(received("inbox.helper:T", folder="inbox"))
    assert run_command("report", "theirs", "--trust").returncode == 0


@pytest.mark.parametrize(("source", "name"), [("1/series", "report"), ("exports/1/paddle-3.3", "eval")])
def test_a_module_outside_it_is_named(source, name):
    shutil.move(received("helper:T", source) / "helper.py", "helper.py")
    for decoy in ("export.json", "checkpoint.json", "summary.json", "config.yaml"):
        Path(decoy).write_text("{}")  # another program's files do not make the user's folder a run
    done = run_command(name, "theirs")
    assert done.returncode == 0, done.stderr
    assert f"names the outside module helper in task ({Path('helper.py').absolute()})." in done.stderr
