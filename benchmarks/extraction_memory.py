"""The peak resident memory of `zoo extract`, on a video and on one that is ten times as long.

    python benchmarks/extraction_memory.py SECONDS FLAG...

The flags are those of `zoo extract`, such as `--model timm/resnet18.a1_in1k`. The video has 640 x 360 pixels at 30
frames a second. It reads each process's own high-water mark, so it needs Linux.
"""

import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from footage import steady, write_video
from processes import measure_peaks


def main(seconds: float, flags: list[str]) -> None:
    texture = cv2.resize(np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8), (640, 360))
    print("| Video, s | Rows | The command, MiB | Its worker, MiB |\n|--:|--:|--:|--:|")
    for duration_s in (seconds, 10 * seconds):
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as printed:
            video = Path(scratch, "v.mp4")
            write_video(video, steady(duration_s, 30), lambda time_s: np.roll(texture, round(90 * time_s), axis=1))
            command = [sys.executable, "-m", "zoo", "extract", str(video), "--out", scratch, "--workers", "1", "--json"]
            own, worker = measure_peaks([*command, *flags], printed)
            printed.seek(0)
            rows = json.load(printed)["videos"][0]["rows"]
        print(f"| {duration_s:g} | {rows:,} | {own / 2**20:.0f} | {worker / 2**20:.0f} |", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
