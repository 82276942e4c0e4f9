"""Between live training state and the run folder: checkpoints, their restoration, and summary.json."""

import os
import time
from pathlib import Path
from typing import Any

import paddle

from readers.dataset import Data, Description
from readers.errors import some
from zoo.config import plain_yaml
from zoo.config.revisions import REVISION
from zoo.distributed import collectives
from zoo.engine.step import Step
from zoo.errors import Diverged
from zoo.runs import weights
from zoo.runs.checkpoint import STATE, WEIGHTS, Checkpoint, Checkpoints, Manifest, Progress, is_run
from zoo.runs.stages import assumed_stage
from zoo.runs.storage import make_folder, write_atomically
from zoo.runs.summary import Best, DataSummary, Status, Summary

_OPTIMIZER, _CARRY = "optimizer/", "carry/"


class Snapshots:
    def __init__(
        self, folder: os.PathLike[str], step: Step, data: Data[Description], environment: dict[str, Any]
    ) -> None:
        self._folder = folder
        self._step = step
        self._data = data
        self._environment = environment
        self._saved: Manifest | None = None
        self._saved_at = time.monotonic()
        self.progress = Progress(recipe_revision=REVISION)

    @property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(Path(self._folder))

    def restore(self, found: Checkpoint) -> None:
        step, source, remedy = self._step, str(found.folder), "resume with the code that wrote it"
        weights.assign(weights.named_tensors(step.model), found.arrays(WEIGHTS), source, remedy)
        state = found.arrays(STATE)
        slots = {key.removeprefix(_OPTIMIZER): array for key, array in state.items() if key.startswith(_OPTIMIZER)}
        weights.assign(step.optimizer.state(), slots, source, remedy)
        step.carry = {
            key.removeprefix(_CARRY): paddle.to_tensor(a) for key, a in state.items() if key.startswith(_CARRY)
        }
        self.progress = progress = found.manifest.progress.model_copy(deep=True)
        if step.loss_scale is not None and progress.loss_scale is not None:
            step.loss_scale.value, step.loss_scale.num_good_steps = (
                progress.loss_scale,
                progress.loss_scale_good_steps,
            )
        if found.folder.resolve() == self._checkpoints.path(progress.step).resolve():
            self._saved = found.manifest
        if progress.step and not progress.stages:
            progress.stages.append(assumed_stage(found.manifest))
        self._forget_a_lost_best()

    def _forget_a_lost_best(self) -> None:
        """It stayed behind in the run that this one branches from, or was deleted."""
        progress = self.progress
        if progress.best_step not in (progress.step, *self._checkpoints.steps()):
            progress.best_step = progress.best_score = None

    def spread(self) -> None:
        """Give every rank the first one's state. Only that one reads and writes the folder."""
        step, ranks = self._step, self._step.ranks
        if ranks.size == 1:
            return
        scale = step.loss_scale and [step.loss_scale.value, step.loss_scale.num_good_steps]
        progress, scale = ranks.from_first([self.progress.model_dump(), scale])
        self.progress = Progress.model_validate(progress)
        if step.loss_scale is not None:
            step.loss_scale.value, step.loss_scale.num_good_steps = scale
        slots = step.optimizer.state() if self.progress.step else {}
        collectives.copy_from_first(ranks, [*weights.named_tensors(step.model).values(), *slots.values()])
        carry = collectives.gather_objects(ranks, {name: state.numpy() for name, state in step.carry.items()})[0]
        step.carry = {name: paddle.to_tensor(state) for name, state in carry.items()}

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

    def save(self, is_timed: bool = False) -> None:
        step, progress = self._step, self.progress
        if not step.ranks.is_first:
            return
        if not is_run(Path(self._folder)):  # it was deleted, or moved where it cannot be followed
            self._saved = None
            self._forget_a_lost_best()
            self.write_config()
        progress.micro_batch_size = step.micro_batches.size
        if step.loss_scale is not None:
            progress.loss_scale, progress.loss_scale_good_steps = (
                step.loss_scale.value,
                step.loss_scale.num_good_steps,
            )
        if self._saved is not None and self._saved.progress.step == progress.step:
            self._saved = self._manifest(self._saved.weights_sha256, is_timed and self._saved.is_timed)
            self._checkpoints.amend(self._saved)
        else:
            arrays = weights.to_arrays(weights.named_tensors(step.model))
            live = {_OPTIMIZER + key: tensor for key, tensor in step.optimizer.state().items()}
            state = weights.to_arrays(live | {_CARRY + key: tensor for key, tensor in step.carry.items()})
            if bad := weights.non_finite(arrays | state):
                raise Diverged(
                    f"Diverged by step {progress.step}: {some(bad, 3)} are not finite, and were not saved. "
                    "Lower optimizer.lr."
                )
            manifest = self._manifest(weights.sha256(arrays), is_timed)
            self._checkpoints.save(manifest, arrays, state)
            self._saved = manifest
        self._checkpoints.prune(step.task.config.checkpoint.keep)
        self.summarise("interrupted")
        self._saved_at = time.monotonic()

    def _manifest(self, weights_sha256: str, is_timed: bool) -> Manifest:
        return Manifest(
            config=self._step.task.config.model_dump(mode="json"),
            description=self._data.description.model_dump(mode="json"),
            fingerprints={name: split.fingerprint for name, split in self._data.splits.items()},
            progress=self.progress.model_copy(deep=True),
            weights_sha256=weights_sha256,
            is_timed=is_timed,
        )

    def summarise(self, status: Status, cause: str | None = None) -> None:
        step = self._step
        progress = self.progress
        saved = self._saved
        if not step.ranks.is_first:
            return

        def relative(number: int) -> str:
            return Checkpoints(Path()).path(number).as_posix()

        best = None
        if progress.best_step is not None:
            score = {step.task.score: progress.best_score}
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
            stages=progress.stages,
            memory=progress.memory,
            parameters=weights.count_parameters(step.model),
            per_class=progress.per_class,
            data=DataSummary(**self._data.to_json()),
            **self._environment,
        )
        summary.write(Path(self._folder))
