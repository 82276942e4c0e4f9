"""PyTorch's own interpreter, for when it cannot share an environment with Paddle."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from readers.extras import BENCH
from readers.processes import describe_exit
from zoo.errors import SetupError
from zoo.version import __version__

_TIMEOUT_S = 120
_MARK = "paddle-zoo found "
# As with any outside code, the current folder is searched last, and only if this process searches it.
_PREAMBLE = "import sys; sys.path[:] = [*filter(None, sys.path), *sys.argv[1:]]\n"
_REPORT = f"""
import importlib.util, json
found = dict(python=list(sys.version_info[:2]), zoo=None, failure=None)
found["modules"] = [name for name in {tuple(BENCH.requirements)!r} if importlib.util.find_spec(name)]
try:
    from zoo.version import __version__
    found["zoo"] = __version__
    import zoo.benchmarking.child
except Exception as error:
    found["failure"] = type(error).__name__ + ": " + str(error)
print({_MARK!r} + json.dumps(found))
"""


def child_command(python: str) -> list[str]:
    return _command(python, "from zoo.benchmarking.child import main; main()")


def _command(python: str, program: str) -> list[str]:
    # A link is not followed, since that would leave its virtual environment.
    executable = shutil.which(os.path.expanduser(python))  # noqa: PTH111, as `Path` would drop a leading ./
    if executable is None:
        raise SetupError(f"--torch-python {python} is not a program; name an interpreter, such as ENV/bin/python.")
    folders = [folder for folder in sys.path if folder == str(Path.cwd())]
    return [executable, "-c", _PREAMBLE + program, *folders]


def _report(python: str) -> dict[str, Any]:
    command = _command(python, _REPORT)
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        cause = f"it did not respond in {_TIMEOUT_S} s"
    except OSError as error:
        cause = str(error.strerror)
    else:
        for line in done.stdout.splitlines():
            if line.startswith(_MARK):
                return dict(json.loads(line.removeprefix(_MARK)))
        cause = f"it {describe_exit(done.returncode)}"
    raise SetupError(
        f"--torch-python {python} does not run Python ({cause}); name an interpreter, such as ENV/bin/python."
    )


def check(python: str, modules: Sequence[str] = ("torch",)) -> None:
    """The two sides exchange pickles, so they need the same Python and the same paddle-zoo."""
    found = _report(python)
    subject = f"--torch-python {python}"
    if found["python"] != list(sys.version_info[:2]):
        theirs = "{}.{}".format(*found["python"])
        ours = "{}.{}".format(*sys.version_info)
        raise SetupError(
            f"{subject} is Python {theirs}, and this is {ours}; create its environment with Python {ours}."
        )
    if found["zoo"] != __version__:
        installed = f"paddle-zoo {found['zoo']}" if found["zoo"] else "no paddle-zoo"
        raise SetupError(f"{subject} has {installed}; install paddle-zoo {__version__} there, with the extra `bench`.")
    if found["failure"]:
        raise SetupError(
            f"{subject} cannot import paddle-zoo ({found['failure']}); install it there again, with the extra `bench`."
        )
    if missing := [name for name in modules if name not in found["modules"]]:
        raise SetupError(
            f"{subject} lacks {', '.join(missing)}; run `{python} -m pip install {' '.join(BENCH.requirements)}`."
        )
