"""Kernel calls per step on the plug-in device, and measured memory against the estimate. It needs g++.

python -m benchmarks.device_steps calls|memory
"""

import argparse
import os
from collections.abc import Iterator

import zoo
from tests.device import card

# Large enough that activations, which the precision changes, are most of the peak.
MEMORY_CASES = {
    "vgg16": (4, "data.image_size=128 model.hidden=256 model.width=0.5"),
    "resnet18": (24, "data.image_size=128"),
    "se_resnext50": (6, "data.image_size=160"),
    "deeplabv3p": (2, "data.image_size=257 eval.window=257 model.xception_width=0.25"),
    "deeplabv3p_resnet50": (2, "data.image_size=[128,256] eval.window=[128,256]"),
    "mask_rcnn": (2, "data.image_size=384 data.max_size=640 roi.per_image=128"),
    "ctcn": (4, "model.width=0.125 data.length=128 data.feature_width=128 model.num_classes=20"),
    "lstm_ptb": (20, ""),
    "lstm_series": (256, ""),
    "transformer_base": (32, "model.encoder_layers=2 model.decoder_layers=2 data.max_length=32 decode.extra_length=4"),
}
PRECISIONS = {
    "fp32": "train.amp=off",
    "fp16": "train.amp=fp16",
    "bf16": "train.amp=bf16",
    "bf16, O2": "train.amp=bf16 train.amp_level=O2",
}


def calls() -> Iterator[list[str]]:
    from tests.device.steps import card_step, card_task, cost_of, random_batch
    from zoo.doctor.verify import families

    yield ["Demo", "Samples", "Kernel calls", "At level O2", "Bookkeeping", "Uploads", "Host waits"]
    for name, size in [*((name, 2) for name in families()), ("mask_rcnn", 8)]:
        costs = []
        for level in ("O1", "O2"):
            task = card_task(name, "train.amp=fp16", f"train.amp_level={level}")
            step = card_step(task, size)
            batch = random_batch(task, size)
            step(batch, 0, 1e-3)
            costs.append(cost_of(step, batch))
        counts = costs[0].counts
        figures = (size, counts.calls, costs[1].counts.calls, costs[0].bookkeeping, counts.uploads, counts.waits)
        yield [f"`{name}`", *(f"{figure:,}" for figure in figures)]


def memory() -> Iterator[list[str]]:
    from tests.device.steps import card_task, units
    from zoo.engine.precision import choose_precision
    from zoo.memory import probe
    from zoo.memory.estimator import Estimator, Setup

    yield ["Config", "Samples", *PRECISIONS]
    for name, (num_samples, overrides) in MEMORY_CASES.items():
        cells = []
        for settings in PRECISIONS.values():
            task = card_task(name, *overrides.split(), *settings.split(), demo=False)
            size = units(task, num_samples)
            precision = choose_precision(task.config.train, on_gpu=True)
            predicted = Estimator(task).training(size, Setup(task.config.optimizer, True, precision)).tensor_bytes
            measured = probe.measure_training(task, size, size, precision)
            cells.append(f"{measured / 2**20:,.0f} ({predicted / measured - 1:+.1%})")
        yield [f"`{name}`", str(num_samples), *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("calls", "memory"))
    table = {"calls": calls, "memory": memory}[parser.parse_args().table]
    os.environ.update(card.environment())
    zoo.prepare(card.DEVICE)
    for number, row in enumerate(table()):
        print(f"| {' | '.join(row)} |", flush=True)
        if number == 0:
            print(f"|{'---|' * len(row)}")


if __name__ == "__main__":
    main()
