"""The untrained model's exports: one process writes them, and others time them in their runtimes."""

import hashlib
import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import paddle

from zoo.architecture import Inputs
from zoo.benchmarking.case import ExportKind
from zoo.benchmarking.runner import Job, Runner, Sample, Workload, shapes_of
from zoo.config import flattened
from zoo.engine.step import build_model
from zoo.exporting.capture import capture
from zoo.exporting.engines import fastest_engine
from zoo.exporting.int8 import quantise_graphs, recorded_calls
from zoo.exporting.loaded import predictor, run_graph
from zoo.exporting.manifest import MANIFEST, Export, ExportManifest, Format, Signature
from zoo.exporting.runners import GraphRunner
from zoo.exporting.to_onnx import to_onnx
from zoo.graphs import Exported
from zoo.runs.storage import make_folder, writing
from zoo.runtime.upload import to_tensor
from zoo.task import AnyTask
from zoo.version import __version__


def _folder_name(task: AnyTask) -> str:
    """The same for cases whose graphs are, such as one model at two sizes of image."""
    graphs = task.architecture.graphs().values()
    settings = {
        key: value
        for key, value in flattened(task.config.model_dump(mode="json")).items()
        for graph in graphs
        if graph.settings is None or any(f"{key}.".startswith(f"{prefix}.") for prefix in graph.settings)
    }
    sources = (task.config.task, settings, task.description.model_dump_json(), __version__, paddle.__version__)
    return hashlib.sha256(repr(sources).encode()).hexdigest()[:16]


def _unchecked(form: Format, graphs: dict[str, Signature]) -> ExportManifest:
    """It has only what running the graphs needs."""
    versions = {"paddle": paddle.__version__}
    return ExportManifest(
        format=form, versions=versions, step=0, weights_sha256="", metrics={}, graphs=graphs, config={}, description={}
    )


class ExportWriter(Job):
    """It has a process to itself, so that tracing leaves nothing behind in one that is timed."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        assert workload.task is not None
        self._task = workload.task

    def write(self, kind: ExportKind, cache: Path) -> Path:
        """Returns a folder named `kind`. The export has run a step, so that no fault of it ends the timing."""
        folder = self._cached(kind, cache / _folder_name(self._task)).folder
        ExportInference(replace(self.workload, export_folder=folder)).run(1)
        return folder

    def _cached(self, kind: ExportKind, home: Path) -> Export:
        folder = home / kind
        if not (folder / MANIFEST).is_file():
            make_folder(folder)
            with writing(folder):
                manifest = self._quantised(home, folder) if kind == "int8" else self._captured(kind, folder)
            Export(folder, manifest).save()  # last, so it marks a whole export
        return Export.open(folder)

    def _captured(self, form: Format, folder: Path) -> ExportManifest:
        model = build_model(self._task)
        model.eval()
        graphs = capture(self._task, model, folder, form)
        del model
        if form == "onnx":
            graphs = to_onnx(folder, graphs, self._task.architecture.graphs())
        return _unchecked(form, graphs)

    def _quantised(self, home: Path, folder: Path) -> ExportManifest:
        """Calibrated on a random sample: the ranges do not change the speed."""
        floats = self._cached("onnx", home)
        runners = {name: GraphRunner(floats, name, self.workload.threads) for name in floats.manifest.graphs}
        batch = self._task.architecture.random_batch(1, False, np.random.default_rng(0))
        quantise_graphs(floats, folder, self._task, recorded_calls(self._task, runners, [batch], print))
        return floats.manifest


class ExportInference(Runner):
    """A search is ours, over the exported graphs. Otherwise only the graph is timed."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        assert workload.task is not None and workload.export_folder is not None
        export = Export.open(workload.export_folder)
        self.task = workload.task.with_config(workload.config)
        engines = {name: fastest_engine(export, name) for name in export.manifest.graphs}
        self._calls = {
            name: partial(run_graph, GraphRunner(export, name, workload.threads, engine))
            for name, engine in engines.items()
        }
        self._is_one_graph = len(self._calls) == 1 and not self.task.searches
        if not self._is_one_graph:
            predictor(self.task, self._calls, print)
        batches = workload.batches()
        self._batches = itertools.cycle(batches)
        self.facts = {
            "threads": workload.threads,
            "batch_size": self.task.count(batches[0]),
            "shapes": shapes_of(batches[0]),
        }
        if export.manifest.format == "onnx":
            import onnxruntime

            self.facts["versions"] = {"onnxruntime": onnxruntime.__version__}
        else:
            self.facts["settings"] = sorted(set(engines.values()))

    def step(self, sample: Sample) -> None:
        batch = next(self._batches)
        inputs = Inputs(batch, to_tensor)
        if self._is_one_graph:
            (call,) = self._calls.values()
            call(inputs)
        else:
            with paddle.no_grad():
                self.task.architecture.predict(cast(paddle.nn.Layer, Exported()), inputs)
        sample.count += self.task.count(batch)
