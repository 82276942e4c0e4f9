"""Writes an export. The output folder ends up either complete and checked, or unchanged."""

import importlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import paddle

from readers.dataset import Dataset
from readers.errors import DataError
from readers.extras import ONNX
from readers.sizes import format_bytes
from zoo.data import example_data
from zoo.errors import ExportError, SetupError
from zoo.experiment import Experiment
from zoo.exporting.capture import capture
from zoo.exporting.check import Mismatch, check
from zoo.exporting.int8 import check_declared, int8_data, to_int8
from zoo.exporting.manifest import MANIFEST, REJECTED, Export, ExportManifest, Format
from zoo.exporting.runners import GraphFailure, cause_of
from zoo.exporting.to_onnx import INT8_TOOLS, ONNX_TOOLS, to_onnx
from zoo.inference import restored_model, stored_task, unusable
from zoo.runs.card import CARD, model_card
from zoo.runs.checkpoint import WEIGHTS, Checkpoint
from zoo.runs.storage import file_sha256, sync, write_atomically, writing
from zoo.runs.weights import count_parameters
from zoo.runtime import compat
from zoo.runtime.console import Console
from zoo.task import AnyTask, Task
from zoo.version import __version__

_PARTIAL = ".export-partial-"
_QUANTISER_COPIES = 2  # the simplified graph, and the quantised one
_NO_SAMPLE = "There is no sample to compare the export on; give some with --data or --inputs."
_PADDLE_REMEDY = "do not use randomness or inputs.host in the model, and start any inputs.carry from zeros"


def _check_free(out: Path) -> None:
    """Raises unless `out` is new or empty. The leftovers of a killed export are ignored."""
    if out.is_dir() and all(entry.name.startswith(_PARTIAL) for entry in out.iterdir()):
        return
    if out.exists() or out.is_symlink():
        found = "already holds an export" if (out / MANIFEST).is_file() else "exists, and is not an empty folder"
        raise ExportError(f"{out} {found}; choose a new or empty folder for --out.")


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A folder whose files move to `out` if all goes well, the manifest last. `out` may be a mount point."""
    new_folders = [folder for folder in (out, *out.parents) if not folder.exists()]
    staging = None
    try:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
            staging = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=out))
        yield staging
        _check_free(out)
        with writing(out):
            for file in sorted(staging.iterdir(), key=lambda file: file.name == MANIFEST):
                sync(file)
                file.rename(out / file.name)
            sync(out)
    finally:
        if staging is not None:
            shutil.rmtree(staging, ignore_errors=True)
        for folder in new_folders:
            with suppress(OSError):  # it is removed only if it is empty
                folder.rmdir()


@contextmanager
def _on_the_cpu() -> Iterator[None]:
    """A GPU may multiply in TF32, whose rounding errors are as large as the differences that the check looks for."""
    device = paddle.get_device()
    paddle.set_device("cpu")
    try:
        yield
    finally:
        paddle.set_device(device)


@contextmanager
def _samples(task: AnyTask, inputs: Sequence[Any] | None, console: Console) -> Iterator[Dataset]:
    path = task.config.data.path
    if inputs == []:
        raise DataError(_NO_SAMPLE)
    if inputs is not None:
        yield task.read_inputs(inputs)
    elif type(task).read_split is Task.read_split:
        raise DataError(
            f"task: {task.config.task} has no validation split, and an export is always compared with the trained "
            "model on real samples; use --inputs to give a few inputs, as for `predict`."
        )
    elif path is not None and not Path(path).exists():
        raise DataError(
            f"{path} does not exist, and an export is always compared with the trained model on real samples; "
            "give the data's new path with --data, or use --inputs to give a few inputs, as for `predict`."
        )
    else:
        with example_data(task, console) as dataset:
            yield dataset


def _check_onnx(task: AnyTask) -> None:
    for graph in task.architecture.graphs().values():
        if graph.onnx_obstacle:
            raise ExportError(
                f"This model cannot be exported to ONNX, since {graph.onnx_obstacle}; use --format paddle."
            )
    if compat.IS_PADDLE_2:
        raise SetupError("paddle2onnx needs Paddle 3; install Paddle 3 to export this run, or use --format paddle.")
    ONNX.require("Exporting to ONNX", *ONNX_TOOLS, error=SetupError)


def _check_space(folder: Path, needed_bytes: int) -> None:
    """Paddle does not report a full disk as such."""
    free = shutil.disk_usage(folder).free
    if free < needed_bytes:
        raise SetupError(
            f"Exporting to {folder.parent} needs up to {format_bytes(needed_bytes)}, but {format_bytes(free)} is free; "
            "make room, or choose another --out."
        )


def _write(found: Checkpoint, task: AnyTask, form: Format, folder: Path) -> None:
    needed_bytes = (found.folder / WEIGHTS).stat().st_size * len(task.architecture.graphs())
    if form == "onnx":
        needed_bytes *= 2  # Paddle's files stay until they are converted
    _check_space(folder, needed_bytes)
    model = restored_model(task, found)
    num_parameters = sum(map(count_parameters, task.architecture.exported_layers(model)))
    graphs = capture(task, model, folder, form)
    del model
    versions = {"paddle_zoo": __version__, "paddle": paddle.__version__}
    if form == "onnx":
        graphs = to_onnx(folder, graphs, task.architecture.graphs())
        versions |= {name: str(importlib.import_module(name).__version__) for name in ONNX_TOOLS[1:]}
    with writing(folder.parent):
        for name, content in task.architecture.export_files().items():
            with (folder / name).open("xb") as file:
                file.write(content)
    progress = found.manifest.progress
    is_own = task.may_be_network(task.config.architecture_name)
    manifest = ExportManifest(
        format=form,
        versions=versions,
        step=progress.step,
        weights_sha256=found.manifest.weights_sha256,
        metrics=progress.metrics if progress.evaluated_step == progress.step else {},
        graphs=graphs,
        files={file.name: file_sha256(file) for file in sorted(folder.iterdir())},
        config=task.config.model_dump(mode="json"),
        description=found.manifest.description,
        trained_on=found.manifest.config["data"],
        has_own_architecture=is_own and type(task.architecture) is not task.network_architecture,
        origin=found.manifest.origin,
    )
    if not (folder / CARD).exists():  # it has no checksum, since people add to it
        stored = found.manifest.model_copy(update={"config": manifest.config})
        card = model_card(stored, task.description.summary(), num_parameters, form)
        write_atomically(folder / CARD, card.encode("utf-8", "backslashreplace"))
    Export(folder, manifest).save()


def _checked(found: Checkpoint, task: AnyTask, folder: Path, dataset: Dataset, console: Console) -> Export:
    export = Export.open(folder)
    try:
        export.manifest.check = check(export, task, restored_model(task, found), dataset, console)
    except FloatingPointError as error:
        raise unusable(found.folder, error) from error
    except (Mismatch, GraphFailure) as error:
        remedy = "use --format paddle" if export.manifest.format == "onnx" else _PADDLE_REMEDY
        raise ExportError(f"{REJECTED}: {cause_of(error)}; {remedy}.") from error
    return export


def write_export(
    found: Checkpoint, config: Experiment, out: Path, form: Format, inputs: Sequence[Any] | None, console: Console
) -> Export:
    """Compared on `inputs`, or without any, on the validation split of the config's data."""
    _check_free(out)
    task = stored_task(config, found.manifest.description)
    if form == "onnx":
        _check_onnx(task)
    if inputs is None and config.data.path is None and found.manifest.origin is not None:
        inputs = task.example_inputs() or []
    with _on_the_cpu(), _samples(task, inputs, console) as dataset, _staged(out) as folder:
        if not len(dataset):
            raise DataError(_NO_SAMPLE)
        _write(found, task, form, folder)
        export = _checked(found, task, folder, dataset, console)
        export.save()
    return replace(export, folder=out)


def write_int8_export(found: Checkpoint, config: Experiment, out: Path, max_drop: float, console: Console) -> Export:
    """An ONNX export that is checked as any other, and then quantised and scored."""
    _check_free(out)
    task = stored_task(config, found.manifest.description)
    check_declared(task)
    _check_onnx(task)
    ONNX.require("--int8", *INT8_TOOLS, error=SetupError)
    with _on_the_cpu(), int8_data(task, found, console) as data, _staged(out) as folder:
        _write(found, task, "onnx", folder)
        export = _checked(found, task, folder, data.scored.splits[data.split].dataset, console)
        graph_bytes = sum((folder / name).stat().st_size for name in export.manifest.files)
        _check_space(folder, _QUANTISER_COPIES * graph_bytes)
        try:
            with writing(out):
                to_int8(export, task, data, max_drop, console)
        except (GraphFailure, FloatingPointError) as error:
            raise ExportError(f"{REJECTED}: {cause_of(error)}; leave out --int8.") from error
        export.save()
    return replace(export, folder=out)
