"""One function for each thing that starts from a config."""

import os
from pathlib import Path
from typing import Any, Literal

from readers.errors import DataError
from zoo.api.run import ExportedRun, PathLike, Run, expanded
from zoo.api.weights import model_folder
from zoo.config import Overrides, find_config, load_config, parse_overrides, set_keys, shipped_configs
from zoo.data import is_path, stored, training_data
from zoo.errors import ConfigError
from zoo.experiment import CpuConfig, Experiment, parse_bytes
from zoo.exporting.manifest import Format, export_folder
from zoo.families import task_type
from zoo.runs.checkpoint import is_run
from zoo.runs.stages import command_line, repeating_commands
from zoo.runs.storage import make_empty_folder, writing
from zoo.runs.summary import Summary
from zoo.runtime import devices
from zoo.runtime.console import Console
from zoo.training import launch
from zoo.training.job import Job


def _load(config: PathLike, overrides: Overrides | None, data: Any, console: Console, demo: bool = False) -> Experiment:
    if data is not None and not is_path(data):
        data = stored(load_config(config, overrides).task, data, console)
    return load_config(config, overrides, data, demo=demo)


def train(
    config: PathLike,
    data: Any = None,
    overrides: Overrides | None = None,
    *,
    out: PathLike | None = None,
    resume: bool | PathLike = False,
    nproc: int = 1,
    quiet: bool = False,
) -> Run:
    """Train a config, given by path or by name. Without data, its `demo` section trains on the built-in data.

    `data` is a path, or for a task that takes them, values such as arrays (X, Y) or a data frame.
    `out` defaults to a new folder under runs/. `resume` continues the run there, or starts it if there is
    none; it may also be the path of a checkpoint. `nproc` processes, each with its own GPU, share every batch.
    """
    path = find_config(config)
    console = Console(quiet)
    experiment = _load(path, overrides, data, console, demo=True)
    devices.require_paddle()
    if experiment.data.path is None:
        name = task_type(experiment.task).sample_name
        console.say(f"No data given: training the demo recipe on {name}. Use --data PATH for your own.")
    folder = expanded(out)
    is_stored = path.name == "config.yaml" and is_run(path.parent)
    if is_stored and resume is True and folder is None:
        folder = path.parent
    if is_stored and not resume and not overrides:
        _warn_unless_it_repeats(path.parent.resolve(), experiment, console)
    checkpoint = resume if isinstance(resume, bool) else Path(resume).expanduser()
    keys = set_keys(path, overrides, demo=experiment.data.path is None)
    job = Job(experiment, _run_name(path, is_stored), folder, checkpoint, quiet, keys)
    return Run(launch.train(job, nproc), quiet=quiet)


def _warn_unless_it_repeats(run: Path, config: Experiment, console: Console) -> None:
    if not (run / "summary.json").is_file():
        return
    summary = Summary.read(run)
    if summary.stages and len(summary.stages) > 1:
        lines = "".join(f"\n  {command_line(words)}" for words in repeating_commands(run, config, summary))
        console.say(f"Warning: config.yaml has only the last of this run's stages. To repeat the run itself:{lines}")


def _run_name(config: Path, is_stored: bool) -> str:
    shipped = {path.resolve(): name.replace("/", "_") for name, path in shipped_configs().items()}
    return f"{config.resolve().parent.name}_again" if is_stored else shipped.get(config.resolve(), config.stem)


def load(
    run: PathLike,
    overrides: Overrides | None = None,
    *,
    checkpoint: Literal["best", "latest"] | None = None,
    quiet: bool = False,
    trust: bool = False,
) -> Run:
    """Open a run, a checkpoint, an export, or a model on the Hugging Face hub.

    Of a run, it takes the latest weights, or with early stopping the best. `trust` allows importing the code that
    its config names from inside its folder.
    """
    folder = model_folder(os.fspath(run), Console(quiet))
    kind = Run if export_folder(folder) is None else ExportedRun
    opened = kind(folder, overrides, checkpoint=checkpoint, quiet=quiet, trust=trust)
    opened.config  # noqa: B018 (so that a wrong path or override fails here)
    return opened


def export(
    run: PathLike,
    out: PathLike,
    format: Format | None = None,
    overrides: Overrides | None = None,
    *,
    data: Any = None,
    inputs: Any = None,
    int8: bool = False,
    max_drop: float | None = None,
    checkpoint: Literal["best", "latest"] | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """`load`, then `Run.export`."""
    loaded = load(run, overrides, checkpoint=checkpoint, quiet=quiet)
    return loaded.export(out, format, data=data, inputs=inputs, int8=int8, max_drop=max_drop)


def average(run: PathLike, last: int | None = None, out: PathLike | None = None, *, quiet: bool = False) -> Path:
    """Write the mean of a run's `last` checkpoints, by default of all it kept. Returns a folder that `load` takes."""
    devices.require_paddle()
    devices.import_paddle()  # not `start`, which would change a notebook's device
    from zoo.reporting.rebuild import after_averaging
    from zoo.runs.average import average

    folder = Path(run).expanduser()
    say = Console(quiet).say
    averaged = average(folder, last, expanded(out), say)
    after_averaging(folder, averaged, say)
    return averaged


def report(
    run: PathLike,
    data: PathLike | None = None,
    overrides: Overrides | None = None,
    *,
    evaluate: bool = False,
    split: str = "val",
    out: PathLike | None = None,
    quiet: bool = False,
) -> Path:
    """Write a run's report.html again, without Paddle or the data, and return its path.

    With `evaluate`, or for a checkpoint, other data, another split or overrides, the model is evaluated first.
    """
    from zoo.reporting.rebuild import rebuild

    changes = parse_overrides(overrides)
    if data is not None:
        changes["data.path"] = str(Path(data).expanduser())
    return rebuild(Path(run).expanduser(), evaluate, split, changes, expanded(out), Console(quiet))


def check(
    config: PathLike, data: Any = None, overrides: Overrides | None = None, *, quiet: bool = False
) -> dict[str, Any]:
    """Read and check data as training would, without Paddle. Returns what `check --json` prints."""
    console = Console(quiet)
    with training_data(_load(config, overrides, data, console, demo=True), console) as checked:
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
    """Score a file of predictions, or a folder of predicted masks, by a config's metric. It needs no Paddle."""
    experiment = load_config(config, overrides, data)
    console = Console(quiet)
    if experiment.data.path is None:
        raise DataError(f"{results}: there is nothing to score it against; give the annotations with --data.")
    kind = task_type(experiment.task)
    scored = kind.score_file(experiment, Path(results).expanduser(), Path(experiment.data.path), split)
    for line in scored.lines:
        console.say(line)
    return {"metrics": scored.metric.scores(), "per_class": scored.metric.per_class(), "split": split, **scored.details}


def sample(config: PathLike, out: PathLike, overrides: Overrides | None = None) -> Path:
    """Write the built-in data, in the layout to copy, into a new or empty folder."""
    kind = task_type(load_config(config, overrides, demo=True).task)
    folder = Path(out).expanduser()
    make_empty_folder(folder)
    with writing(folder):
        kind.write_sample(folder)
    return folder


def prepare(device: str = "auto", threads: int | Literal["auto"] = "auto") -> str:
    """For a loop of your own: import Paddle quietly, choose the device and tune the CPU. Returns the device."""
    return devices.start(device, CpuConfig(threads=threads)).name


def _device_here(configured: str, asked: str | None, verify: bool) -> str:
    """The card that an estimate is for need not be here. If it is, or if it was named for `verify`, it is used."""
    if (asked or configured) == "cpu":
        return "cpu"
    is_here = devices.first_card(configured) < devices.num_cards(configured)
    return configured if is_here or (verify and configured not in ("cpu", "gpu")) else "auto"


def estimate(
    config: PathLike,
    data: Any = None,
    overrides: Overrides | None = None,
    *,
    memory: str | int | None = None,
    device: Literal["cpu", "gpu"] | None = None,
    verify: bool = False,
) -> dict[str, Any]:
    """Predict the full recipe's peak memory on `device`, which need not be here. Returns `estimate --json`'s values.

    `memory`, such as "16GB", adds the largest batch that fits; `verify` adds a measurement of real steps.
    """
    experiment = _load(config, overrides, data, Console(quiet=True))
    if device not in (None, "cpu", "gpu"):
        raise ConfigError(f"device is {device!r}; expected cpu or gpu.")
    try:
        memory_bytes = experiment.train.memory_limit if memory is None else parse_bytes(memory)
    except ValueError as error:
        raise ConfigError(f"--memory is {memory!r}; {error}.") from None
    kind = task_type(experiment.task)
    wanted = device or experiment.device
    present = devices.start(_device_here(experiment.device, device, verify), experiment.cpu)
    from zoo.memory.report import Report

    description = kind.reference_description(experiment)
    if experiment.data.path is not None:
        with training_data(experiment, Console(quiet=True)) as checked:
            description = checked.description
    report = Report(kind(experiment, description), wanted not in ("auto", "cpu") or present.is_gpu)
    values = report.build(memory_bytes)
    if verify:
        values |= report.verify(present.is_gpu)
    return values
