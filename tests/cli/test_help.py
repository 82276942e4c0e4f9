"""Help, `--version` and `list`."""

import contextlib
import json
import re
import subprocess
import sys

import paddle
import pytest

import zoo
from tests.support import ROOT, make_task
from zoo.catalogue import CATALOGUE
from zoo.cli import COMMANDS, main
from zoo.config import shipped_configs
from zoo.runs.weights import count_parameters

_IMPORTS = """
import contextlib, sys
before = set(sys.modules)
from zoo.cli import COMMANDS, main
for arguments in ([], ["--version"], ["--help"], ["list", "--json"], *([name, "--help"] for name in COMMANDS)):
    with contextlib.suppress(SystemExit):
        main(arguments)
print(sorted({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
"""


def test_help_imports_only_the_standard_library():
    printed = subprocess.check_output([sys.executable, "-c", _IMPORTS], text=True)
    assert printed.splitlines()[-1] == "['readers', 'zoo']"
    assert printed.count("usage: zoo") == len(COMMANDS) + 2
    assert f"paddle-zoo {zoo.__version__}\n" in printed


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_its_script_and_its_line_in_the_manual(name):
    assert f'run_tool("{name}")' in (ROOT / "tools" / f"{name}.py").read_text()
    assert f"\nzoo {name}" in (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")


def test_the_list_has_every_config_and_calls_only_one_reproduced(capsys):
    assert main(["list", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["configs"]
    assert sorted(entry["name"] for entry in listed) == sorted(shipped_configs())
    assert [entry["name"] for entry in listed if entry["reproduced"]] == ["lstm_ptb"]
    assert main(["list", "--task", "localisation"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"ctcn +318,021,421 +1, 0 opened +published: mAP at tIoU 0.5 to 0.95 = 0.310 on Activ", printed)
    assert "vgg16" not in printed


@pytest.mark.parametrize("entry", CATALOGUE, ids=lambda entry: entry.name)
def test_an_entry_agrees_with_its_model_and_its_config(entry):
    task = make_task(entry.name)
    has_lstm = "lstm" in entry.name or "seq2seq" in entry.name  # Paddle's cannot be lazy
    with contextlib.nullcontext() if has_lstm else paddle.LazyGuard():
        assert (task.config.task, count_parameters(task.build_model())) == (entry.task, entry.parameters)
    comment = shipped_configs()[entry.name].read_text().partition("\n\n")[0]
    assert bool(entry.published) == bool(re.search(r"published [^:()]*: \w*\s?\d", comment))
    if entry.published:
        numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", comment)]
        value = entry.published[0].value
        assert pytest.approx(value) in numbers or pytest.approx(100 * value) in numbers
