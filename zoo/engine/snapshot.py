"""Between live training state and the run folder: checkpoints, their restoration, and summary.json."""

from pathlib import Path
from typing import Any, Literal

import paddle

from readers.dataset import Data
from readers.errors import some
from zoo.engine import weights
from zoo.engine.checkpoint import FORMAT_VERSION, STATE, WEIGHTS, Checkpoint, Checkpoints, Manifest, Progress
from zoo.engine.ranks import collectives
from zoo.engine.step import Step
from zoo.engine.storage import to_json, write_atomically
from zoo.errors import Diverged

_OPTIMIZER, _CARRY = "optimizer/", "carry/"


class Snapshots:
    def __init__(self, folder: Path, step: Step, data: Data[Any], environment: dict[str, Any]) -> None:
        self._folder = folder
        self._step = step
        self._data = data
        self._environment = environment
        self._checkpoints = Checkpoints(folder)
        self._saved: Manifest | None = None
        self.progress = Progress()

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
        if progress.best_step not in (progress.step, *self._checkpoints.steps()):
            progress.best_step = progress.best_score = None  # it stayed behind in the run that this one branches from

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

    def save(self) -> None:
        step, progress = self._step, self.progress
        if not step.ranks.is_first:
            return
        progress.micro_batch_size = step.micro_batches.size
        if step.loss_scale is not None:
            progress.loss_scale, progress.loss_scale_good_steps = (
                step.loss_scale.value,
                step.loss_scale.num_good_steps,
            )
        if self._saved is not None and self._saved.progress.step == progress.step:
            self._saved = self._manifest(self._saved.weights_sha256)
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
            manifest = self._manifest(weights.sha256(arrays))
            self._checkpoints.save(manifest, arrays, state)
            self._saved = manifest
        self._checkpoints.prune(step.task.config.checkpoint.keep)
        self.summarise("interrupted")

    def _manifest(self, weights_sha256: str) -> Manifest:
        return Manifest(
            config=self._step.task.config.model_dump(mode="json"),
            description=self._data.description.model_dump(mode="json"),
            fingerprints={name: split.fingerprint for name, split in self._data.splits.items()},
            progress=self.progress.model_copy(deep=True),
            weights_sha256=weights_sha256,
        )

    def summarise(self, status: Literal["finished", "interrupted", "diverged"], cause: str | None = None) -> None:
        progress, saved = self.progress, self._saved
        if not self._step.ranks.is_first:
            return

        def relative(step: int) -> str:
            return self._checkpoints.path(step).relative_to(self._folder).as_posix()

        best = None
        if progress.best_step is not None:
            score = {self._step.task.score: progress.best_score}
            best = {"step": progress.best_step, **score, "checkpoint": relative(progress.best_step)}
        summary = {
            "format_version": FORMAT_VERSION,
            "status": status,
            "cause": cause,
            "steps": progress.step,
            "evaluated_step": progress.evaluated_step,
            "metrics": progress.metrics,
            "weights_sha256": saved and saved.weights_sha256,
            "checkpoint": saved and relative(saved.progress.step),
            "best": best,
            "skipped_steps": progress.skipped_steps,
            "last_bad_step": progress.last_bad_step and progress.last_bad_step.model_dump(),
            "skipped_samples": progress.skipped_samples,
            "ranks": self._step.ranks.size,
            "micro_batch_size": self._step.micro_batches.size,
            "precision": self._step.precision.name + " (emulated)" * self._step.precision.emulated,
            "loss_scale": self._step.loss_scale and self._step.loss_scale.value,
            "training_seconds": progress.seconds,
            "memory": progress.memory,
            "parameters": weights.count_parameters(self._step.model),
            **self._environment,
            "per_class": progress.per_class,
            "data": self._data.to_json(),
        }
        write_atomically(self._folder / "summary.json", to_json(summary))
