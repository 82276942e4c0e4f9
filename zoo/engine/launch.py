"""From a config to a running trainer. All that can be refused is refused before the run's folder is written."""

import gc
from pathlib import Path
from typing import Any

from readers.dataset import Data
from zoo import config_yaml
from zoo.config import load_config
from zoo.engine import checkpoint, cpu, run_folder, runtime
from zoo.engine.checkpoint import STATE, WEIGHTS, Checkpoint, Checkpoints
from zoo.engine.console import Console
from zoo.engine.data import training_data
from zoo.engine.resume import check_resumable, check_same_recipe
from zoo.engine.storage import write_atomically, writing
from zoo.experiment import Experiment
from zoo.families import task_type


def train(config: Experiment, name: str, out: Path | None, resume: bool | Path, console: Console) -> Path:
    """Train into `out`, or a new folder under runs/, and return the folder. `resume` may name a checkpoint."""
    runtime.require_paddle()
    named = None
    if isinstance(resume, Path):
        named = checkpoint.find(resume, None if resume.name == "best" else "latest", console.say, (WEIGHTS, STATE))
        out, resume = _folder_for(named, out)
    elif resume and out is None:
        out = run_folder.newest_run(name)
    if out is not None:
        run_folder.check_usable(out, resume)
    with run_folder.claim(out, name, resume) as folder, training_data(config, console) as data:
        for line in data.lines():
            console.say(line)
        found = named or (_latest(folder, config, console) if resume else None)
        if found is not None:
            check_resumable(found, config, data, console.say)
        try:
            _train_in(folder, config, data, found, console)
        finally:
            gc.collect()  # Paddle's layers hold cycles, and a notebook would keep every model until the next sweep
            cpu.return_freed_memory()
    return folder


def _folder_for(named: Checkpoint, out: Path | None) -> tuple[Path | None, bool]:
    """A run's newest checkpoint continues in place. An older one branches off, leaving the later steps alone."""
    home = named.folder.parent.parent
    is_newest = checkpoint.is_run(home) and Checkpoints(home).steps()[:1] == [named.manifest.progress.step]
    return (home, True) if is_newest and (out is None or out.resolve() == home.resolve()) else (out, False)


def _latest(folder: Path, config: Experiment, console: Console) -> Checkpoint | None:
    found = Checkpoints(folder).latest((WEIGHTS, STATE), console.say)
    if found is None:
        if checkpoint.is_run(folder):
            check_same_recipe(load_config(folder).model_dump(mode="json"), config, str(folder), console.say, [])
        console.say(f"{folder} has no checkpoint to resume, so training starts at step 0.")
    return found


def _earlier_size(found: Checkpoint | None, config: Experiment) -> int | None:
    """The micro-batch that the run was using, unless the user has just asked for another."""
    if found is None or config.train.micro_batch_size not in (
        "auto",
        found.manifest.config["train"]["micro_batch_size"],
    ):
        return None
    return found.manifest.progress.micro_batch_size


def _train_in(folder: Path, config: Experiment, data: Data[Any], found: Checkpoint | None, console: Console) -> None:
    device = runtime.start(config.device, config.cpu)
    from zoo.engine.evaluate import Predictor
    from zoo.engine.memory.plan import Planner
    from zoo.engine.microbatch import MicroBatches
    from zoo.engine.precision import choose_precision
    from zoo.engine.pretrained import load_pretrained
    from zoo.engine.snapshot import Snapshots
    from zoo.engine.step import Step, build_model
    from zoo.engine.trainer import Trainer

    console.say(f"Device: {device.label}")
    task = task_type(config.task)(config, data.description)
    precision = choose_precision(config.train, device.is_gpu)
    if precision.note:
        console.say(precision.note)
    planner = Planner(task, device.is_gpu, precision, console.say)
    size = planner.training(len(data.splits["train"].dataset), _earlier_size(found, config))
    eval_size = planner.evaluation()
    model = build_model(task)
    if found is None and config.model.pretrained:
        load_pretrained(task, model, config.model.pretrained, console.say)
    step = Step(task, model, MicroBatches(task, size, console.say), precision)
    snapshots = Snapshots(folder, step, data, runtime.environment(device))
    if found is not None:
        snapshots.restore(found)
        console.say(f"Resuming from step {snapshots.progress.step}.")
    with writing(folder):
        Checkpoints(folder).folder.mkdir(exist_ok=True)
        Checkpoints(folder).set_aside_after(snapshots.progress.step)
    write_atomically(folder / "config.yaml", config_yaml.dump(config.model_dump(mode="json")).encode())
    if found is not None:
        snapshots.save()
    predictor = Predictor(task, model, MicroBatches(task, eval_size, console.say))
    Trainer(step, predictor, data, snapshots, console).run(folder)
