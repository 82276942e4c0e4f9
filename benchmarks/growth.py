"""Memory against a run's length, and start-up against the data's size.

    python -m benchmarks.growth [steps] [samples]

`samples` writes a million tiny images, about 4 GB on most file systems, into the temporary folder.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.processes import Training, peak_resident_bytes, train_command

TINY = ["model.width=0.0625", "model.hidden=32", "model.pool_size=1", "data.image_size=32", "train.batch_size=4"]
NUM_STEPS = 10_000
COUNTS = (100_000, 1_000_000)
_PER_FOLDER = 1000


def steps(folder: Path) -> None:
    """With a worker, evaluations, checkpoints and VisualDL."""
    run = folder / "run"
    settings = [*TINY, "train.epochs=100", f"train.max_steps={NUM_STEPS}", "data.workers=1", "eval.every_epochs=3"]
    print("| Step | Trainer, MiB | Worker, MiB |\n|---|---|---|")
    with Training(train_command("vgg11_bn", run, settings), run) as training:
        for step in (*range(2000, NUM_STEPS, 2000), NUM_STEPS - 50):
            training.wait_for(lambda step=step: training.step() >= step, 0.1)
            sizes = [process.memory_info().rss / 2**20 for process in (training.process, *training.descendants())]
            print(f"| {step:,} |", " | ".join(f"{size:.1f}" for size in sizes), "|", flush=True)
        training.finish()


def _write_images(data: Path, start: int, stop: int) -> None:
    with (data / "train.txt").open("a") as listed:
        for index in range(start, stop):
            name = f"{index // _PER_FOLDER}/{index}.png"
            if index % _PER_FOLDER == 0:
                (data / name).parent.mkdir()
            Image.frombytes("L", (4, 4), index.to_bytes(4, "big") * 4).save(data / name)
            listed.write(f"{name} {index % 10}\n")


def _evict(data: Path) -> None:
    """A small set would stay in the page cache and a large one not, which is no fair comparison."""
    os.sync()
    for path in data.glob("*/*.png"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def samples(folder: Path) -> None:
    """Until the first step is logged. The trainer checks the files itself, so that its figures are the whole cost."""
    data = folder / "data"
    data.mkdir()
    print("| Samples | Start | CPU seconds | Seconds | Peak MiB |\n|---|---|---|---|---|")
    for written, count in zip((0, *COUNTS), COUNTS, strict=False):
        _write_images(data, written, count)
        _evict(data)
        os.environ["PADDLE_ZOO_CACHE"] = str(folder / f"cache-{count}")
        for start in ("first", "later"):
            run = folder / f"{start}-{count}"
            started = time.monotonic()
            command = train_command("vgg11_bn", run, [*TINY, "data.workers=0"], "--data", data)
            with Training(command, run) as training:
                if not training.wait_for(training.step, 0.1):
                    raise SystemExit(training.log.read_text())
                seconds = time.monotonic() - started
                cpu_s = sum(training.process.cpu_times()[:2])
                peak_bytes = peak_resident_bytes(training.process.pid)
            print(f"| {count:,} | {start} | {cpu_s:.1f} | {seconds:.1f} | {peak_bytes / 2**20:,.0f} |", flush=True)


def main() -> None:
    for part in (steps, samples):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    main()
