"""All that a release offered is still there, and can be called as it could then."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import yaml

import zoo
from tests.support import ROOT
from zoo.benchmarking.child import find_twins
from zoo.cli import build_parsers
from zoo.config import flattened, load_config, shipped_configs

RELEASED = yaml.safe_load(Path(__file__).with_name("released.yaml").read_text())


def breaks(function, released):
    """Why a call that was right then would fail now."""
    signature, then = inspect.signature(function), [name for name in released.split(", ") if name]
    positional = [name.rstrip("=") for name in then if not name.startswith("*")]
    if list(signature.parameters)[: len(positional)] != positional:
        return f"its arguments are now {signature}"
    try:
        signature.bind(*positional, **{name.strip("*="): None for name in then if name.startswith("*")})
        signature.bind(**{name.lstrip("*"): None for name in then if not name.endswith("=")})
    except TypeError as error:
        return str(error)
    return None


def test_a_changed_signature_is_noticed():
    assert breaks(lambda a, b=1, c=2, *, d=3: 0, "a, b=, *d=") is None
    for changed in (lambda a, b, *, d=3: 0, lambda b=1, a=0, *, d=3: 0, lambda a, b=1: 0, lambda a, b=1, *, c, d=3: 0):
        assert breaks(changed, "a, b=, *d=")


def test_every_released_name_takes_its_arguments():
    find_twins()
    problems = {}
    for entry in RELEASED["names"]:
        path, is_callable, arguments = entry.rstrip(")").partition("(")
        found = pkgutil.resolve_name(path)
        if is_callable and (problem := breaks(found, arguments)):
            problems[path] = problem
    assert problems == {}


def test_no_module_hides_a_call_of_the_same_name():
    """Importing a module `zoo.export` would replace the function `zoo.export`."""
    assert {module.name for module in pkgutil.iter_modules(zoo.__path__)}.isdisjoint(zoo.__all__)


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_released_flag_is_there(command):
    usage = build_parsers()[1][command].format_help().partition("examples:")[0]
    assert set(RELEASED["flags"][command]) <= set(re.findall(r"--?[a-z][a-z-]*", usage))


def test_every_released_config_and_key_is_there():
    assert set(RELEASED["configs"]) <= set(shipped_configs())
    for name, keys in RELEASED["keys"].items():
        assert {*RELEASED["common_keys"], *keys} <= set(flattened(load_config(name).model_dump(mode="json")))


def test_the_manual_lists_every_released_module():
    page = (ROOT / "docs/reference/public-interface.md").read_text(encoding="utf-8")
    modules = {entry.partition(":")[0] for entry in RELEASED["names"]}
    assert {module for module in modules if f"`{module}`" not in page} == set()
