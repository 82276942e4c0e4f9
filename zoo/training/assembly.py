"""Building one process's trainer: its memory plan, its model, and its initial state."""

import math
import os
from collections.abc import Callable
from pathlib import Path

from paddle import nn

from readers.dataset import Data, Description
from readers.ledger import Ledger
from zoo import kernels
from zoo.config import override
from zoo.data import LEDGER
from zoo.distributed import collectives
from zoo.distributed.group import Ranks
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches
from zoo.engine.precision import choose_precision
from zoo.engine.snapshot import Snapshots
from zoo.engine.step import Step, build_model
from zoo.engine.trainer import Trainer
from zoo.errors import SetupError
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.memory.plan import Planner
from zoo.pretrained.loading import load_pretrained
from zoo.pretrained.source import Source
from zoo.reporting.reporter import Reporter
from zoo.runs.checkpoint import Checkpoint, Checkpoints
from zoo.runs.resume import list_samples
from zoo.runs.skips import SkipPolicy
from zoo.runs.storage import write_atomically, writing
from zoo.runs.training_keys import write_training_keys
from zoo.runs.weights import count_parameters
from zoo.runtime import layer_internals
from zoo.runtime.console import Console
from zoo.runtime.devices import Device, environment
from zoo.runtime.freezing import batch_norms
from zoo.task import AnyTask


def assemble(
    config: Experiment,
    data: Data[Description],
    ledger: Ledger | None,
    policy: SkipPolicy,
    folder: os.PathLike[str],
    start: Checkpoint | Source | None,
    device: Device,
    ranks: Ranks,
    console: Console,
    alert: Callable[[str], None],
) -> Trainer:
    """Only the first rank touches `folder`, and has `start`: a checkpoint to resume, or pretrained weights."""
    found = start if isinstance(start, Checkpoint) else None
    precision = choose_precision(config.train, device.is_gpu, config.cpu)
    _check_alike(ranks, device, precision.name)
    collectives.start(ranks, device.is_gpu)
    each = f", for each of {ranks.size} ranks" if ranks.size > 1 else ""
    console.say(f"Device: {device.label}{each}")
    if precision.note:
        console.say(precision.note)
    if ranks.size == 1 and config.distributed.compression != "none":
        console.say("distributed.compression has no effect with one process.")
    task = task_type(config.task)(config, data.description)
    if not device.is_gpu and config.cpu.tune and config.cpu.kernels and (obstacle := kernels.obstacle()):
        console.say(f"Using Paddle's own CPU kernels, which are slower: {obstacle}.")
    planner = Planner(_for_one_rank(task, ranks.size), device.is_gpu, precision, console.say, ranks.size)
    num_samples = -(-len(data.splits["train"].dataset) // ranks.size)
    size = min(ranks.all_gather(planner.training(num_samples, ranks.broadcast(_earlier_size(found, config)))))
    eval_size = min(ranks.all_gather(planner.evaluation())) if "val" in data.splits else None
    model = build_model(task)
    if ranks.is_first and not isinstance(start, Checkpoint):
        _give_starting_weights(task, model, start, console)
    _report_frozen(config, model, console)
    step = Step(task, model, MicroBatches(task, size, alert), precision, ranks)
    for note in step.notes:
        console.say(note)
    snapshots = Snapshots(folder, step, data, environment(device))
    if found is not None:
        snapshots.restore(found)
        console.say(f"Resuming from step {snapshots.progress.step}.")
    snapshots.broadcast(found)
    if ranks.is_first:
        _prepare_folder(Path(folder), snapshots, data, ledger, is_new=found is None)
    predictor = None if eval_size is None else Predictor(task, model, MicroBatches(task, eval_size, alert), ranks)
    if predictor is not None and predictor.precision.note:
        console.say(predictor.precision.note)
    trainer = Trainer(step, predictor, data, policy, snapshots, Reporter(step, folder, alert), console)
    if ranks.broadcast(found is not None):
        snapshots.save(trainer.progress(), found is not None and found.manifest.is_timed)
    return trainer


def _report_frozen(config: Experiment, model: nn.Layer, console: Console) -> None:
    total = count_parameters(model)
    num_frozen = total - sum(math.prod(one.shape) for one in model.parameters() if not one.stop_gradient)
    norms = batch_norms(model).values()
    num_norms = sum(bool(layer_internals.frozen_statistics(layer)) for layer in norms)
    parts = []
    if num_frozen > 0:
        parts.append(f"{num_frozen:,} of {total:,} parameters")
    if num_norms:
        parts.append(f"the statistics of {num_norms} of {len(norms)} BatchNorm layers")
    if parts:
        console.say(f"Frozen: {', and '.join(parts)}.")
    if (config.train.freeze or config.train.freeze_statistics) and not config.model.pretrained:
        console.say("Warning: the frozen layers keep their initial values, because model.pretrained is not set.")


def _prepare_folder(
    folder: Path, snapshots: Snapshots, data: Data[Description], ledger: Ledger | None, is_new: bool
) -> None:
    with writing(folder):
        Checkpoints(folder).set_aside_after(snapshots.progress.step)
    snapshots.write_config()
    list_samples(folder, data, is_new)
    write_training_keys(folder, data.splits["train"].keys)
    if ledger is not None:
        write_atomically(folder / LEDGER, ledger.content())


def _give_starting_weights(task: AnyTask, model: nn.Layer, source: Source | None, console: Console) -> None:
    config = task.config.model
    if source is not None:
        load_pretrained(task, model, source, console.say)
    elif config.pretrained_needed:
        console.say(
            f"Warning: this recipe's score needs {config.pretrained_needed}, but the run starts from random weights. "
            "Set model.pretrained, or set model.pretrained_needed=null to train from scratch."
        )


def _check_alike(ranks: Ranks, device: Device, precision: str) -> None:
    first, *others = ranks.all_gather([device.is_gpu, precision, device.label])
    for rank, other in enumerate(others, 1):
        if other[:2] != first[:2]:
            raise SetupError(
                f"Rank 0 runs on {first[2]} in {first[1]}, but rank {rank} on {other[2]} in {other[1]}. Start at most "
                "one process per GPU, or set device and train.amp to values that every process supports."
            )


def _for_one_rank(task: AnyTask, num_ranks: int) -> AnyTask:
    """A rank trains on its share of each batch, and evaluates whole batches."""
    config = task.config
    if num_ranks == 1:
        return task
    sizes = {
        "train.batch_size": -(-config.train.batch_size // num_ranks),
        "eval.batch_size": config.eval.batch_size or config.train.batch_size,
    }
    return task.with_config(override(config, sizes))


def _earlier_size(found: Checkpoint | None, config: Experiment) -> int | None:
    """The micro-batch that the run was using, unless the user has just asked for another."""
    if found is None or config.train.micro_batch_size not in (
        "auto",
        found.manifest.config["train"]["micro_batch_size"],
    ):
        return None
    return found.manifest.progress.micro_batch_size
