"""ONNX Runtime on the untrained model's export. Unlike a twin, it runs in our interpreter, with Paddle."""

import hashlib
import itertools
import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from zoo.architecture import Inputs
from zoo.benchmarking.runner import Runner, Sample, Workload, shapes_of
from zoo.config import flattened
from zoo.engine.step import build_model
from zoo.exporting.capture import capture
from zoo.exporting.loaded import fed_arrays, predictor
from zoo.exporting.manifest import Signature
from zoo.exporting.to_onnx import to_onnx
from zoo.graphs import Exported
from zoo.runs.storage import make_folder, to_json, write_atomically
from zoo.runtime.upload import to_tensor
from zoo.task import AnyTask
from zoo.version import __version__

_SIGNATURES = "graphs.json"  # written last, so it marks a whole export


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


def _export(task: AnyTask, folder: Path) -> dict[str, Signature]:
    """Unless it is in the folder already."""
    index = folder / _SIGNATURES
    if not index.is_file():
        make_folder(folder)
        model = build_model(task)
        model.eval()
        signatures = capture(task, model, folder, "onnx")
        del model
        converted = to_onnx(folder, signatures, task.architecture.graphs())
        write_atomically(index, to_json({name: one.model_dump(mode="json") for name, one in converted.items()}))
    return {name: Signature.model_validate(one) for name, one in json.loads(index.read_bytes()).items()}


def _run(session: Any, signature: Signature, inputs: Inputs) -> dict[str, np.ndarray]:
    arrays = fed_arrays(signature, inputs)
    fed = {
        port.name: np.ascontiguousarray(arrays[port.name], signature.inputs[port.name].dtype)
        for port in session.get_inputs()
    }
    return dict(zip(signature.outputs, session.run(None, fed), strict=True))


class OnnxInference(Runner):
    """A search is ours, over the exported graphs. Otherwise only the graph is timed."""

    def __init__(self, workload: Workload) -> None:
        import onnxruntime

        super().__init__(workload)
        self.task = workload.task.with_config(workload.config)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = workload.threads
        options.log_severity_level = 4  # errors are raised as well
        self._calls = {}
        with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as scratch:
            folder = Path(workload.case.onnx_cache or scratch).expanduser() / _folder_name(self.task)
            for name, signature in _export(self.task, folder).items():
                session = onnxruntime.InferenceSession(folder / signature.files[0], options, ["CPUExecutionProvider"])
                self._calls[name] = partial(_run, session, signature)
        self._is_one_graph = len(self._calls) == 1 and not self.task.searches
        if not self._is_one_graph:
            predictor(self.task, self._calls, print)
        batches = workload.batches()
        self._batches = itertools.cycle(batches)
        self.facts = {
            "threads": workload.threads,
            "batch_size": self.task.count(batches[0]),
            "shapes": shapes_of(batches[0]),
            "versions": {"onnxruntime": onnxruntime.__version__},
        }

    def step(self, sample: Sample) -> None:
        batch = next(self._batches)
        inputs = Inputs(batch, to_tensor)
        if self._is_one_graph:
            (call,) = self._calls.values()
            call(inputs)
        else:
            with paddle.no_grad():
                self.task.architecture.predict(Exported(), inputs)
        sample.count += self.task.count(batch)
