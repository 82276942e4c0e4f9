"""A model loaded from a checkpoint or an export, for `eval` and `predict`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from paddle import nn

from readers.dataset import Batch, Data, Dataset, Description, Sample
from readers.errors import DataError
from readers.images.inputs import ImageInputs
from readers.images.video import Video, is_video
from readers.loader import Loader
from readers.order import Stream, generator
from zoo.architecture import Architecture, widened
from zoo.data import checked_against_training, evaluation_data
from zoo.engine.evaluate import Predictor, Watcher
from zoo.engine.microbatch import MicroBatches
from zoo.engine.precision import Precision
from zoo.errors import CheckpointError, ConfigError
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.memory.plan import Planner
from zoo.prediction_files import PredictionFiles
from zoo.runs import weights
from zoo.runs.checkpoint import WEIGHTS, Checkpoint
from zoo.runs.progress import Coverage
from zoo.runs.skips import SkipPolicy
from zoo.runs.storage import make_folder, to_json, write_atomically, writing
from zoo.runtime.console import Console
from zoo.runtime.patching import InputRecorder
from zoo.runtime.sync_batch_norm import replace_sync_batch_norm
from zoo.task import AnyTask, Metric


def stored_task(config: Experiment, description: Mapping[str, Any]) -> AnyTask:
    kind = task_type(config.task)
    return kind(config, kind.description_type.model_validate(description))


def restored_model(task: AnyTask, found: Checkpoint) -> nn.Layer:
    model = replace_sync_batch_norm(task.architecture.build_model())
    model.eval()
    tensors = weights.named_tensors(model)
    weights.assign(tensors, found.arrays(WEIGHTS), str(found.folder), "leave the run's model settings as they are")
    return model


def unusable(folder: Path, error: FloatingPointError) -> CheckpointError:
    return CheckpointError(f"With {folder}, {error}; use an earlier checkpoint, or check the inputs.")


@dataclass(frozen=True)
class PredictOptions:
    embeddings: bool = False
    probabilities: bool = False
    pictures: bool = True
    frame_step: int = 1

    def sampled(self, given: Any) -> Any:
        return Video(given, self.frame_step) if self.frame_step > 1 and is_video(given) else given


def _origin(dataset: Dataset, index: int) -> dict[str, Any]:
    return dataset.origin(index) if isinstance(dataset, ImageInputs) else {"input": dataset.name(index)}


class LoadedModel:
    """`trained_on` is the `data` section of the run's config. Evaluated splits are checked for overlap with it."""

    def __init__(
        self,
        predictor: Predictor,
        folder: Path,
        step: int,
        console: Console,
        found: Checkpoint | None = None,
        trained_on: Mapping[str, Any] | None = None,
    ) -> None:
        self._trained_on = trained_on
        self._found = found
        self.task = predictor.task
        self.model = predictor.model
        self.predictor = predictor
        self._folder = folder
        self._step = step
        self._console = console

    @contextmanager
    def split(self, config: Experiment, name: str) -> Iterator[Data[Description]]:
        """`config` says where the data is."""
        with evaluation_data(self.task.with_config(config), name, self._console, self._found) as data:
            if self._trained_on is not None:
                run = self._found.run_folder if self._found else None
                data = checked_against_training(data, name, config, self._trained_on, run, self._console)
            yield data

    def score(
        self, data: Data[Description], name: str, config: Experiment, watch: Watcher = lambda *seen: None
    ) -> tuple[Metric, Coverage]:
        part = data.splits[name]
        policy = SkipPolicy(data, config.data, {}, self._console.say, is_run=False)
        with Loader({name: part.dataset}, config.data, config.seed) as loader:
            try:
                scored = self.predictor.score(loader, name, part, self._console, policy.admit, watch=watch)
            except FloatingPointError as error:
                raise unusable(self._folder, error) from error
        assert scored is not None
        return scored

    def evaluate(self, config: Experiment, split: str, out: Path | None = None) -> dict[str, Any]:
        if out is not None:
            make_folder(out)
        with self.split(config, split) as data:
            for line in data.lines():
                self._console.say(line)
            metric, coverage = self.score(data, split, config)
        written = {}
        if out is not None:
            with writing(out):
                written["files"] = [str(path) for path in metric.write(out)]
        report = {
            "metrics": metric.scores(),
            "per_class": metric.per_class(),
            "evaluated_samples": coverage.model_dump(),
            "split": split,
            "checkpoint": str(self._folder),
            "step": self._step,
            **data.splits[split].to_json(),
            **written,
        }
        if out is not None:
            write_atomically(out / "scores.json", to_json(report))
        return report

    def predict(
        self, inputs: Sequence[Any], out: Path | None, keep_going: bool, options: PredictOptions | None = None
    ) -> list[dict[str, Any]]:
        """A report for each input. With `keep_going`, an unreadable input gets an `error` instead of raising."""
        options = options or PredictOptions()
        dataset = self.task.read_inputs([options.sampled(given) for given in inputs])
        files = None if out is None else PredictionFiles(out, self.task.presenter, dataset, options.pictures)
        reports = [_origin(dataset, index) for index in range(len(dataset))]
        num_done = 0
        with self._console.bar("Predicting") as bar:
            for samples in self._readable(dataset, reports, keep_going):
                predictions, embeddings = self.run(dataset.collate(list(samples.values())), options)
                for row, (index, prediction) in enumerate(zip(samples, predictions, strict=True)):
                    reports[index].update(self.task.presenter.report(prediction))
                    if options.probabilities:
                        reports[index]["probabilities"] = self._probabilities(prediction)
                    if embeddings is not None:
                        reports[index]["embedding"] = embeddings[row].tolist()
                    if files is not None:
                        reports[index].update(files.add(index, prediction))
                num_done += len(samples)
                bar(num_done, len(dataset))
        if files is not None:
            files.finish(reports)
        return reports

    def run(self, batch: Batch, options: PredictOptions) -> tuple[Sequence[Any], np.ndarray | None]:
        """The predictions, and if requested the embeddings: the input of the architecture's `embedding_layer`."""
        with ExitStack() as stack:
            seen = stack.enter_context(self._recorder.recording()) if options.embeddings else []
            try:
                ((_, predictions),) = self.predictor.run([batch])
            except FloatingPointError as error:
                raise unusable(self._folder, error) from error
        if not options.embeddings:
            return predictions, None
        if sum(map(len, seen)) < len(predictions):
            raise ConfigError("--embeddings: the model does not run its last layer on each input; leave the flag out.")
        rows = np.concatenate([widened(x).flatten(1).numpy() for x in seen])
        return predictions, rows[-len(predictions) :]  # a pass that ran out of memory was redone

    @cached_property
    def _recorder(self) -> InputRecorder:
        if self._found is None:
            raise ConfigError("--embeddings: an export cannot return embeddings; use the run that it came from.")
        if (layer := self.task.architecture.embedding_layer(self.model)) is None:
            raise ConfigError(f"--embeddings: task {self.task.config.task} has none; remove it, or use a classifier.")
        return InputRecorder(layer)

    def _probabilities(self, prediction: Any) -> dict[str, float]:
        values = np.asarray(prediction.get("probabilities") if isinstance(prediction, Mapping) else None)
        classes = getattr(self.task.description, "classes", ())
        if values.shape != (len(classes),):
            raise ConfigError(
                f"--probabilities: task {self.task.config.task} gives no class for a whole input; remove the flag."
            )
        return dict(zip(classes, values.tolist(), strict=True))

    def _readable(
        self, dataset: Dataset, reports: list[dict[str, Any]], keep_going: bool
    ) -> Iterator[dict[int, Sample]]:
        order = self.task.order(dataset, training=False)
        for step in range(len(order)):
            samples = {}
            for index in order.indices(0, step).tolist():
                try:
                    samples[index] = dataset.load(index, generator(Stream.SAMPLE, self.task.config.seed, 0, index))
                except DataError as error:
                    if not keep_going:
                        raise
                    reports[index]["error"] = str(error)
            if samples:
                yield samples


def _has_infer(task: AnyTask) -> bool:
    return getattr(task.architecture.infer, "__func__", None) is not Architecture.infer


class Trained(LoadedModel):
    def __init__(self, found: Checkpoint, config: Experiment, on_gpu: bool, console: Console) -> None:
        task = stored_task(config, found.manifest.description)
        if _has_infer(task):
            size = Planner(task, on_gpu, Precision(), console.say).evaluation()
        else:  # memory cannot be planned without `infer`, but the model must still load
            size = config.eval.batch_size or config.train.batch_size
        predictor = Predictor(task, restored_model(task, found), MicroBatches(task, size, console.say))
        predictor.keep_packed_weights(True)
        if predictor.precision.note:
            console.say(predictor.precision.note)
        manifest = found.manifest
        super().__init__(predictor, found.folder, manifest.progress.step, console, found, manifest.config["data"])
