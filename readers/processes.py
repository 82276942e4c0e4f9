"""Starting a new Python interpreter, and describing how it ended.

The child imports one module, and never the parent's `__main__`: a user's script needs no `if __name__` guard, and a
notebook works.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def python_command(module: str, *arguments: str) -> list[str]:
    """Calls `main(*arguments)` of a module. The child has this process's search path before it imports anything."""
    paths = [os.fspath(entry) for entry in sys.path]
    end = 1 + len(paths)
    program = f"import sys; sys.path[:] = sys.argv[1:{end}]; from {module} import main; main(*sys.argv[{end}:])"
    return [sys.executable, "-c", program, *paths, *arguments]


def describe_exit(status: int) -> str:
    """The rest of a sentence that starts with the name of a process."""
    if status < 0:
        names = {known.value: known.name for known in signal.Signals}  # most real-time signals have none
        return f"was killed by {names.get(-status, f'signal {-status}')}"
    return f"exited with status {status}"


def die_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends, even if it is frozen or deep in C code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
