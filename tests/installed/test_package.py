"""The package as users get it: a wheel that was built from the source archive, and a git URL."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.installed.conftest import EXTRAS
from tests.support import ROOT

DEMO = ("train", "-c", "vgg16", "-o", "train.epochs=1")
WHERE = ("-c", "import zoo; print(zoo.__file__)")


def shipped_files():
    """By their paths once installed."""
    files = {path.relative_to(ROOT) for folder in ("readers", "zoo") for path in (ROOT / folder).rglob("*")}
    files |= {"zoo" / path.relative_to(ROOT) for path in (ROOT / "configs").rglob("*.yaml")}
    return {path.as_posix() for path in files if path.suffix and "__pycache__" not in path.parts}


def assert_the_demo_learns(environment, out, **variables):
    """With the default settings: reader workers, VisualDL and the report."""
    done = environment.run("zoo", *DEMO, "--out", out, **variables)
    assert done.stdout.startswith("No data given")
    assert done.stderr == ""
    assert json.loads((environment.home / out / "summary.json").read_bytes())["metrics"]["top1"] > 0.5


def test_the_wheel_holds_the_packages_and_configs_and_nothing_else():
    (wheel,) = (ROOT / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == shipped_files()


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_demo_trains_from_the_wheel(environments, extra):
    environment = environments[extra]
    assert Path(environment.run("python", *WHERE).stdout.strip()).is_relative_to(environment.prefix)
    environment.run("python", "-m", "pip", "check")
    assert_the_demo_learns(environment, "from-wheel")


@pytest.mark.skipif(not (ROOT / ".git").exists() or not shutil.which("git"), reason="this is no git checkout")
def test_the_demo_trains_from_a_git_url(environments, tmp_path):
    """Of the last commit. It is put ahead of the wheel's copy, whose dependencies it uses."""
    environment, target = environments["cpu"], tmp_path / "target"
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    environment.run("python", "-m", "pip", "install", "--no-deps", "--target", target, f"git+{ROOT.as_uri()}@{commit}")
    assert Path(environment.run("python", *WHERE, PYTHONPATH=str(target)).stdout.strip()).is_relative_to(target)
    assert_the_demo_learns(environment, "from-git", PYTHONPATH=str(target))
