"""Compiling the package's C++ into libraries. It needs only Python's own modules, since `setup.py` runs it too.

Installing the package compiles them with Zig's C++ compiler, which pip fetches for the build alone.
"""

import functools
import hashlib
import importlib.util
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

_FLAGS = (
    *("-std=c++20", "-g0", "-s", "-shared", "-fPIC", "-nostdlib", "-fvisibility=hidden", "-Wno-psabi"),
    *("-ffreestanding", "-fno-exceptions", "-fno-rtti", "-fno-stack-protector"),
)
_REMEDY = "run `pip install ziglang`"


class BuildError(RuntimeError):
    pass


def is_supported_system() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", "x86_64") and sys.maxsize > 2**32


@functools.cache
def _processor_flags() -> frozenset[str]:
    """As the compilers spell them."""
    with Path("/proc/cpuinfo").open(encoding="utf-8") as file:
        return frozenset(next((line for line in file if line.startswith("flags")), "").replace("_", "").split())


def _compiler() -> list[str]:
    if importlib.util.find_spec("ziglang") is not None:
        return [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu", "-mcpu=x86_64"]
    if path := shutil.which("c++"):
        return [path]
    raise BuildError(f"the C++ code is not compiled, and there is no compiler; {_REMEDY}")


@dataclass(frozen=True)
class NativeLibrary:
    name: str
    source: Path  # it may include the headers beside it
    instructions: tuple[str, ...] = ()
    flags: tuple[str, ...] = ("-O2",)

    @functools.cached_property
    def text(self) -> str:
        return "".join(
            path.read_text(encoding="utf-8") for path in (self.source, *sorted(self.source.parent.glob("*.h")))
        )

    @property
    def file_name(self) -> str:
        """It changes with the source, so a library is never stale."""
        digest = hashlib.sha256(repr((self.text, self.instructions, self.flags, _FLAGS)).encode()).hexdigest()
        return f"{self.name}-{digest[:12]}.so"

    def runs_here(self) -> bool:
        return is_supported_system() and _processor_flags().issuperset(self.instructions)

    def build(self, folder: Path) -> Path:
        """Unless it is in the folder already. Several processes may do this at once."""
        target = folder / self.file_name
        if target.exists():
            return target
        command = [*_compiler(), *_FLAGS, *self.flags, *(f"-m{one}" for one in self.instructions), str(self.source)]
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            made = Path(scratch, target.name)
            done = subprocess.run([*command, "-o", str(made)], input="", capture_output=True, errors="replace")
            if done.returncode:
                cause = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr.strip())
                raise BuildError(f"{command[0]} cannot compile {self.source.name} ({cause[:200]}); {_REMEDY}")
            made.replace(target)
        return target


JPEG_WINDOW = NativeLibrary(
    "jpeg_window",
    Path(__file__).parent / "images" / "jpeg_window.cc",
    ("avx2", "bmi2"),
    ("-O3", "-fno-strict-aliasing", "-fwrapv"),
)
