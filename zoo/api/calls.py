"""The Python calls that wrap one command each."""

import os
from pathlib import Path
from typing import Any, Literal

from readers.errors import DataError
from zoo.api.arguments import PathLike, expanded, output_folder
from zoo.api.run import ExportedRun, Run
from zoo.api.weights import import_paddle, model_folder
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


def announce_demo(config: Experiment, console: Console) -> None:
    if config.data.path is None:
        name = task_type(config.task).sample_name
        console.say(f"No data given: training the demo recipe on {name}. Use --data PATH for your own.")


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
    """Trains a model, and returns its `Run`. Without `data`, it trains the config's `demo` section on the demo data.

    - `out`: the run's folder. The default is a new folder under `runs/`.
    - `resume`: True continues the run in `out`, or starts it if there is none. It may also be a checkpoint's path.
    - `nproc`: the number of processes for data-parallel training. Each has its own GPU, if GPUs are used.
    """
    path = find_config(config)
    console = Console(quiet)
    experiment = _load(path, overrides, data, console, demo=True)
    devices.require_paddle()
    announce_demo(experiment, console)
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
        console.say(f"Warning: this run had several stages, and config.yaml has only the last. To repeat it:{lines}")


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
    """Opens a model, and returns it as a `Run`.

    - `run`: a run's folder, a checkpoint, a converted folder, an export, or a model name on the Hugging Face Hub.
    - `checkpoint`: which weights of a run to use. The default is the latest, or the best if it used early stopping.
    - `trust`: allow importing code that the config names from inside the run's folder.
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
    """Calls `load` with `run` and `checkpoint`, and then `Run.export`. Returns what `export --json` prints.

    `out`, `format`, `inputs`, `int8` and `max_drop` are as in `Run.export`.
    """
    loaded = load(run, overrides, checkpoint=checkpoint, quiet=quiet)
    return loaded.export(out, format, data=data, inputs=inputs, int8=int8, max_drop=max_drop)


def average(run: PathLike, last: int | None = None, out: PathLike | None = None, *, quiet: bool = False) -> Path:
    """Averages the weights of the newest checkpoints of `run`. Returns the path of a folder that `load` opens.

    - `last`: how many checkpoints to average. The default is all that `checkpoint.keep` has kept.
    - `out`: the folder to write. The default is `checkpoints/average` in the run.
    """
    import_paddle()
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
    """Writes the HTML report of `run`, a run's folder or a checkpoint. Returns the report's path.

    By default it uses the stored evaluation, and needs neither Paddle nor the data. It evaluates the model again for a
    checkpoint, and if you give `data` or `overrides`.

    - `evaluate`: evaluate again in any case.
    - `split`: the split to show. Any but `val` is evaluated.
    - `out`: the `.html` file to write. The default is `report.html` in the run, or `report-SPLIT.html` for another
      split, other data or overrides.
    """
    from zoo.reporting.rebuild import rebuild

    changes = parse_overrides(overrides)
    if data is not None:
        changes["data.path"] = str(Path(data).expanduser())
    return rebuild(Path(run).expanduser(), evaluate, split, changes, expanded(out), Console(quiet))


def check(
    config: PathLike, data: Any = None, overrides: Overrides | None = None, *, quiet: bool = False
) -> dict[str, Any]:
    """Reads and checks the data as training would, without Paddle. Returns what `check --json` prints.

    That includes `splits`, with the number of samples and the problems in each split.
    """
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
    """Scores saved predictions with a config's metric, without a model or Paddle. Returns what `eval --json` prints.

    - `results`: a file of predictions, or a folder of predicted masks.
    - `split`: the split of `data` that holds the true labels.
    """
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
    """Writes a config's demo data into `out`, a new or empty folder. Returns that folder's path."""
    kind = task_type(load_config(config, overrides, demo=True).task)
    folder = output_folder(out)
    make_empty_folder(folder)
    with writing(folder):
        kind.write_sample(folder)
    return folder


def prepare(device: str = "auto", threads: int | Literal["auto"] = "auto") -> str:
    """Sets up Paddle for your own training loop: imports it quietly, selects the device and tunes the CPU.

    Returns the name of the device. `device` and `threads` take the values of the keys `device` and `cpu.threads`.
    """
    return devices.start(device, CpuConfig(threads=threads)).name


def _device_here(configured: str, asked: str | None, verify: bool) -> str:
    """The device to start. The GPU that an estimate is for is used only if it exists, or is named for `verify`."""
    if (asked or configured) == "cpu":
        return "cpu"
    is_here = devices.first_device(configured) < devices.num_devices(configured)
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
    """Predicts the peak memory of training the full recipe. Returns what `estimate --json` prints.

    - `memory`: a limit such as "16GB". The result then has `max_batch_size`, the largest batch that fits.
    - `device`: the kind of device to estimate for. This machine need not have it.
    - `verify`: also run real steps, and add their measured memory as `verification`.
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
