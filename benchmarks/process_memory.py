"""`zoo estimate`'s figure for the whole process, against the peak resident memory of a real `zoo train`. For Linux.

    python -m benchmarks.process_memory [WORD ...]    # only the cases with all these words

Both commands run in fresh processes, on the config's built-in data. The exit status is 1 if an error is over 15%.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import zoo
from benchmarks.processes import Peaks, measure_peaks, train_command

TOLERANCE = 0.15
NUM_VAL_IMAGES = 6  # in a folder, since evaluating all would take most of the time
COMMON = "train.max_steps=6 data.workers=1 data.max_skipped=1 model.pretrained=null"
SENTENCES = "data.max_length=24 data.bucket_size=null eval.batch_size=256 decode.extra_length=1"
CASES = [
    ("resnet18", "train.batch_size=48"),
    ("transformer_base", f"train.batch_size=1024 {SENTENCES}"),
    ("deeplabv3p", "train.batch_size=2 data.image_size=193 eval.window=193"),
    ("mask_rcnn", "train.batch_size=1 data.image_size=192 data.max_size=256 roi.per_image=128"),
    ("ctcn", "train.batch_size=4 model.width=0.5 data.length=256"),
    ("vgg16", "train.batch_size=8 data.image_size=96"),
    ("se_resnext50", "train.batch_size=16 data.image_size=128"),
    ("se_resnext50", "train.batch_size=16 data.image_size=128 train.recompute=true"),
    ("resnet50", "train.batch_size=16 data.image_size=128 train.micro_batch_size=8 optimizer.name=adamw"),
    ("resnet18", "train.batch_size=32 data.image_size=128 train.memory_limit=500MB"),
    ("resnet18", "train.batch_size=16 data.image_size=128 cpu.kernels=false"),
    ("small/deeplabv3p", "train.batch_size=4"),
    ("lstm_ptb_large", "train.batch_size=20"),
    ("lstm_series", "train.batch_size=64"),
]


def write_data(config: str, folder: Path) -> Path:
    data = zoo.sample(config, folder)
    for images in [*data.glob("val/*/"), *data.glob("*/val/")]:
        for path in sorted(images.iterdir())[NUM_VAL_IMAGES:]:
            path.unlink()
    return data


def estimated(config: str, data: Path, settings: list[str]) -> dict:
    command = [sys.executable, "-m", "zoo", "estimate", "-c", config, "--data", str(data), "--device", "cpu", "--json"]
    return json.loads(subprocess.run([*command, "-o", *settings], stdout=subprocess.PIPE, check=True).stdout)


def measured(config: str, data: Path, settings: list[str], out: Path) -> Peaks:
    return measure_peaks(train_command(config, out, settings, "--data", data))


def main() -> int:
    print("| Config | Overrides | Tensors, MiB | Process, MiB | May reach | Measured, MiB | Error | A worker, MiB |")
    print("|---|---|---|---|---|---|---|---|")
    num_outside = 0
    for config, overrides in CASES:
        if not all(word in f"{config} {overrides}" for word in sys.argv[1:]):
            continue
        settings = f"{COMMON} {overrides}".split()
        with tempfile.TemporaryDirectory() as folder:
            data = write_data(config, Path(folder, "data"))
            report = estimated(config, data, settings)
            real = measured(config, data, settings, Path(folder, "run"))
        process = report["process"]
        error = process["peak_bytes"] / real.trainer_bytes - 1
        num_outside += abs(error) > TOLERANCE
        sizes = [report["peak_bytes"], process["peak_bytes"], process["most_bytes"], real.trainer_bytes]
        cells = [f"`{config}`", f"`{overrides}`", *(f"{size >> 20:,}" for size in sizes), f"{error:+.1%}"]
        print("|", " | ".join(cells), "|", real.worker_bytes >> 20, "|", flush=True)
    return int(num_outside > 0)


if __name__ == "__main__":
    sys.exit(main())
