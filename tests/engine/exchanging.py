"""Steps that run alike on one process and on the ranks of a job: `python -m tests.engine.exchanging DEVICE`.

Each case returns plain values, which a rank pickles into rank-N.pickle.
"""

import os
import pickle
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np

import zoo
from readers.dataset import Description, num_rows, take_rows
from tests.device import card
from tests.support import ROOT, TOY, relative_error, weights_of
from zoo.config import load_config
from zoo.distributed.group import Ranks, join
from zoo.distributed.placement import Placement, local_environments
from zoo.families import task_type

LR = 0.05
DGC = ("distributed.compression=dgc", "distributed.dgc_sparsity=0.99", "distributed.dgc_warmup_steps=3")
FP16 = ("train.amp=fp16", "train.amp_emulate=true", "train.loss_scale=64")


@dataclass(frozen=True)
class Case:
    task: str = "Branching"  # of tests.engine.branching, or deeplab
    overrides: tuple[str, ...] = ()
    rows: tuple[int, int] = (3, 2)  # of each rank
    micro_batch_size: int = 5
    num_steps: int = 4
    as_on_a_card: bool = False  # without the thread that Gloo needs


SYNCHRONISED = ("model.norm=sync",)
LIKE_ONE_PROCESS = {
    "plain": Case(),
    "one-bucket": Case(overrides=("distributed.bucket_size=1MB",)),
    "micro-batches": Case(micro_batch_size=2),
    "paddles-kernels": Case(overrides=("cpu.kernels=false",)),
    "recompute": Case(overrides=("train.recompute=true",)),
    "clipped": Case(overrides=("optimizer.clip_norm=0.01",)),
    "no-rows": Case(rows=(0, 5)),
    "frozen": Case(overrides=("model.norm=frozen",)),
    "out-of-memory": Case(overrides=("model.fault=memory",), rows=(2, 3)),
    "as-on-a-card": Case(overrides=("model.fault=memory",), rows=(2, 3), as_on_a_card=True),
    "sync": Case(overrides=SYNCHRONISED),
    "sync-recompute": Case(overrides=(*SYNCHRONISED, "train.recompute=true"), as_on_a_card=True),
    "sync-one-row-each": Case(overrides=SYNCHRONISED, rows=(1, 1)),
    "sync-one-row": Case(overrides=SYNCHRONISED, rows=(0, 1)),
    "sync-no-rows": Case(overrides=SYNCHRONISED, rows=(5, 0)),
    "deeplab": Case("deeplab", num_steps=1),
}
COMPRESSED = {
    "dgc": Case("Given", DGC, (1, 1), num_steps=7),
    "dgc-nesterov": Case("Given", (*DGC, "optimizer.nesterov=true", "optimizer.clip_norm=150"), (1, 1), num_steps=7),
    "dgc-sgd": Case("Given", (*DGC, "optimizer.name=sgd"), (1, 1), num_steps=7),
    "dgc-scaled": Case("Given", (*DGC, *FP16), (1, 1), num_steps=7),
}
ON_A_CARD = {
    f"sync-{half}-{level}": Case(
        overrides=(*SYNCHRONISED, f"train.amp={half}", f"train.amp_level={level}", "train.loss_scale=64")
    )
    for half, level in (("fp16", "O1"), ("bf16", "O2"))
} | {"O2": Case(overrides=("train.amp=fp16", "train.amp_level=O2", "train.loss_scale=64", "train.recompute=true"))}
CASES = {
    **LIKE_ONE_PROCESS,
    **COMPRESSED,
    "bf16": Case(overrides=("distributed.exchange_dtype=bf16",)),
    "fp16": Case(overrides=("distributed.exchange_dtype=fp16",)),
    "batch": Case(overrides=("model.norm=batch",), num_steps=1),
    "sync-far-from-zero": Case(overrides=(*SYNCHRONISED, "model.offset=300"), num_steps=1),
    "sync-out-of-memory": Case(overrides=(*SYNCHRONISED, "model.fault=memory"), rows=(2, 3)),
    "sync-micro-batches": Case(overrides=SYNCHRONISED, rows=(2, 3), micro_batch_size=2),
    "sync-disordered": Case(overrides=(*SYNCHRONISED, "model.fault=order")),
    "sync-second-pass": Case(overrides=(*SYNCHRONISED, "model.fault=grad")),
}


def task_of(case, device="cpu"):
    if case.task == "deeplab":
        small = ["model.num_classes=3", "model.dropout=0", "model.xception_middle_blocks=0", "model.head_channels=16"]
        config = load_config(
            "deeplabv3p", [f"device={device}", "model.norm=batch", "optimizer.name=sgd", *small], demo=True
        )
    else:
        common = [f"device={device}", "optimizer.name=momentum", "optimizer.weight_decay=0.1"]
        common += ["distributed.bucket_size=1KB", f"task=tests.engine.branching:{case.task}"]
        config = load_config(TOY, [*common, *case.overrides])
    kind = task_type(config.task)
    return kind(config, kind.reference_description(config) if case.task == "deeplab" else Description())


def batch_of(case, task, index):
    rng = np.random.default_rng(index)
    count = sum(case.rows)
    if case.task != "deeplab":
        return task.random_batch(rng, count, index)
    images = rng.integers(256, size=(count, 65, 49, 3)) * rng.random((count, 1, 1, 3))
    return {"image": images.astype(np.uint8), "mask": rng.integers(-1, 3, size=(count, 65, 49), dtype=np.int16)}


def _own_part(case, task, batch, ranks):
    from zoo.distributed.exchange import Share

    start = sum(case.rows[: ranks.rank])
    rows = np.arange(start, start + case.rows[ranks.rank]) if ranks.size > 1 else np.arange(num_rows(batch))
    share = Share(rows, num_rows(batch), len(rows) / num_rows(batch), task.architecture.loss_weights(batch))
    return (take_rows(batch, slice(rows[0], rows[-1] + 1)) if len(rows) else None), share


def _observe(step, events, gradients):
    """Notes each collective with its bytes, the end of each backward pass, and the gradients of each update."""

    def noting(owner, name, note):
        real = getattr(owner, name)

        def noted(*arguments):
            note(*arguments)
            return real(*arguments)

        setattr(owner, name, noted)

    def sent(*tensors):
        events[-1].append(int(np.prod(tensors[-1].shape)) * tensors[-1].element_size())

    def received(*_):
        found = {path: one.grad for path, one in step.model.named_parameters()}
        gradients.append({path: grad.numpy().copy() for path, grad in found.items() if grad is not None})

    for exchange in step._exchanges.values():
        noting(exchange._channel, "all_reduce", sent)
        noting(exchange._channel, "all_gather", sent)
        noting(exchange, "send_rest", lambda *_: events[-1].append("passes over"))
    noting(step.optimizers["main"], "prepare", received)


def run(case, ranks=None, device="cpu"):
    """With a smooth ReLU. Rounding tips one of a million over its kink, and that moves gradients by a thousandth."""
    from zoo.kernels.switch import unfused

    with mock.patch("zoo.kernels.ops.relu", lambda x: x * x.sigmoid()), unfused():
        return _run(case, ranks or Ranks(), device)


def _run(case, ranks, device):
    from zoo.distributed.channel import Channel
    from zoo.engine.microbatch import MicroBatches
    from zoo.engine.precision import choose_precision
    from zoo.engine.step import Step, build_model

    task = task_of(case, device)
    events = [[]]
    gradients = []
    micro_batches = MicroBatches(task, case.micro_batch_size, lambda text: events[-1].append("out of memory"))
    with mock.patch("zoo.distributed.exchange.open_channel", Channel) if case.as_on_a_card else nullcontext():
        step = Step(task, build_model(task), micro_batches, choose_precision(task.config.train, device != "cpu"), ranks)
    _observe(step, events, gradients)
    start = weights_of(step.model)
    results = []
    for index in range(case.num_steps):
        events.append([])
        batch, share = _own_part(case, task, batch_of(case, task, index), ranks)
        results.append(step(batch, index, LR, share))
    return {
        "start": start,
        "weights": weights_of(step.model),
        "results": results,
        "gradients": gradients,
        "events": events[1:],
        "micro_batch_size": micro_batches.size,
    }


def _extra_bytes(overrides, ranks):
    """What the exchange adds to the allocator's peak."""
    import gc

    from zoo.distributed.reducer import extra_bytes
    from zoo.runtime import accelerator

    case = Case("Given", (*overrides, "distributed.bucket_size=100KB"), (1, 1), num_steps=2)
    peaks = []
    for job, rows in ((Ranks(), (1, 0)), (ranks, (1, 1))):
        gc.collect()
        before = accelerator.allocated_bytes()
        accelerator.reset_peak_bytes()
        start = run(replace(case, rows=rows), job)["start"]
        peaks.append(accelerator.peak_bytes() - before)
    sizes = [array.size for array in start.values()]
    return peaks[1] - peaks[0], extra_bytes(task_of(case).config.distributed, [sizes], ranks.size)


def on_two_ranks(device, folder):
    """What each rank found in each case."""
    arguments = [sys.executable, "-m", "tests.engine.exchanging", device]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    own = local_environments(2, 0, device)
    ranks = [subprocess.Popen(arguments, env=environment | one, cwd=folder) for one in own]
    try:
        assert [rank.wait(400) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [pickle.loads((folder / f"rank-{rank}.pickle").read_bytes()) for rank in range(2)]


def joined(arrays):
    values = np.concatenate([arrays[name].ravel() for name in sorted(arrays)])
    return values[np.isfinite(values)]


def gradient_error(ours, theirs):
    assert [one.keys() for one in ours["gradients"]] == [one.keys() for one in theirs["gradients"]]
    return max(map(relative_error, map(joined, ours["gradients"]), map(joined, theirs["gradients"])))


def main():
    device = sys.argv[1]
    placement = Placement.from_environment()
    zoo.prepare(device if device == "cpu" else f"{device}:{placement.rank}", threads=1)
    from zoo.distributed import collectives

    found = {}
    with join(placement, 120) as ranks:
        collectives.start(ranks, device != "cpu")
        cases = CASES if device == "cpu" else CASES | ON_A_CARD
        for name, case in cases.items():
            try:
                found[name] = run(case, ranks, device)
            except zoo.InputError as error:
                found[name] = str(error)
        if device == "cpu":
            found["bytes"] = [_extra_bytes(one, ranks) for one in ((), ("distributed.exchange_dtype=bf16",), DGC)]
        else:
            found["kernels"] = set(card.take_calls())
    Path(f"rank-{placement.rank}.pickle").write_bytes(pickle.dumps(found))
    os._exit(0)


if __name__ == "__main__":
    main()
