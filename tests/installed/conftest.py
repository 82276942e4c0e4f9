"""The two environments that `make test-installed` fills from the wheel, and what a user sees in each."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import ROOT

EXTRAS = ("cpu", "gpu")
OTHER = {"cpu": "gpu", "gpu": "cpu"}
# The ordinary tests export on Paddle 3, and Paddle 2.6 cannot read those graphs.
STAGES = {"cpu": ("start", "adopt", "serve"), "gpu": ("start", "export", "adopt")}


class Environment:
    """Runs its programs where nothing of the checkout can be imported."""

    def __init__(self, extra, home):
        self.home = home
        self.prefix = (ROOT / f".venv-{extra}").resolve()
        self._programs = self.prefix / ("Scripts" if os.name == "nt" else "bin")
        assert self._programs.is_dir(), f"{self.prefix} is missing; run `make test-installed`"

    def run(self, program, *arguments, status=0, **variables):
        # Byte code is written on first use, which is quicker than compiling every package while installing.
        kept = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")}
        done = subprocess.run(
            [self._programs / program, *map(str, arguments)],
            cwd=self.home,
            env=kept | {"PADDLE_ZOO_CACHE": str(self.home / "cache"), "CUDA_VISIBLE_DEVICES": ""} | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done


@pytest.fixture(scope="session")
def environments(tmp_path_factory):
    return {extra: Environment(extra, tmp_path_factory.mktemp(extra)) for extra in EXTRAS}


@pytest.fixture(scope="session")
def seen(environments):
    """Gives what `tour.py` saw of a config at a stage, in an environment. The two tour side by side."""

    def tour(stage, extra):
        own, other = environments[extra], environments[OTHER[extra]]
        script = shutil.copy(Path(__file__).with_name("tour.py"), own.home)
        own.run("python", script, stage, own.home, *[other.home] * (stage in ("adopt", "serve")))
        return json.loads((own.home / f"{stage}.json").read_bytes())

    results = {}
    with ThreadPoolExecutor(len(EXTRAS)) as pool:
        for stages in zip(*map(STAGES.get, EXTRAS), strict=True):
            results.update(zip(zip(stages, EXTRAS, strict=True), pool.map(tour, stages, EXTRAS), strict=True))

    def of(name, stage, extra):
        result = results[stage, extra][name]
        assert "traceback" not in result, result["traceback"]
        return result

    return of
