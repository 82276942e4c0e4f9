"""Between live training state and the run folder: checkpoints, their restoration, and summary.json.

Every part of the state is `Stateful`, and its arrays are stored as `<part>/<name>`.
"""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Data, Description
from readers.errors import some
from zoo.architecture import Stateful
from zoo.config import plain_yaml
from zoo.config.revisions import REVISION
from zoo.distributed import collectives
from zoo.distributed.group import Ranks
from zoo.engine.step import Step
from zoo.errors import CheckpointError, Diverged
from zoo.runs import weights
from zoo.runs.checkpoint import STATE, WEIGHTS, Checkpoint, Checkpoints, Manifest, is_run
from zoo.runs.progress import RunProgress
from zoo.runs.stages import assumed_stage
from zoo.runs.storage import make_folder, write_atomically
from zoo.runs.summary import Best, DataSummary, Status, Summary

Arrays = dict[str, np.ndarray]
# Format 1 keeps these few numbers in the manifest's progress, and all other state in its safetensors file.
_IN_MANIFEST = {
    "loss_scale/value": "loss_scale",
    "loss_scale/good_steps": "loss_scale_good_steps",
    "explosion_limit/first_steps": "first_steps",
}
_COMPRESSION = "compression"


def _state_of(parts: Mapping[str, Stateful]) -> Arrays:
    named = {f"{part}/{name}": value for part, stateful in parts.items() for name, value in stateful.state().items()}
    return weights.to_arrays(named)


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(f"{prefix}/"): array for key, array in arrays.items() if key.startswith(f"{prefix}/")}


def _with_own_compression(arrays: Iterable[tuple[str, np.ndarray]], ranks: Ranks) -> Arrays:
    """Divide the stored ranks' unsent gradients among the current ranks, so that none is lost or applied twice."""
    state: Arrays = {}
    for key, array in arrays:
        part, _, name = key.partition("/")
        kind, _, rank = part.partition(".")
        if kind != _COMPRESSION:
            state[key] = array
        elif int(rank) % ranks.size == ranks.rank:
            own = f"{_COMPRESSION}/{name}"
            state[own] = state[own] + array if own in state else array
    return state


class Snapshots:
    """Every rank has one. Only the first reads and writes the folder."""

    def __init__(
        self, folder: os.PathLike[str], step: Step, data: Data[Description], environment: dict[str, Any]
    ) -> None:
        self._folder = folder
        self._step = step
        self._data = data
        self._environment = environment
        self._saved: Manifest | None = None
        self._saved_at = time.monotonic()
        self.progress = RunProgress(recipe_revision=REVISION)  # what training starts from

    @property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(Path(self._folder))

    def restore(self, found: Checkpoint) -> None:
        """On the first rank."""
        tensors = weights.named_tensors(self._step.model)
        weights.assign(tensors, found.arrays(WEIGHTS), str(found.folder), "resume with the code that wrote it")
        progress = found.manifest.progress.model_copy(deep=True)
        if progress.step and not progress.stages:
            progress.stages.append(assumed_stage(found.manifest))
        self.progress = self._without_a_lost_best(progress)
        try:
            self._load_state(found.arrays(STATE).items())
        except CheckpointError as error:
            raise CheckpointError(f"{found.folder}: {error}") from error
        if found.folder.resolve() == self._checkpoints.path(progress.step).resolve():
            self._saved = found.manifest

    def broadcast(self, found: Checkpoint | None) -> None:
        """Give every rank the first one's weights, and the state that it restored from `found`."""
        ranks = self._step.ranks
        if ranks.size == 1:
            return
        self.progress = RunProgress.model_validate(ranks.broadcast(self.progress.model_dump()))
        tensors = weights.named_tensors(self._step.model)
        for path, array in collectives.broadcast(ranks, weights.to_arrays(self._step.saved_weights())):
            tensors[path].set_value(array)
        if ranks.broadcast(found is not None):
            self._load_state(collectives.broadcast(ranks, found.arrays(STATE) if found else {}))

    def _load_state(self, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
        stored = _with_own_compression(arrays, self._step.ranks)
        for name, compression in self._step.compressions.items():
            compression.load_state(_under(f"{_COMPRESSION}/{name}", stored))
        numbers = {key: getattr(self.progress, field) for key, field in _IN_MANIFEST.items()}
        state = stored | {key: np.array(value) for key, value in numbers.items() if value is not None}
        for name, part in self._step.shared_state().items():
            part.load_state(_under(name, state))
        # A rank that the stored run did not have starts as one that it had.
        rank = self._step.ranks.rank % int(state.get("rank/count", 1))
        for name, part in self._step.rank_state.items():
            part.load_state(_under(f"rank.{rank}/{name}", state))

    def _gather_state(self) -> Arrays:
        step = self._step
        state = _state_of(step.shared_state()) if step.ranks.is_first else {}
        if step.rank_state:
            state["rank/count"] = np.array(step.ranks.size)
            for rank, own in enumerate(collectives.all_gather_object(step.ranks, _state_of(step.rank_state))):
                state |= {f"rank.{rank}/{key}": np.array(array, order="C") for key, array in own.items()}
        for name, compression in step.compressions.items():
            for rank, key, array in collectives.gather(step.ranks, compression.state()):
                state[f"{_COMPRESSION}.{rank}/{name}/{key}"] = array
        return state

    def _without_a_lost_best(self, progress: RunProgress) -> RunProgress:
        """Forget the best checkpoint if it was deleted, or belongs to the run that this one branched from."""
        if progress.best_step in (progress.step, *self._checkpoints.steps()):
            return progress
        return progress.model_copy(update={"best_step": None, "best_score": None, "best_metrics": {}})

    @property
    def is_overdue(self) -> bool:
        minutes = self._step.task.config.checkpoint.every_minutes
        return minutes is not None and time.monotonic() - self._saved_at >= 60 * minutes

    def write_config(self) -> None:
        folder = Path(self._folder)
        make_folder(Checkpoints(folder).folder)
        write_atomically(
            folder / "config.yaml", plain_yaml.dump(self._step.task.config.model_dump(mode="json")).encode()
        )

    def save(self, progress: RunProgress, is_timed: bool = False) -> RunProgress:
        """Called by all ranks together, unless the step can save alone. Returns the progress as it is stored."""
        state = self._gather_state()
        if not self._step.ranks.is_first:
            return progress
        if not is_run(Path(self._folder)):  # it was deleted, or moved where it cannot be followed
            self._saved = None
            progress = self._without_a_lost_best(progress)
            self.write_config()
        numbers = {field: state.pop(key).tolist() for key, field in _IN_MANIFEST.items() if key in state}
        numbers["micro_batch_size"] = self._step.micro_batches.size
        progress = RunProgress.model_validate(progress.model_dump() | numbers)
        if self._saved is not None and self._saved.progress.step == progress.step:
            self._saved = self._manifest(progress, self._saved.weights_sha256, is_timed and self._saved.is_timed)
            self._checkpoints.amend(self._saved)
        else:
            arrays = weights.to_arrays(self._step.saved_weights())
            if bad := weights.non_finite(arrays | state):
                raise Diverged(
                    f"Diverged by step {progress.step}: {some(bad, 3)} are not finite, so no checkpoint was saved. "
                    "Lower optimizer.lr."
                )
            manifest = self._manifest(progress, weights.sha256(arrays), is_timed)
            self._checkpoints.save(manifest, arrays, state)
            self._saved = manifest
        self._checkpoints.prune(self._step.task.config.checkpoint.keep)
        self.summarise(progress, "interrupted")
        self._saved_at = time.monotonic()
        return progress

    def _manifest(self, progress: RunProgress, weights_sha256: str, is_timed: bool) -> Manifest:
        return Manifest(
            config=self._step.task.config.model_dump(mode="json"),
            description=self._data.description.model_dump(mode="json"),
            fingerprints={name: split.fingerprint for name, split in self._data.splits.items()},
            progress=progress,
            weights_sha256=weights_sha256,
            is_timed=is_timed,
        )

    def summarise(self, progress: RunProgress, status: Status, cause: str | None = None) -> None:
        step = self._step
        saved = self._saved
        if not step.ranks.is_first:
            return

        def relative(number: int) -> str:
            return Checkpoints(Path()).path(number).as_posix()

        best = None
        if progress.best_step is not None:
            score = {step.task.score_in_use.name: progress.best_score}
            best = Best(step=progress.best_step, checkpoint=relative(progress.best_step), **score)
        summary = Summary(
            status=status,
            cause=cause,
            steps=progress.step,
            evaluated_step=progress.evaluated_step,
            metrics=progress.metrics,
            evaluated_samples=progress.coverage,
            weights_sha256=saved.weights_sha256 if saved else None,
            checkpoint=relative(saved.progress.step) if saved else None,
            best=best,
            skipped_steps=progress.skipped_steps,
            last_bad_step=progress.last_bad_step,
            skipped_samples=progress.skipped_samples,
            ranks=step.ranks.size,
            micro_batch_size=step.micro_batches.size,
            precision=f"{step.precision.name} (emulated)" if step.precision.emulated else step.precision.name,
            loss_scale=step.loss_scale.value if step.loss_scale else None,
            training_seconds=progress.seconds,
            evaluation_seconds=progress.evaluation_seconds,
            stages=progress.stages,
            memory=progress.memory,
            parameters=weights.count_parameters(step.model),
            per_class=progress.per_class,
            data=DataSummary(**self._data.to_json()),
            **self._environment,
        )
        summary.write(Path(self._folder))
