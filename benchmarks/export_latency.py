"""Time recipes' Paddle exports at batch 1, on the plain engine and on the one that `export` picks.

    python -m benchmarks.export_latency resnet18 mask_rcnn [--size 224]

The weights are untrained. The engines take turns on one thread, and the times are medians of CPU time.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from zoo.config import load_config
from zoo.experiment import CpuConfig
from zoo.exporting.manifest import Export, ExportManifest, Signature
from zoo.families import task_type
from zoo.runtime import devices

_NUM_CALLS = 5
_OTHER_AXES = {"batch": 1, "beam": 4, "time": 1, "length": 20, "step": 10, "window": 96}


def random_inputs(signature: Signature, size: int, growth: int) -> dict[str, np.ndarray]:
    """Each `growth` gives other shapes, if the graph has free axes."""
    sizes = {axis: first + growth * (axis not in ("batch", "beam")) for axis, first in _OTHER_AXES.items()}
    sizes |= {"height": size + (growth % 3 - 1) * signature.multiple, "width": size - growth // 3 * signature.multiple}
    rng = np.random.default_rng(growth)
    return {
        name: rng.uniform(3, 250, [sizes.get(axis, axis) for axis in port.shape]).astype(port.dtype)
        for name, port in signature.inputs.items()
    }


def rows(export: Export, size: int) -> Iterator[list[str]]:
    from zoo.exporting.engines import fastest_engine
    from zoo.exporting.runners import GraphRunner

    for name, signature in export.manifest.graphs.items():
        engine = fastest_engine(export, name)
        runners = {one: GraphRunner(export, name, 1, one) for one in ("plain", engine)}
        cells = []
        for growths in ([1] * (_NUM_CALLS + 1), [1, *range(2, _NUM_CALLS + 2)]):
            times: dict[str, list[float]] = {one: [] for one in runners}
            for growth in growths:
                arrays = random_inputs(signature, size, growth)
                for one, runner in runners.items():
                    start = time.process_time()
                    runner(arrays)
                    times[one].append(1000 * (time.process_time() - start))
            cells.append(" / ".join(f"{statistics.median(found[1:]):,.1f}" for found in times.values()))
        yield [name, engine, *cells]


def unchecked(folder: Path, graphs: dict[str, Signature]) -> Export:
    import paddle

    versions = {"paddle": paddle.__version__}
    return Export(folder, ExportManifest.model_construct(format="paddle", versions=versions, graphs=graphs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--size", type=int, default=224, help="an image's side, a multiple of 32")
    args = parser.parse_args()
    devices.start("cpu", CpuConfig(threads=1))
    from zoo.exporting.capture import capture

    print("| Recipe | Graph | Engine | One shape, ms: plain / engine | New shapes |\n|---|---|---|---|---|")
    for recipe in args.recipes:
        config = load_config(recipe)
        kind = task_type(config.task)
        task = kind(config, kind.reference_description(config))
        model = task.architecture.build_model()
        model.eval()
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(unchecked(Path(folder), capture(task, model, Path(folder), "paddle")), args.size):
                print(f"| {' | '.join([recipe, *row])} |", flush=True)


if __name__ == "__main__":
    main()
