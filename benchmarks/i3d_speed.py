"""Seconds for one clip of 16 x 224 x 224 through I3D on the CPU: as `extract` runs it, and in PyTorch.

    python benchmarks/i3d_speed.py [THREADS]

Each framework runs in its own process. The figure is the median of ten clips, after two warm-up clips.
"""

import multiprocessing
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

CLIP = np.random.default_rng(0).integers(256, size=(1, 16, 224, 224, 3), dtype=np.uint8)


def report(name: str, call: Callable[[], object]) -> None:
    print(f"{name}: {np.median(timeit.repeat(call, number=1, repeat=12)[2:]):.3f} s", flush=True)


def time_twin(path: Path, threads: int) -> None:
    import torch
    from twins.i3d import TorchI3D, randomised

    torch.set_num_threads(threads)
    twin = randomised(TorchI3D(), seed=0)
    torch.save(twin.state_dict(), path)
    for layout in (torch.contiguous_format, torch.channels_last_3d):
        twin.to(memory_format=layout)
        clip = (torch.tensor(CLIP).permute(0, 4, 1, 2, 3) / 127.5 - 1).contiguous(memory_format=layout)
        with torch.inference_mode():
            report(f"PyTorch, eager, {layout}", lambda clip=clip: twin.features(clip))


def time_ours(path: Path, threads: int) -> None:
    from zoo.experiment import CpuConfig
    from zoo.extracting.models import I3DModel
    from zoo.extracting.settings import ExtractSettings
    from zoo.pretrained.source import Source
    from zoo.runtime import devices

    model = I3DModel(Source(path.name, path), ExtractSettings())
    model.start(devices.start("cpu", CpuConfig(threads=threads)))
    report("zoo extract", lambda: model(CLIP))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for side in (time_twin, time_ours):
            arguments = (Path(scratch, "i3d.pt"), int(sys.argv[1]) if len(sys.argv) > 1 else 2)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(side, arguments)
