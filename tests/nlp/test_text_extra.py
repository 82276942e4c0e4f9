"""Without the `tokenizers` library: the encoders name the extra to install, and the other text tasks work."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, run_command

MESSAGE = "Tokenising text for BERT, ERNIE or XLNet needs tokenizers, from the extra `text`; run `pip install"
RUNS = ROOT / "tests/formats/1"

FAILING = """
import json, sys
from pathlib import Path
import zoo
from readers import labelled_text, pretraining

runs = Path(sys.argv[1])
Path("vocab.txt").write_text("[UNK]\\n[CLS]\\n[SEP]\\n")
Path("tokenizer.json").write_text("{}")
calls = {
    "learn": lambda: zoo.check("xlnet"),
    "vocab.txt": lambda: zoo.check("bert", None, ["data.vocabulary=vocab.txt"]),
    "tokenizer.json": lambda: zoo.check("ernie", None, ["data.vocabulary=tokenizer.json"]),
    "before tables are read": lambda: labelled_text.read_training_data(Path("no"), labelled_text.LabelledTextConfig()),
    "before text is read": lambda: pretraining.read_training_data(Path("no"), pretraining.PretrainingDataConfig()),
    "train": lambda: zoo.train("bert_pretrain", out="run"),
    "check before a download": lambda: zoo.check("bert", "no"),
    "train before a download": lambda: zoo.train("bert", "no"),
    "convert before a download": lambda: zoo.convert("owner/model", "bert", "converted"),
    "classify": lambda: zoo.load(runs / "text_classification").predict("a text"),
    "fill": lambda: zoo.load(runs / "pretraining").predict("a [MASK]"),
    "export": lambda: zoo.load(runs / "text_classification").export("exported"),
}
messages = dict.fromkeys(calls, "no error")
for name, call in calls.items():
    try:
        call()
    except zoo.InputError as error:
        messages[name] = str(error)
Path("messages.json").write_text(json.dumps(messages))
"""

WORKING = """
import zoo
from readers.extras import TEXT

assert TEXT.missing()
quick = ["device=cpu", "log.visualdl=false", "train.max_steps=1"]
for config, given, own in (
    ("lstm_ptb", "the owl", ["data.workers=0"]),
    ("transformer_base", "The dog.", ["data.workers=0", "decode.beam_size=1", "decode.extra_length=1"]),
    ("pyramid_dnn", "red sofa ||| Couch in crimson", ["data.workers=1"]),
):
    run = zoo.train(config, None, [*quick, *own], quiet=True)
    assert run.metrics and run.predict(given)
"""


@pytest.fixture(autouse=True)
def without_tokenizers(isolated, tmp_path, monkeypatch):
    """In every child process, the workers too."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys\nsys.modules['tokenizers'] = None\n")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "site"), str(ROOT)]))


def run_script(script, *arguments):
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_a_command_names_the_extra_in_one_sentence():
    done = run_command("check", "-c", "bert")
    assert done.returncode == 2
    assert MESSAGE in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr


def test_every_use_of_the_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    run_script(FAILING, str(RUNS))
    messages = json.loads((tmp_path / "messages.json").read_text())
    assert {name: message for name, message in messages.items() if not message.startswith(MESSAGE)} == {}


def test_language_models_translation_and_matching_do_not_need_it():
    run_script(WORKING)
