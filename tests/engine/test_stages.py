"""The commands under "Repeat this run" give the run's weights, and older runs resume as they began."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import zoo
from tests.support import ROOT, TOY, at_step, tiny_config, train_tiny, write_image
from zoo.cli import main
from zoo.config import flattened, load_config
from zoo.config.revisions import CORRECTIONS, corrections_since
from zoo.engine.step import Step
from zoo.runs import checkpoint
from zoo.runs.checkpoint import MANIFEST, read_sealed, write_sealed

BY_STEPS = "train.epochs=null train.max_steps"
HISTORIES = {
    "extended": (["train.epochs=2", "train.epochs=4"], 2),
    "stopped and resumed": (["train.max_steps=2", "train.max_steps=5", "log.every_steps=2"], 1),
    "shortened on the way": (["train.max_steps=4", "train.epochs=3"], 2),
    "shortened to less than it had done": (["train.max_steps=7", "train.epochs=1"], 1),
    "steps as the schedule": ([f"{BY_STEPS}=20 train.stop_step=3", f"{BY_STEPS}=6", f"{BY_STEPS}=9"], 3),
    "other precision": (["train.max_steps=4 train.amp_emulate=true", "train.amp=bf16 train.amp_emulate=true"], 2),
    "weights named only at first": (["train.max_steps=4 model.pretrained=earlier", "seed=0"], 2),
}


def commands_in(run):
    section = Path(run, "report.html").read_text().partition('id="repeat-this-run"')[2]
    return [shlex.split(html.unescape(line)) for line in re.findall('class="command">(.*?)</pre>', section)]


def repeat(run):
    commands = commands_in(run)
    for words in commands:
        assert words[0] == "zoo" and main(words[1:]) == 0
    return len(commands), zoo.load(f"{run}_again" if len(commands) > 1 else f"runs/{run}_again").summary


@pytest.mark.parametrize("name", HISTORIES)
def test_the_printed_commands_repeat_the_run(name):
    zoo.train(TOY, None, ["seed=5", "train.max_steps=2"], out="earlier")
    history, count = HISTORIES[name]
    for settings in history:
        summary = zoo.train(TOY, None, settings.split(), out="my run", resume=True).summary
    found, again = repeat("my run")
    assert (found, again["steps"], again["weights_sha256"]) == (count, summary["steps"], summary["weights_sha256"])


def test_running_out_of_memory_starts_a_stage(photos, monkeypatch):
    def backward(*arguments):
        if faults:
            raise faults.pop()
        return real(*arguments)

    faults, real = [], Step._backward
    monkeypatch.setattr(Step, "_backward", backward)
    with monkeypatch.context() as patch:
        at_step(patch, 2, lambda: faults.append(MemoryError()))
        summary = zoo.train(tiny_config(), photos, ["train.epochs=1"], out="run").summary
    assert [(stage["start"], stage["micro_batch_size"]) for stage in summary["stages"]] == [(0, 8), (2, 4)]
    assert repeat("run")[1]["weights_sha256"] == summary["weights_sha256"]


def test_the_stored_config_alone_says_that_it_is_no_repeat(capsys):
    for epochs in (1, 2):
        zoo.train(TOY, None, [f"train.epochs={epochs}"], out="run", resume=True, quiet=True)
    zoo.train("run/config.yaml")
    printed = [shlex.split(line) for line in capsys.readouterr().out.splitlines() if line.startswith("  zoo")]
    assert printed == commands_in("run")


def test_a_run_without_recorded_stages_says_so():
    shutil.copytree(ROOT / "tests/formats/1/language", "run")
    assert "before stages were recorded" in zoo.report("run").read_text()
    resumed = zoo.train("run/config.yaml", ROOT / "tests/formats/1/text", ["train.max_steps=2"], resume=True)
    assert "before stages were recorded" in (resumed.path / "report.html").read_text()


def test_a_run_from_before_a_recipe_was_corrected_resumes_with_the_same_command(capsys):
    data = zoo.sample("transformer_big", "data")
    small = "model.encoder_layers=1 model.decoder_layers=1 model.width=16 model.ffn_width=16 data.vocabulary_size=99"
    small += " decode.beam_size=1 decode.extra_length=1 data.workers=0 log.visualdl=false train.batch_size=5000"
    old = "data.bucket_size=null decode.length_penalty=0.6 schedule.warmup=4000"

    def train(out, steps, settings=""):
        return zoo.train(
            "transformer_big", data, f"{small} {settings} train.max_steps={steps}".split(), out=out, resume=True
        )

    whole, path = train("whole", 3, old), next(train("parts", 1, old).path.glob("checkpoints/*/checkpoint.json"))
    with pytest.raises(zoo.InputError, match="schedule.warmup was 4000"):
        train("parts", 2)  # it chose those values itself
    manifest = json.loads(path.read_text())
    del manifest["checksum"], manifest["progress"]["recipe_revision"], manifest["config"]["data"]["bucket_size"]
    checkpoint.write_sealed(path, manifest)
    train("parts", 2)
    assert (
        "The recipe's schedule.warmup is now 8000. This run started before that change, and keeps 4000"
        in capsys.readouterr().out
    )
    assert train("parts", 3).summary["weights_sha256"] == whole.summary["weights_sha256"]


def test_every_correction_is_in_a_shipped_recipe():
    found = set()
    for name in ("transformer_big", "deeplabv3p_resnet50_voc"):
        new = flattened(load_config(name).model_dump(mode="json"))
        found |= {one.key for one in corrections_since(0, new | {one.key: one.old for one in CORRECTIONS}, new)}
    assert found == {one.key for one in CORRECTIONS}


def test_a_run_from_before_multi_label_data_keeps_reading_its_labels_as_names():
    for index in range(8):
        write_image(f"data/{index}.png", index)
    Path("data/train.txt").write_text("".join(f"{index}.png\t{index % 2},1,0\n" for index in range(8)))
    run = train_tiny("data", "data.multi_label=false", "train.stop_step=1", out="run")
    path = run.path / run.summary["checkpoint"] / MANIFEST
    manifest = read_sealed(path, 1, "")
    del manifest["config"]["data"]["multi_label"]
    write_sealed(path, manifest)
    for step in (2, 3):
        resumed = train_tiny("data", f"train.stop_step={step}", out="run", resume=True)
    assert resumed.summary["steps"] == 3 and resumed.task.description.classes == ("0,1,0", "1,1,0")
