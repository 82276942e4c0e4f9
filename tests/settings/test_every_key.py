"""Each config key has a test that fails if the code ignores the key. keys.yaml says which."""

import re
import runpy
from pathlib import Path

import yaml

from tests.support import ROOT

TESTS = yaml.safe_load(Path(__file__).with_name("keys.yaml").read_text(encoding="utf-8"))


def documented_keys():
    """By task, and for the keys under a model's heading also by model. `model.name` counts once for each task."""
    for page, text in runpy.run_path(ROOT / "docs" / "make_settings.py")["pages"]().items():
        task = "every task" if page == "settings.md" else Path(page).stem
        section = task
        for line in text.splitlines():
            if heading := re.match(r"## (?:`model.name: )?([^`]+)", line):
                section = f"{task}, {heading[1].lower()}"
            elif row := re.match(r"\| `([\w.]+)` \|", line):
                yield task if row[1] == "model.name" else section, row[1]


def test_every_key_has_a_test_and_every_entry_a_key():
    listed = {(section, key) for section, keys in TESTS.items() for key in keys}
    documented = set(documented_keys())
    assert documented - listed == set(), "write a test of each key's effect, and name it in keys.yaml"
    assert listed - documented == set(), "these are no keys any more"


def test_the_listed_tests_exist():
    missing = []
    for test in sorted({test for keys in TESTS.values() for test in keys.values()}):
        file, name = test.split("::")
        path = ROOT / "tests" / file
        if not path.is_file() or f"\ndef {name}(" not in path.read_text(encoding="utf-8"):
            missing.append(test)
    assert missing == [], "give their new names in keys.yaml"
