"""Checkpoint averaging: the mean of a run's newest weights, saved as a new checkpoint."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from zoo.errors import CheckpointError
from zoo.runs import checkpoint, weights
from zoo.runs.checkpoint import STATE, WEIGHTS, Checkpoint, Checkpoints
from zoo.runs.progress import RunProgress
from zoo.runs.storage import to_json, write_atomically, writing


def average(run: Path, last: int | None, out: Path | None, say: Callable[[str], None]) -> Path:
    """`out` may be new, empty, or an earlier average, which is replaced."""
    if not checkpoint.is_run(run):
        raise CheckpointError(f"{run} is not a run; give the folder that `train` printed.")
    out = out or Checkpoints(run).folder / "average"
    if out.exists() and not _is_replaceable(out):
        raise CheckpointError(f"{out} is neither empty nor an earlier average; choose another --out.")
    members = _newest(run, last)
    steps = sorted(member.manifest.progress.step for member in members)
    arrays = _mean(members)
    newest = members[0].manifest
    progress = RunProgress(step=newest.progress.step)  # the scores so far are those of other weights
    manifest = newest.model_copy(update={"weights_sha256": weights.sha256(arrays), "progress": progress})
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".average-", dir=out.parent) as scratch:
            Checkpoints(Path(scratch)).save(manifest, arrays, {})
            made = Checkpoints(Path(scratch)).path(progress.step)
            (made / STATE).unlink()
            write_atomically(made / checkpoint.AVERAGE, to_json({"steps": steps}))
            if out.exists():
                shutil.rmtree(out)
            made.rename(out)
    say(f"Averaged steps {', '.join(map(str, steps))} into {out}. Give this folder to `eval` or `predict`.")
    return out


def _is_replaceable(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    names, reports = ({entry.name for entry in folder.glob(pattern)} for pattern in ("*", "report*.html"))
    return not names or names - reports == {checkpoint.AVERAGE, WEIGHTS, checkpoint.MANIFEST}


def _newest(run: Path, last: int | None) -> list[Checkpoint]:
    """Newest first. The best checkpoint outlives its neighbours, so it counts only while it is among the newest."""
    checkpoints = Checkpoints(run)
    steps = checkpoints.steps()
    if steps:
        newest = Checkpoint.open(checkpoints.path(steps[0]), files=())
        steps = checkpoints.scheduled(newest.manifest.config["checkpoint"]["keep"])
    if last is not None and last < 2:
        raise CheckpointError(f"--last is {last}, but an average needs at least 2 checkpoints.")
    if len(steps) < (last or 2):
        noun = "checkpoint" if len(steps) == 1 else "checkpoints"
        raise CheckpointError(
            f"{run} has kept {len(steps)} recent {noun}, but the average needs {last or '2 or more'}; lower --last, or "
            "train with a higher checkpoint.keep and a lower checkpoint.every_steps."
        )
    return [Checkpoint.open(checkpoints.path(step)) for step in steps[:last]]


def _mean(members: list[Checkpoint]) -> dict[str, np.ndarray]:
    """One checkpoint is read at a time. Whole numbers, such as counters, are the newest one's."""
    result = members[0].arrays(WEIGHTS)
    totals = {name: array.astype(np.float64) for name, array in result.items() if array.dtype.kind == "f"}
    for member in members[1:]:
        arrays = member.arrays(WEIGHTS)
        if problem := weights.mismatches(result, arrays):
            raise CheckpointError(f"{member.folder} belongs to a different model ({problem}); move it out of the run.")
        for name, total in totals.items():
            total += arrays[name]
    for name, total in totals.items():
        result[name] = np.asarray(total / len(members), result[name].dtype)
    return result
