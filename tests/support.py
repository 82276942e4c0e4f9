"""Tiny data, a tiny recipe, and ways to run the commands, for all tests."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image

import zoo
from zoo.config import load_config
from zoo.families import task_type

ROOT = Path(__file__).resolve().parents[1]
TOY = ROOT / "tests" / "engine" / "toy.yaml"
# Has BatchNorm, dropout and every augmentation, and takes a few milliseconds a step.
TINY = {
    "model": {"depth": 11, "batch_norm": True, "width": 0.0625, "hidden": 32, "pool_size": 1, "dropout": 0.1},
    "data": {"image_size": 32, "workers": 0, "augment": {"rotation": 10, "color_jitter": 0.2, "mixup": 0.2}},
    "train": {"epochs": 3, "batch_size": 8, "drop_last": False},
    "device": "cpu",
    "log.every_steps": 1,
    "log.visualdl": False,
}


def write_image(path, seed=0, channel=0, size=(24, 20)):
    pixels = np.random.default_rng(seed).integers(0, 100, (*size, 3), dtype=np.uint8)
    pixels[..., channel % 3] += 150
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return pixels


def write_class_folders(root, counts, seed=0):
    for channel, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            write_image(root / name / f"{index}.png", [seed, channel, index], channel)
    return root


def tiny_config(folder="."):
    """Writes the tiny recipe as a file, and returns its path."""
    from zoo.config.plain_yaml import dump

    path = Path(folder) / "tiny.yaml"
    path.write_text(dump({"base": "vgg16", **TINY}))
    return path


def train_tiny(data, *overrides, **arguments):
    return zoo.train(tiny_config(), data, list(overrides), **arguments)


def make_task(config, *overrides, demo=False):
    """The task of a config, on the published recipe's data description."""
    experiment = load_config(config, ["device=cpu", *overrides], demo=demo)
    kind = task_type(experiment.task)
    return kind(experiment, kind.reference_description(experiment))


def make_step(task, micro_batch_size=None, say=print):
    from zoo.engine.microbatch import MicroBatches
    from zoo.engine.precision import choose_precision
    from zoo.engine.step import Step, build_model

    micro_batches = MicroBatches(task, micro_batch_size or task.config.train.batch_size, say)
    return Step(task, build_model(task), micro_batches, choose_precision(task.config.train, on_gpu=False))


def weights_of(model):
    from zoo.runs.weights import named_tensors

    return {name: tensor.numpy().copy() for name, tensor in named_tensors(model).items()}


def relative_error(ours, theirs):
    return float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-300))


def command(name, *arguments):
    return [sys.executable, str(ROOT / "tools" / f"{name}.py"), *map(str, arguments)]


def run_command(name, *arguments, **options):
    return subprocess.run(command(name, *arguments), capture_output=True, encoding="utf-8", timeout=300, **options)


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def kernels_taken():
    """Gives a list, which gets the name of each fast CPU kernel that runs inside the block."""
    from zoo import kernels
    from zoo.kernels import autograd

    kernels.obstacle()  # its self-test runs kernels too
    names, real = [], autograd.RecordEvent
    with mock.patch.object(autograd, "RecordEvent", lambda name: names.append(name) or real(name)):
        yield names


def at_step(monkeypatch, wanted, action):
    """Has `action()` happen just before the step of this index, in every run of this process."""
    from zoo.engine.step import Step

    def act_then_step(step, batch, index, *rest):
        if index == wanted:
            action()
        return real(step, batch, index, *rest)

    real = Step.__call__
    monkeypatch.setattr(Step, "__call__", act_then_step)


def train_resumed(config, *overrides):
    """The demo's run of four steps, stopped after two and resumed. It must end as one that never stopped does."""

    def train(out, steps):
        quick = ["device=cpu", "data.workers=0", "log.visualdl=false", "train.epochs=1", "train.max_steps=4"]
        settings = [*quick, *overrides, f"train.stop_step={steps}"]
        return zoo.train(config, None, settings, out=out, resume=True, quiet=True)

    halfway = train("parts", 2).summary["weights_sha256"]
    run = train("parts", 4)
    assert halfway != run.summary["weights_sha256"] == train("whole", 4).summary["weights_sha256"]
    return run
