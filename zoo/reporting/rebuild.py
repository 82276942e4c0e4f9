"""`zoo report`: a report from what is stored, or from a new evaluation."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from readers.errors import DataError, InputError
from zoo.config import from_values
from zoo.reporting.evaluation import Evaluation
from zoo.reporting.gallery import Gallery
from zoo.reporting.markup import check_page_name
from zoo.reporting.page import write_page
from zoo.reporting.subject import Subject, read_run, stored_values
from zoo.runs import checkpoint
from zoo.runs.checkpoint import Checkpoint
from zoo.runtime import devices
from zoo.runtime.console import Console


def of_checkpoint(found: Checkpoint, run: Path | None) -> Subject:
    """With the curves and the data of its run, but none of the run's scores."""
    folder = found.folder.resolve()
    if run is None:
        return Subject(folder, from_values(found.manifest.config, str(folder)))
    return replace(read_run(run, evaluation=Evaluation(step=0)), folder=folder, evaluation=None)


def rebuild(
    path: Path, evaluate: bool, split: str, overrides: dict[str, Any], out: Path | None, console: Console
) -> Path:
    """A checkpoint, another split and other settings have no stored evaluation, so they get a new one."""
    check_page_name(out)
    is_run = checkpoint.is_run(path)
    is_own = split == "val" and not overrides
    if is_run and is_own and not evaluate:
        with stored_values(path):
            return write_page(read_run(path), out)
    found = checkpoint.find(path, "latest" if is_run else None, console.say)
    home = found.folder.resolve().parent.parent
    has_run = checkpoint.is_run(home) and found.folder.resolve().parent.name == "checkpoints"
    evaluation = _evaluate(found, split, overrides, console)
    if is_run and is_own:
        evaluation.save(path)
    with stored_values(home):
        subject = read_run(path, evaluation=evaluation) if is_run else of_checkpoint(found, home if has_run else None)
        if out is None and not is_own:
            out = subject.folder / "report-{}.html".format(re.sub(r"[^\w-]+", "_", split)[:60])
        return write_page(replace(subject, evaluation=evaluation, overrides=overrides), out)


def after_averaging(run: Path, average: Path, say: Callable[[str], None]) -> None:
    """The average gets a page, and its run's page points to it."""
    try:
        with stored_values(run):
            write_page(of_checkpoint(Checkpoint.open(average, files=()), run))
            write_page(read_run(run))
    except InputError as error:
        say(f"The average was saved, but its report failed: {error}")


def _fail(error: Exception) -> NoReturn:
    raise DataError(f"The task could not show its predictions ({error!r}); add --debug to see where.") from error


def _evaluate(found: Checkpoint, split: str, overrides: dict[str, Any], console: Console) -> Evaluation:
    config = from_values(found.manifest.config, str(found.folder), {"device": "auto", **overrides})
    device = devices.start(config.device, config.cpu)
    from zoo.inference import Trained

    trained = Trained(found, config, device.is_gpu, console)
    with trained.split(config, split) as data:
        gallery = Gallery(trained.task, data.splits[split].dataset, _fail)
        metric, coverage = trained.score(data, split, config, gallery.watch)
        shown = gallery.evaluation(found.manifest.progress.step, split, metric, trained.model, [gallery.picks()])
    return shown.scored(trained.task, metric.scores(), metric.per_class(), coverage)
