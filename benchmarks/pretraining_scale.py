"""Time and memory of reading plain text for pretraining, at several sizes: the first time, and again.

    python -m benchmarks.pretraining_scale TEXT_FILE [MEGABYTES ...]

The corpus is made of the file's lines, drawn at random into documents. Each reading has a process of its own.
"""

import multiprocessing
import os
import pickle
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from readers.pretraining import PretrainingDataConfig, read_training_data
from readers.pretraining.order import Permuted
from readers.subwords import Subwords
from readers.subwords.learning import learn_subwords

_NUM_BATCHES = 20


def write_corpus(path: Path, lines: list[str], num_bytes: int) -> None:
    rng = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        while file.tell() < num_bytes:
            file.write("\n".join(rng.choices(lines, k=rng.randint(5, 100))) + "\n\n")


def read(path: Path, subwords: Subwords) -> None:
    started = time.process_time()
    dataset = read_training_data(path, PretrainingDataConfig(), None, subwords).splits["train"].dataset
    seconds = time.process_time() - started
    order = Permuted(len(dataset), 256, 0)
    rng = np.random.default_rng(0)
    for step in range(min(_NUM_BATCHES, len(order))):
        dataset.collate([dataset.load(index, rng) for index in order.indices(0, step).tolist()])
    print(f"{len(dataset):,} samples in {seconds:.1f} CPU s; sent to a worker: {len(pickle.dumps(dataset)):,} bytes")


def peak_private_bytes(path: Path, subwords: Subwords) -> int:
    """Without the pages of mapped files, which the system takes back when it needs them."""
    child = multiprocessing.get_context("spawn").Process(target=read, args=(path, subwords))
    child.start()
    watched = psutil.Process(child.pid)
    peak = 0
    while child.is_alive():
        memory = watched.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.02)
    if child.exitcode:
        raise SystemExit(child.exitcode)
    return peak


def main(original: Path, sizes: list[int]) -> None:
    lines = original.read_text(encoding="utf-8").splitlines()
    subwords = learn_subwords(lines, 8000)
    for megabytes in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            os.environ["PADDLE_ZOO_CACHE"] = str(folder / "cache")
            write_corpus(folder / "text.txt", lines, megabytes * 10**6)
            for label in ("first", "second"):
                print(f"{megabytes} MB, {label} read: ", end="", flush=True)
                print(f"  peak private memory: {peak_private_bytes(folder / 'text.txt', subwords) / 2**20:.0f} MiB")
            print(f"  cache: {sum(file.stat().st_size for file in folder.glob('cache/*/*/*')) / 2**20:.0f} MiB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(size) for size in sys.argv[2:]] or [30, 300])
