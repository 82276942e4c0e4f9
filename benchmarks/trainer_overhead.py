"""What the trainer adds to a bare loop: `python -m benchmarks.trainer_overhead [-c CONFIG] [--data PATH] [-o ...]`.

`zoo.train` itself runs, with its checks of every step, its skip policy, schedule and logs. Its steps alternate with
those of a bare loop, which has its own model and reader and the same optimised kernels. One timing sample is the
steps of one log line. Evaluation and checkpoints are left out, since the user chooses how often they happen.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import zoo
from readers.loader import Loader
from zoo.benchmarking import intervals
from zoo.benchmarking.runner import LEARNING_RATE
from zoo.cli.invocation import add_data, add_overrides
from zoo.config import load_config
from zoo.data import training_data
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.runtime import devices
from zoo.runtime.console import Console

DEFAULT = ("se_resnext50", ["data.image_size=128", "train.batch_size=8"])  # the most tensors to update
_STEPS_PER_SAMPLE = 5
_WARM_STEPS = 2
_FEWEST_SAMPLES = 2
_ENDLESS = 10**9
_SETTINGS = [
    *("train.epochs=null", f"train.max_steps={_ENDLESS}", f"eval.every_steps={_ENDLESS}"),
    *("checkpoint.every_steps=null", f"log.every_steps={_STEPS_PER_SAMPLE}", f"optimizer.lr={LEARNING_RATE}"),
]


class _Enough(Exception):
    pass


def bare_loop(config: Experiment) -> Iterator[None]:
    """Read, forward, backward, update. It yields after each step."""
    from zoo.engine import tuning
    from zoo.engine.optimizer import Optimizer
    from zoo.engine.precision import choose_precision
    from zoo.runtime.upload import to_tensor
    from zoo.task import Inputs

    with training_data(config, Console(quiet=True)) as data:
        task = task_type(config.task)(config, data.description)
        dataset = data.splits["train"].dataset
        model = task.architecture.build_model()
        carry = {}
        settings = config.optimizer
        optimizer = Optimizer(model, settings, tuning.is_wanted(task), tuning.is_wanted(task) and tuning.on_gpu())
        precision = choose_precision(config.train, tuning.on_gpu())
        with Loader({"train": dataset}, config.data, config.seed) as loader:
            for batch in loader.batches("train", task.order(dataset, training=True), 0, _ENDLESS):
                inputs = Inputs(batch, to_tensor, carry)
                weights = task.architecture.loss_weights(batch)
                with tuning.applied_to(model, task, training=True), precision.applied_to(model):
                    with precision.autocast():
                        loss = sum(
                            term / (weights[name] or 1) for name, term in task.architecture.loss(model, inputs).items()
                        )
                    loss.backward()
                optimizer.prepare(optimizer.gradient_norm().item() if settings.clip_norm else 0.0, 1.0)
                optimizer.update(LEARNING_RATE)
                optimizer.drop_gradients()
                carry = {name: state.detach() for name, state in carry.items()}
                loss.item()  # so that a GPU's work is not left to the trainer's turn
                yield


def one_round(name: str, data: str, overrides: list[str], seconds: float) -> tuple[list[float], list[float], str]:
    """The seconds of each sample, of the trainer and of the bare loop, and the device."""
    config = load_config(name, [*overrides, *_SETTINGS], data)
    device = devices.start(config.device, config.cpu)
    from zoo.engine.trainer import Trainer

    real_step = Trainer._train_step
    marks = []  # when each bare step began and ended

    def after_a_bare_step(trainer: Trainer, *arguments: Any) -> None:
        began = time.perf_counter()
        num_samples = (len(marks) - _WARM_STEPS) / _STEPS_PER_SAMPLE
        if num_samples % 1 == 0 and num_samples >= _FEWEST_SAMPLES and began - marks[0][0] > seconds:
            marks.append((began, began))
            raise _Enough
        next(bare)
        marks.append((began, time.perf_counter()))
        real_step(trainer, *arguments)

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(bare_loop(config)) as bare,
        mock.patch.object(Trainer, "_train_step", after_a_bare_step),
        suppress(_Enough),
    ):
        zoo.train(name, data, [*overrides, *_SETTINGS], out=Path(folder, "run"), quiet=True)
    firsts = range(_WARM_STEPS, len(marks) - 1, _STEPS_PER_SAMPLE)
    bare_s = [sum(end - start for start, end in marks[first : first + _STEPS_PER_SAMPLE]) for first in firsts]
    both_s = [marks[first + _STEPS_PER_SAMPLE][0] - marks[first][0] for first in firsts]
    return [both - own for both, own in zip(both_s, bare_s, strict=True)], bare_s, device.label


def measure(args: argparse.Namespace) -> str:
    name, overrides = (args.config, args.overrides) if args.config else (DEFAULT[0], DEFAULT[1] + args.overrides)
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        data = args.data or str(zoo.sample(name, folder))
        for _ in range(args.rounds):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                rounds.append(fresh.submit(one_round, name, data, overrides, args.seconds).result())
    trainer_s, bare_s, devices = zip(*rounds, strict=True)
    added = {key: f"{value - 1:+.1%}" for key, value in intervals.ratio(trainer_s, bare_s)}
    steps_ms = [f"{1e3 * intervals.summarise(one).median / _STEPS_PER_SAMPLE:.1f}" for one in (bare_s, trainer_s)]
    cells = [" ".join([name, *overrides]), devices[0], *steps_ms, "{median} ({low} to {high})".format(**added)]
    head = "| Config | Device | Bare loop, ms a step | Trainer, ms a step | Added (95% interval) |"
    return f"{head}\n{'|---' * len(cells)}|\n| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-c", "--config", help=f"default: {DEFAULT[0]} with {' '.join(DEFAULT[1])}")
    add_data(parser)
    add_overrides(parser)
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="new processes")
    parser.add_argument("--seconds", type=float, default=35, help="duration of each round")
    try:
        print(measure(parser.parse_args()))
    except zoo.InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
