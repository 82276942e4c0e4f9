"""The reference pages against the code: commands.md, python.md and contracts.md."""

import dataclasses
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import zoo
from readers.dataset import Data, Dataset, Split
from tests.support import ROOT
from zoo.architecture import Architecture, Update
from zoo.cli import COMMANDS, build_parsers, example_lines
from zoo.forwarding import Forwarding
from zoo.presenter import Presenter
from zoo.task import Metric, Task

REFERENCE = ROOT / "docs" / "reference"


def page(name):
    return (REFERENCE / name).read_text(encoding="utf-8")


def section(text, title):
    """From a heading to the next of any level."""
    return re.search(rf"^#+ {re.escape(title)}\n(.*?)(?=^#+ |\Z)", text, re.DOTALL | re.MULTILINE)[1]


def block(text, language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    return code


def public(kind):
    return [name for name in dict.fromkeys([*vars(kind), *inspect.get_annotations(kind)]) if not name.startswith("_")]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_valid_examples_and_explains_every_argument(name):
    parser, commands = build_parsers()
    assert example_lines(name)
    for line in example_lines(name):
        assert f"\n  {line}\n" in commands[name].format_help()
        assert parser.parse_args(shlex.split(line)[1:]).run.__module__ == f"zoo.cli.{name}"
    assert all(action.help for action in commands[name]._actions)


def test_every_public_name_and_argument_is_explained():
    text = page("python.md")
    members = {f"zoo.{name}": getattr(zoo, name) for name in zoo.__all__}
    members |= {f"Run.{name}": getattr(zoo.Run, name) for name in public(zoo.Run)}
    for title, member in members.items():
        if inspect.isclass(member) and issubclass(member, Exception):
            assert f"| `{title}` |" in text
            continue
        prose = re.sub(r"```.*?```", "", section(text, title), flags=re.DOTALL)
        assert prose.strip(), title
        explained = re.findall(r"`(\w+)`", prose + section(text, "Common arguments"))
        arguments = inspect.signature(member).parameters if callable(member) else ()
        assert set(arguments) <= {"self", *explained}, title


@pytest.mark.parametrize("kind", [Task, Metric, Architecture, Update, Presenter])
def test_every_member_of_a_contract_is_explained_and_says_if_it_is_required(kind):
    text = page("contracts.md")
    for name in public(kind):
        if name in inspect.get_annotations(kind):
            assert re.search(rf"^\| `{name}` .* \| \w[^|]* \|$", section(text, kind.__name__), re.MULTILINE), name
            continue
        prose = section(text, f"{kind.__name__}.{name}").rpartition("```")[2].strip()
        is_abstract = name in getattr(kind, "__abstractmethods__", ())
        assert prose.startswith("Required") if is_abstract else prose, name


def test_the_methods_that_a_task_may_take_over_and_the_data_types_are_listed():
    text = page("contracts.md")
    lists = section(text, "The task").partition("\n- ")[2].partition("\n\n")[0]
    assert set(re.findall(r"`([a-z_]+)`", lists)) - {"generate"} == set(public(Forwarding)) - {"architecture"}
    fields = [field.name for kind in (Data, Split) for field in dataclasses.fields(kind)]
    assert {*fields, *public(Dataset)} <= set(re.findall(r"\| `(\w+)", section(text, "Types for data")))


def test_the_example_of_the_python_page_runs():
    code = block(page("python.md"), "python")
    assert '"train.epochs": 2' in code
    names = {}
    exec(code.replace('"train.epochs": 2', '"train.max_steps": 2, "data.workers": 0'), names)
    assert set(names["run"].metrics) >= {"top1", "top5"}
    assert names["predictions"][0]["label"] in names["model"].task.description.classes


def test_the_example_of_the_contracts_page_fits_its_line():
    text = page("contracts.md")
    Path("line.py").write_text(block(text, "python"))
    Path("line.yaml").write_text(block(text, "yaml"))
    done = subprocess.run([sys.executable, "-m", *shlex.split(block(text, "bash"))], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "failed" not in done.stdout + done.stderr
    assert zoo.Run("runs/line").metrics["mae"] < 0.1
