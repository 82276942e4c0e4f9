"""What `export --int8` adds to an ONNX export: calibration, and size, latency and score beside float32."""

import math
import shutil
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from readers.dataset import Batch, Data, Dataset, Description
from readers.errors import DataError
from readers.order import Stream, generator
from zoo.data import checked_against_training, evaluation_data, example_split
from zoo.errors import ExportError
from zoo.exporting.loaded import fed_arrays, predictor, run_graph
from zoo.exporting.manifest import REJECTED, Export, Int8Report, Measured
from zoo.exporting.runners import GraphRunner
from zoo.graphs import Arrays
from zoo.inference import LoadedModel
from zoo.runs.card import CARD
from zoo.runs.checkpoint import Checkpoint
from zoo.runs.storage import file_sha256
from zoo.runtime import cpu
from zoo.runtime.console import Console
from zoo.task import AnyTask, Inputs, Score

_CALIBRATION_SAMPLES = 128
_TIMED_CALLS = 15
Calls = Mapping[str, Sequence[Arrays]]  # by graph, the inputs of each call
Runners = Mapping[str, GraphRunner]


@dataclass(frozen=True)
class Int8Data:
    calibration: Dataset  # the training split, without augmentation
    scored: Data[Description]
    split: str  # of `scored`


def check_declared(task: AnyTask) -> None:
    if not any(graph.int8 for graph in task.architecture.graphs().values()):
        raise ExportError(
            f"--int8 supports only image and text classifiers, and not this model of task {task.config.task}; "
            "leave out --int8."
        )


@contextmanager
def int8_data(task: AnyTask, found: Checkpoint, console: Console) -> Iterator[Int8Data]:
    """The splits are those that `eval` would read, with its warnings."""
    origin = found.manifest.origin
    path = task.config.data.path
    need = "--int8 calibrates on a training split and is scored on a validation split"
    if path is None and origin is not None:
        raise DataError(f"The weights of {origin} came without data, and {need}; give labelled data with --data.")
    if path is not None and not Path(path).exists():
        raise DataError(f"{path} does not exist, and {need}; give the data's new path with --data.")
    split = example_split(task.config)
    with ExitStack() as stack:
        try:
            data = {
                name: stack.enter_context(evaluation_data(task, name, console, found))
                for name in dict.fromkeys(("train", split))
            }
        except DataError as error:
            raise DataError(f"{need}. {error}") from error
        run = found.run_folder
        trained_on = found.manifest.config["data"]
        scored = checked_against_training(data[split], split, task.config, trained_on, run, console)
        for line in scored.lines():
            console.say(line)
        yield Int8Data(data["train"].splits["train"].dataset, scored, split)


def recorded_calls(task: AnyTask, runners: Runners, batches: Iterable[Batch], say: Callable[[str], None]) -> Calls:
    """What the graphs are given while these batches are predicted."""
    seen: dict[str, list[Arrays]] = {name: [] for name in runners}

    def record(name: str, inputs: Inputs) -> dict[str, np.ndarray]:
        runner = runners[name]
        seen[name].append(runner.typed(fed_arrays(runner.signature, inputs)))
        return runner(seen[name][-1])

    calls = {name: partial(record, name) for name in runners}
    deque(predictor(task.with_config(), calls, say).run(batches), maxlen=0)
    return seen


def _calibration_batches(dataset: Dataset, seed: int, console: Console) -> Iterator[Batch]:
    """Each batch is one random sample, so that padding cannot widen an activation's range."""
    indices = generator(Stream.ORDER, seed).permutation(len(dataset))[:_CALIBRATION_SAMPLES].tolist()
    with console.bar("Calibrating") as bar:
        for done, index in enumerate(indices, 1):
            yield dataset.collate([dataset.load(index, generator(Stream.SAMPLE, seed, 0, index))])
            bar(done, len(indices))


def quantise_graphs(export: Export, folder: Path, task: AnyTask, calls: Calls) -> None:
    """Writes the export's graphs into `folder`: in INT8 those that say how, and the others as they are."""
    from zoo.exporting.quantise import quantise

    for name, graph in task.architecture.graphs().items():
        (file,) = export.manifest.graphs[name].files
        if graph.int8 is None:
            shutil.copyfile(export.folder / file, folder / file)
        elif not quantise(export.folder / file, folder / file, graph.int8, calls[name]):
            raise ExportError(f"`{name}` has no convolution or Linear layer to quantise; leave out --int8.")


def _latencies(forms: Sequence[Runners], calls: Calls) -> list[float]:
    """For float32 and INT8, the sum of the graphs' median latencies. They alternate, so that drift affects both."""
    totals = [0.0] * len(forms)
    for name, seen in calls.items():
        seconds: list[list[float]] = [[] for _ in forms]
        for number in range(_TIMED_CALLS):
            for runners, own in zip(forms, seconds, strict=True):
                arrays = seen[number % len(seen)]
                runners[name](arrays)  # not timed: the other form's threads spin for a while, and it held the cache
                started = time.perf_counter()
                runners[name](arrays)
                own.append(time.perf_counter() - started)
        totals = [total + statistics.median(own) for total, own in zip(totals, seconds, strict=True)]
    return totals


def _measured(
    export: Export, task: AnyTask, runners: Runners, latency_s: float, data: Int8Data, console: Console
) -> Measured:
    calls = {name: partial(run_graph, runner) for name, runner in runners.items()}
    model = LoadedModel(predictor(task.with_config(), calls, console.say), export.folder, export.manifest.step, console)
    metric, _ = model.score(data.scored, data.split, task.config)
    size = sum((export.folder / graph.files[0]).stat().st_size for graph in export.manifest.graphs.values())
    return Measured(metrics=metric.scores(), size_bytes=size, latency_s=latency_s)


def score_drop(score: Score, before: float, after: float) -> float:
    """An error has the target's unit, so its rise is relative. The drop is rounded, so that 5 in 500 is 0.01."""
    if score.higher_is_better:
        return round(before - after, 12)
    if before == 0:
        return math.inf if after > 0 else 0.0
    return round((after - before) / abs(before), 12)


def _report(forms: Sequence[Measured], task: AnyTask, data: Int8Data, max_drop: float) -> Int8Report:
    before, after = forms
    score = task.score_in_use
    if score.name not in before.metrics:  # an export has no validation loss
        score = Score(task.score, task.higher_is_better)
    return Int8Report(
        float32=before,
        int8=after,
        score=score.name,
        drop=score_drop(score, before.metrics[score.name], after.metrics[score.name]),
        max_drop=max_drop,
        split=data.split,
        scored_samples=len(data.scored.splits[data.split].dataset),
        calibration_samples=min(len(data.calibration), _CALIBRATION_SAMPLES),
        threads=cpu.num_threads(task.config.cpu),
    )


def _check_drop(report: Int8Report) -> None:
    if report.drop <= report.max_drop:
        return
    remedy = "leave out --int8"
    if math.isfinite(report.drop):
        remedy += f", or accept that with --max-drop {math.ceil(round(report.drop * 1e4, 6)) / 1e4:g}"
    raise ExportError(
        f"{REJECTED}: INT8 changes {report.score} on {report.scored_samples:,} "
        f"samples from {report.float32.metrics[report.score]:.4f} to {report.int8.metrics[report.score]:.4f}, "
        f"a drop of more than {report.max_drop:g}; {remedy}."
    )


def to_int8(export: Export, task: AnyTask, data: Int8Data, max_drop: float, console: Console) -> None:
    """Replaces the graphs of a float32 ONNX export, and notes that in its model card and its unsaved manifest."""
    threads = cpu.num_threads(task.config.cpu)
    manifest = export.manifest
    quantised = Export(export.folder / "int8", manifest)
    quantised.folder.mkdir()
    floats = {name: GraphRunner(export, name, threads) for name in manifest.graphs}
    batches = _calibration_batches(data.calibration, task.config.seed, console)
    calls = recorded_calls(task, floats, batches, console.say)
    quantise_graphs(export, quantised.folder, task, calls)
    integers = {name: GraphRunner(quantised, name, threads) for name in manifest.graphs}
    float_s, int8_s = _latencies([floats, integers], calls)
    before = _measured(export, task, floats, float_s, data, console)
    after = _measured(quantised, task, integers, int8_s, data, console)
    manifest.int8 = _report([before, after], task, data, max_drop)
    _check_drop(manifest.int8)
    for file in list(quantised.folder.iterdir()):
        manifest.files[file.name] = file_sha256(file.replace(export.folder / file.name))
    quantised.folder.rmdir()
    if CARD not in manifest.files:  # else it is the architecture's own
        with (export.folder / CARD).open("a", encoding="utf-8") as card:
            card.write("\n".join(["", "## INT8", "", "```text", *manifest.int8.lines(), "```", ""]))
