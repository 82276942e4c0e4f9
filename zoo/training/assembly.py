"""Building a rank's trainer: its memory plan, its model, and the state that it starts from."""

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
from zoo.runs.checkpoint import Checkpoint, Checkpoints
from zoo.runs.pretrained import load_pretrained
from zoo.runs.resume import list_samples
from zoo.runs.storage import write_atomically, writing
from zoo.runtime.console import Console
from zoo.runtime.devices import Device, environment
from zoo.task import AnyTask


def assemble(
    config: Experiment,
    data: Data[Description],
    ledger: Ledger | None,
    folder: os.PathLike[str],
    found: Checkpoint | None,
    device: Device,
    ranks: Ranks,
    console: Console,
    alert: Callable[[str], None],
) -> Trainer:
    """Only the first rank has `found`, and touches `folder`."""
    precision = choose_precision(config.train, device.is_gpu)
    _check_alike(ranks, device, precision.name)
    collectives.start(ranks, device.is_gpu)
    console.say(f"Device: {device.label}" + f", for each of {ranks.size} ranks" * (ranks.size > 1))
    if precision.note:
        console.say(precision.note)
    task = task_type(config.task)(config, data.description)
    if not device.is_gpu and config.cpu.tune and config.cpu.kernels and (obstacle := kernels.obstacle()):
        console.say(f"Using Paddle's own CPU kernels, which are slower: {obstacle}.")
    planner = Planner(_for_one_rank(task, ranks.size), device.is_gpu, precision, console.say)
    num_samples = -(-len(data.splits["train"].dataset) // ranks.size)
    own_sizes = [planner.training(num_samples, ranks.from_first(_earlier_size(found, config))), planner.evaluation()]
    size, eval_size = map(min, zip(*ranks.gather(own_sizes), strict=True))
    model = build_model(task)
    if ranks.is_first and found is None:
        _give_starting_weights(task, model, console)
    step = Step(task, model, MicroBatches(task, size, alert), precision, ranks)
    if not step.can_run_alone:
        step.micro_batches = MicroBatches(task, size, _refuse_to_halve)
    snapshots = Snapshots(folder, step, data, environment(device))
    if found is not None:
        snapshots.restore(found)
        console.say(f"Resuming from step {snapshots.progress.step}.")
    snapshots.spread()
    if ranks.is_first:
        with writing(Path(folder)):
            Checkpoints(Path(folder)).set_aside_after(snapshots.progress.step)
        snapshots.write_config()
        list_samples(Path(folder), data, is_new=found is None)
        if ledger is not None:
            write_atomically(Path(folder, LEDGER), ledger.content())
    if found is not None:
        snapshots.save(found.manifest.is_timed)
    predictor = Predictor(task, model, MicroBatches(task, eval_size, alert), ranks)
    return Trainer(step, predictor, data, snapshots, console)


def _give_starting_weights(task: AnyTask, model: nn.Layer, console: Console) -> None:
    config = task.config.model
    if config.pretrained:
        load_pretrained(task, model, config.pretrained, console.say)
    elif config.pretrained_needed:
        console.say(
            f"Warning: this recipe's score needs {config.pretrained_needed}, but the run starts from random "
            "weights; set model.pretrained, or model.pretrained_needed=null to train from scratch."
        )


def _check_alike(ranks: Ranks, device: Device, precision: str) -> None:
    first, *others = ranks.gather([device.is_gpu, precision, device.label])
    for rank, other in enumerate(others, 1):
        if other[:2] != first[:2]:
            raise SetupError(
                f"Rank 0 runs on {first[2]} in {first[1]}, but rank {rank} on {other[2]} in {other[1]}; "
                "start no more ranks than there are cards, or set device and train.amp to what all have."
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


def _refuse_to_halve(message: str) -> None:
    raise SetupError(
        "Out of memory, and with synchronised BatchNorm one rank cannot redo its step; "
        "lower train.micro_batch_size, and add --resume."
    )


def _earlier_size(found: Checkpoint | None, config: Experiment) -> int | None:
    """The micro-batch that the run was using, unless the user has just asked for another."""
    if found is None or config.train.micro_batch_size not in (
        "auto",
        found.manifest.config["train"]["micro_batch_size"],
    ):
        return None
    return found.manifest.progress.micro_batch_size
