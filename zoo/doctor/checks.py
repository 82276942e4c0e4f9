"""The checks. This process imports nothing compiled, so it can report a broken compiled library."""

import importlib.metadata
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from readers.errors import InputError
from readers.extras import EXTRAS
from readers.sizes import format_bytes
from zoo.doctor.trial import LIBRARIES, TrialOutcome
from zoo.version import __version__

_BUILDS = ("paddlepaddle", "paddlepaddle-gpu")
_INSTALL = "`pip install paddlepaddle`, or `pip install paddlepaddle-gpu` for an NVIDIA GPU"
_REINSTALL = f"Run `pip uninstall -y {' '.join(_BUILDS)}`, then {_INSTALL}."
_DEVICE_ERRORS = ("SetupError: device=", "ConfigError: ")  # of a device that the user has named
_REMEDIES = {
    "SIGILL": "This build needs AVX instructions, which this processor or virtual machine lacks. Use another machine.",
    "setuptools": "Run `pip install setuptools`, which Paddle needs and does not declare.",
    "libcuda": f"Install the NVIDIA driver, or use the CPU build. {_REINSTALL}",
    "libgomp": "Install the system's OpenMP library (`apt install libgomp1`).",
    "libGL": "Run `pip uninstall -y opencv-python opencv-contrib-python`, then reinstall opencv-python-headless.",
}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "warning", "problem"]  # only a problem keeps training from starting
    found: str
    advice: str | None = None


def examine(trials: Mapping[str, TrialOutcome]) -> Iterator[Check]:
    system = f"{platform.system()} {platform.machine()}"
    yield Check("paddle-zoo", "ok", f"{__version__}, on Python {platform.python_version()} and {system}")
    yield from _libraries(trials)
    yield _paddle(trials)
    if (started := trials["start"].found) is not None:
        yield _gpu(started)
        yield from _cpu(started, trials["kernels"])
    yield from _extras()
    if not any(trials[module].failure for module in LIBRARIES):  # these two import some of them
        yield _fonts()
        yield _cache()


def _remedy(failure: str, otherwise: str) -> str:
    return next((remedy for sign, remedy in _REMEDIES.items() if sign in failure), otherwise)


def _libraries(trials: Mapping[str, TrialOutcome]) -> Iterator[Check]:
    failures = {package: failure for module, package in LIBRARIES.items() if (failure := trials[module].failure)}
    for package, failure in failures.items():
        advice = _remedy(failure, f"Run `pip install --force-reinstall {package}`.")
        yield Check("Libraries", "problem", f"{package} does not load: {failure}", advice)
    if not failures:
        yield Check("Libraries", "ok", "NumPy, OpenCV, VisualDL and the other compiled libraries load")


def _installed(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _paddle(trials: Mapping[str, TrialOutcome]) -> Check:
    builds = [f"{name} {version}" for name in _BUILDS if (version := _installed(name))]
    started = trials["start"].found
    spec = importlib.util.find_spec("paddle")
    if len(builds) > 1:
        return Check("Paddle", "problem", f"{' and '.join(builds)} have overwritten each other's files", _REINSTALL)
    if spec is None:
        return Check("Paddle", "problem", "not installed", _REINSTALL if builds else f"Run {_INSTALL}.")
    if (device_error := trials["start"].failure or "").startswith(_DEVICE_ERRORS):
        return Check("Device", "problem", device_error.partition(": ")[2])
    if failure := trials["start"].failure or trials["step"].failure:
        found = f"{'fails a test step' if started else 'does not start'} ({spec.origin or 'no files'}): {failure}"
        return Check("Paddle", "problem", found, _remedy(failure, _REINSTALL))
    build = f"the GPU build for CUDA {started['cuda']}" if started["cuda"] else "the CPU build"
    found = f"{started['version']}, {build}; a test step ran"
    if not started["version"].startswith(("3.", "2.6.")):
        return Check("Paddle", "warning", found, "Only Paddle 3 and 2.6 are supported; install one of those.")
    return Check("Paddle", "ok", found)


def _gpu(started: Mapping[str, Any]) -> Check:
    if started["is_gpu"]:
        return Check("GPU", "ok", started["device"])
    if "(no GPU: " not in started["device"]:
        return Check("GPU", "note", "not checked, because the device is set to cpu")
    obstacle = started["device"].partition("(no GPU: ")[2].removesuffix(")")
    if started["cuda"] or shutil.which("nvidia-smi"):
        return Check("GPU", "warning", f"not usable, so training runs on the CPU: {obstacle}")
    return Check("GPU", "note", f"none: {obstacle}", "The configs under small/ are small enough for a CPU.")


def _cpu(started: Mapping[str, Any], kernels: TrialOutcome) -> Iterator[Check]:
    from readers.pool import usable_cores

    threads = started["threads"]
    cores = usable_cores()
    found = f"{started['processor'] or 'unnamed'}; threads: {threads}, usable cores: {cores}"
    if started["mkl_path"]:
        found += "; MKL's faster kernels for AMD are on"
    if started["asked_threads"] and not started["is_gpu"] and not cores / 2 < threads <= cores:
        yield Check("CPU", "note", found, f"OMP_NUM_THREADS is {threads}; unset it to use one thread per core.")
    else:
        yield Check("CPU", "ok", found)
    if obstacle := kernels.failure or kernels.found:
        yield Check("CPU kernels", "note", f"using Paddle's slower kernels instead of ours: {obstacle}")
    else:
        yield Check("CPU kernels", "ok", "the optimised CPU kernels are available")


def _extras() -> Iterator[Check]:
    for extra in EXTRAS:
        if missing := extra.missing():
            advice = f"If you need it, run {extra.remedy(missing)}."
            yield Check(f"Extra {extra.name}", "note", f"not installed; it is for {extra.purpose}", advice)
        else:
            yield Check(f"Extra {extra.name}", "ok", f"installed, for {extra.purpose}")


def _fonts() -> Check:
    from zoo.drawing.text import legible

    text, font = legible("中文")
    if not text.isascii():
        return Check("Fonts", "ok", f"Chinese is drawn with {Path(str(font.path)).name}")
    found = "no Chinese font, so images show Chinese text as escape codes (report.html is not affected)"
    return Check("Fonts", "note", found, "Install Noto Sans CJK (`apt install fonts-noto-cjk`).")


def _cache() -> Check:
    """The folder may be one that the user shares with other things, so the advice names only our parts of it."""
    from readers.cache import ARRAYS, PARTS, cache_folder, entries, size_limit

    folder = cache_folder().absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110 (Path raises)
    if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        return Check("Cache", "warning", f"{folder} cannot be written", "Set PADDLE_ZOO_CACHE to a writable folder.")
    try:
        limit = format_bytes(size_limit())
    except InputError as error:
        return Check("Cache", "problem", str(error))
    sizes: Counter[str] = Counter()
    for entry in entries():
        sizes[entry.part] += entry.num_bytes
    parts = ", ".join(f"{PARTS[part]} {format_bytes(size)}" for part, size in sizes.items())
    held = f"{format_bytes(sizes.total())} ({parts})" if sizes else "nothing"
    free = format_bytes(shutil.disk_usage(nearest).free)
    found = f"{folder} holds {held}; its limit is {limit} (PADDLE_ZOO_CACHE_LIMIT), and {free} are free"
    if not sizes:
        return Check("Cache", "ok", found)
    paths = [str(folder / part) for part in sizes]
    clear = f"delete {subprocess.list2cmdline(paths)}" if os.name == "nt" else f"run `rm -r {shlex.join(paths)}`"
    caveat = " For a run that was trained on arrays, you must then pass the arrays again." if ARRAYS in sizes else ""
    return Check("Cache", "ok", found, f"To clear it while nothing is training, {clear}.{caveat}")


def bug_report(lines: Sequence[str]) -> str:
    """As Markdown, with the home folder replaced by `~` to hide the user's name."""
    home = Path.home()
    text = "\n".join(lines)
    return f"```text\n{text if home == home.parent else text.replace(str(home), '~')}\n```\n"
