import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from readers.extras import EXTRAS
from tests.support import ROOT
from zoo.cli import main
from zoo.doctor import checks, trial


def doctor(capsys, status):
    assert main(["doctor", "--json"]) == status
    report = json.loads(capsys.readouterr().out)
    assert report["ready"] == (status == 0)
    return {check["name"]: check for check in report["checks"]}


def prepend_to_child(monkeypatch, statement):
    def command(*arguments):
        python, flag, program, *rest = real(*arguments)
        return [python, flag, program.replace("; from ", f"; {statement}; from ", 1), *rest]

    real = trial.python_command
    monkeypatch.setattr(trial, "python_command", command)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Comes before the real packages. The child would take seconds to import all libraries, so it has only one."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "paddle")
    for module in (trial, checks):
        monkeypatch.setattr(module, "LIBRARIES", {"simplejpeg": "simplejpeg"})
    prepend_to_child(monkeypatch, "import zoo.doctor.trial as t; t.LIBRARIES = ['simplejpeg']")
    return tmp_path


def test_a_sound_machine_and_its_cache(capsys):
    import paddle

    cache = Path(os.environ["PADDLE_ZOO_CACHE"])
    (cache / "translation" / ("a" * 32)).mkdir(parents=True)
    (cache / "translation" / ("a" * 32) / "tokens").write_bytes(bytes(3072))
    (cache / "theirs.txt").write_text("not ours")
    found = doctor(capsys, 0)
    assert found["Paddle"]["found"].startswith(paddle.__version__)
    assert {"GPU", "CPU", "CPU kernels", "Fonts", "Extra onnx"} <= set(found)
    assert "holds 3.0 KiB" in found["Cache"]["found"]
    assert f"rm -r {shlex.quote(str(cache / 'translation'))}`" in found["Cache"]["advice"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_paddle_that_crashes_and_a_library_that_raises(site, capsys):
    (site / "paddle.py").write_text(
        "import resource, signal; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); signal.raise_signal(signal.SIGILL)"
    )
    (site / "simplejpeg.py").write_text("raise ImportError('numpy.dtype size changed')")
    found = doctor(capsys, 2)
    assert "SIGILL" in found["Paddle"]["found"]
    assert "AVX" in found["Paddle"]["advice"]
    assert "size changed" in found["Libraries"]["found"]


def test_both_builds(site, capsys):
    (site / "paddle.py").write_text("raise ImportError('libcuda.so.1')")
    for name in ("paddlepaddle", "paddlepaddle_gpu"):
        (site / f"{name}-2.6.2.dist-info").mkdir()
        (site / f"{name}-2.6.2.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 2.6.2\n")
    found = doctor(capsys, 2)["Paddle"]
    assert "paddlepaddle 2.6.2 and paddlepaddle-gpu 2.6.2" in found["found"]
    assert "pip uninstall" in found["advice"]


def test_no_paddle(site, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "paddle", None)
    prepend_to_child(monkeypatch, "sys.modules['paddle'] = None")
    assert main(["doctor"]) == 2
    printed = capsys.readouterr()
    assert re.search(r"PROBLEM +Paddle +not installed\n.*pip install paddlepaddle", printed.out)
    assert "Cache" in printed.out
    assert printed.err == "Not ready to train; fix these first: Paddle.\n"


def test_a_gpu_that_goes_unused_is_a_warning():
    label = "CPU, 2 threads (no GPU: Paddle sees 0 GPUs with CUDA_VISIBLE_DEVICES='')"
    assert checks._gpu({"is_gpu": False, "device": label, "cuda": "11.8"}).status == "warning"


def test_it_names_only_what_the_package_declares():
    declared = (ROOT / "pyproject.toml").read_text()
    assert [package for package in trial.LIBRARIES.values() if f'"{package}' not in declared] == []
    for extra in EXTRAS:
        listed = re.search(rf"^{extra.name} = (\[.*\])", declared, re.MULTILINE)[1]
        assert sorted(json.loads(listed)) == sorted(extra.requirements.values())
