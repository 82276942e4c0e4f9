"""One function for each thing that starts from a config."""

from pathlib import Path
from typing import Any, Literal

from readers.errors import DataError
from zoo.api.run import PathLike, Run
from zoo.config import Overrides, find_config, load_config, shipped_configs
from zoo.engine import launch, runtime
from zoo.engine.checkpoint import is_run
from zoo.engine.console import Console
from zoo.engine.data import training_data
from zoo.engine.job import Job
from zoo.engine.storage import writing
from zoo.errors import ConfigError
from zoo.experiment import CpuConfig, parse_bytes
from zoo.families import task_type


def train(
    config: PathLike,
    data: PathLike | None = None,
    overrides: Overrides | None = None,
    *,
    out: PathLike | None = None,
    resume: bool | PathLike = False,
    nproc: int = 1,
    quiet: bool = False,
) -> Run:
    """Train a config, given by path or by name. Without data, its `demo` section trains on the built-in data.

    `out` defaults to a new folder under runs/. `resume` continues the run there, or starts it if there is
    none; it may also be the path of a checkpoint. `nproc` processes, each with its own GPU, share every batch.
    """
    path = find_config(config)
    experiment = load_config(path, overrides, data, demo=True)
    runtime.require_paddle()
    console = Console(quiet)
    if experiment.data.path is None:
        name = task_type(experiment.task).sample_name
        console.say(f"No data given: training the demo recipe on {name}. Use --data PATH for your own.")
    folder = None if out is None else Path(out).expanduser()
    is_stored = path.name == "config.yaml" and is_run(path.parent)
    if is_stored and resume is True and folder is None:
        folder = path.parent
    checkpoint = resume if isinstance(resume, bool) else Path(resume).expanduser()
    folder = launch.train(Job(experiment, _run_name(path, is_stored), folder, checkpoint, quiet), nproc)
    return Run(folder, quiet=quiet)


def _run_name(config: Path, is_stored: bool) -> str:
    shipped = {path.resolve(): name.replace("/", "_") for name, path in shipped_configs().items()}
    return f"{config.resolve().parent.name}_again" if is_stored else shipped.get(config.resolve(), config.stem)


def load(
    run: PathLike,
    overrides: Overrides | None = None,
    *,
    checkpoint: Literal["best", "latest"] | None = None,
    quiet: bool = False,
) -> Run:
    """Open a run's folder, or one checkpoint. By default its latest weights, or with early stopping its best."""
    opened = Run(run, overrides, checkpoint=checkpoint, quiet=quiet)
    opened.config  # noqa: B018 (so that a wrong path or override fails here)
    return opened


def check(
    config: PathLike, data: PathLike | None = None, overrides: Overrides | None = None, *, quiet: bool = False
) -> dict[str, Any]:
    """Read and check data as training would, without Paddle. Returns what `check --json` prints."""
    console = Console(quiet)
    with training_data(load_config(config, overrides, data, demo=True), console) as checked:
        for line in checked.lines():
            console.say(line)
        return checked.to_json()


def score(
    config: PathLike,
    results: PathLike,
    data: PathLike | None = None,
    overrides: Overrides | None = None,
    *,
    split: str = "val",
    quiet: bool = False,
) -> dict[str, Any]:
    """Score a file of predictions by a config's metric, without a model or Paddle."""
    experiment, console = load_config(config, overrides, data), Console(quiet)
    if experiment.data.path is None:
        raise DataError(f"{results}: there is nothing to score it against; give the annotations with --data.")
    kind = task_type(experiment.task)
    scored = kind.score_file(experiment, Path(results).expanduser(), Path(experiment.data.path), split)
    for line in scored.lines:
        console.say(line)
    return {"metrics": scored.metric.scores(), "per_class": scored.metric.per_class(), "split": split, **scored.details}


def sample(config: PathLike, out: PathLike, overrides: Overrides | None = None) -> Path:
    """Write the built-in data, in the layout to copy, into a new or empty folder."""
    kind, folder = task_type(load_config(config, overrides, demo=True).task), Path(out).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DataError(f"{folder} is not empty; choose a new folder for --out.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        kind.write_sample(folder)
    return folder


def prepare(device: str = "auto", threads: int | Literal["auto"] = "auto") -> str:
    """For a loop of your own: import Paddle quietly, choose the device and tune the CPU. Returns the device."""
    return runtime.start(device, CpuConfig(threads=threads)).name


def estimate(
    config: PathLike,
    data: PathLike | None = None,
    overrides: Overrides | None = None,
    *,
    memory: str | int | None = None,
    device: Literal["cpu", "gpu"] | None = None,
    verify: bool = False,
) -> dict[str, Any]:
    """Predict the full recipe's peak memory on `device`, which need not be here. Returns `estimate --json`'s values.

    `memory`, such as "16GB", adds the largest batch that fits; `verify` adds a measurement of real steps.
    """
    experiment = load_config(config, overrides, data)
    if device not in (None, "cpu", "gpu"):
        raise ConfigError(f"device is {device!r}; expected cpu or gpu.")
    try:
        memory_bytes = experiment.train.memory_limit if memory is None else parse_bytes(memory)
    except ValueError as error:
        raise ConfigError(f"--memory is {memory!r}; {error}.") from None
    kind, wanted = task_type(experiment.task), device or experiment.device
    present = runtime.start("cpu" if wanted == "cpu" else "auto", experiment.cpu)
    from zoo.engine.memory.report import Report

    description = kind.reference_description(experiment)
    if experiment.data.path is not None:
        with training_data(experiment, Console(quiet=True)) as checked:
            description = checked.description
    report = Report(kind(experiment, description), wanted.startswith("gpu") or present.is_gpu)
    return report.build(memory_bytes) | (report.verify(present.is_gpu) if verify else {})
