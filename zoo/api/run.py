"""A finished or stopped run, or its export, from Python."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args

from zoo.api.arguments import PathLike, expanded, output_folder
from zoo.api.extraction import as_names
from zoo.api.weights import model_folder
from zoo.config import Overrides, from_values, override, parse_overrides
from zoo.data import is_path, stored
from zoo.errors import ConfigError, ExportError
from zoo.experiment import Experiment
from zoo.exporting.manifest import MAX_DROP, Export, Format, export_folder
from zoo.runs.checkpoint import Checkpoint, find, is_checkpoint, locate
from zoo.runs.history import read_history
from zoo.runs.storage import make_folder
from zoo.runs.summary import stored_summary
from zoo.runtime import devices
from zoo.runtime.console import Console
from zoo.runtime.trust import trusting

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from paddle.nn import Layer

    from zoo.extracting.repeat import RunExtraction
    from zoo.inference import LoadedModel
    from zoo.task import AnyTask

_LOADING = threading.Lock()  # building and tracing a model use state that all of Paddle shares


class Run:
    """A trained model, as `zoo.train` and `zoo.load` return it. The weights are loaded on first use.

    Its attribute `path` is the run's folder. A `Run` can be passed wherever a path is expected.
    """

    def __init__(
        self,
        path: PathLike,
        overrides: Overrides | None = None,
        *,
        checkpoint: Literal["best", "latest"] | None = None,
        quiet: bool = False,
        trust: bool = False,
    ) -> None:
        """Prefer `zoo.load`, which takes the same `checkpoint` and `trust`, and also opens exports and Hub models."""
        self._trust = trust
        self._given = Path(path).expanduser().absolute()
        folder, _ = locate(self._given)
        self.path = folder.parent.parent if is_checkpoint(folder) and folder.parent.name == "checkpoints" else folder
        self._overrides = parse_overrides(overrides)
        self._which = checkpoint
        self._console = Console(quiet)
        self._loaded: LoadedModel | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`. For an export, what `export --json` printed."""
        return stored_summary(self.path)

    @property
    def metrics(self) -> dict[str, float]:
        """The scores of the last evaluation, by name."""
        return dict(self.summary["metrics"])

    @property
    def history(self) -> list[dict[str, Any]]:
        """The records of `metrics.jsonl`: one for each logged step and each evaluation."""
        return read_history(self.path)

    def plot(self, path: PathLike | None = None) -> Figure:
        """Returns a Matplotlib figure of the loss, the scores and the learning rate. `path` also saves it."""
        from zoo.reporting.curves import plot_history

        figure = plot_history(self.history)
        if path is not None:
            figure.savefig(Path(path).expanduser())
        return figure

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return find(self._given, self._which, self._console.say)

    @cached_property
    def config(self) -> Experiment:
        """The run's config, with any overrides. `device` is reset to `auto`, since this may be another machine."""
        found = self._checkpoint
        return self._stored_config(found.manifest.config, found.folder)

    def _stored_config(self, values: dict[str, Any], folder: Path) -> Experiment:
        with trusting(self._trust):
            return from_values(values, str(folder), {"device": "auto", **self._overrides})

    @property
    def _trained(self) -> LoadedModel:
        if self._loaded is None:
            with _LOADING, trusting(self._trust):
                self._loaded = self._loaded or self._load()
        return self._loaded

    def _load(self) -> LoadedModel:
        device = devices.start(self.config.device, self.config.cpu)
        from zoo.inference import Trained

        return Trained(self._checkpoint, self.config, device.is_gpu, self._console)

    @property
    def model(self) -> Layer:
        """The Paddle layer with its weights, in evaluation mode."""
        self._trained.predictor.keep_packed_weights(False)  # the caller may now change them
        return self._trained.model

    @property
    def task(self) -> AnyTask:
        """The `Task`. Its `description` has what the model knows about its data, such as the class names."""
        return self._trained.task

    def evaluate(self, data: Any = None, split: str = "val", out: PathLike | None = None) -> dict[str, Any]:
        """Scores the model on `split` of the run's own data, or of `data`. Returns what `eval --json` prints.

        That includes `metrics` and `per_class`. `out` is a folder for `scores.json` and the task's result files.
        """
        config = self._with_data(data)
        if config.data.path is None and self._origin is not None:
            raise ConfigError(f"The weights of {self._origin} came without data; give some with --data.")
        return self._trained.evaluate(config, split, expanded(out))

    @property
    def _origin(self) -> str | None:
        return self._checkpoint.manifest.origin

    def _with_data(self, data: Any) -> Experiment:
        if data is not None and not is_path(data):
            data = stored(self.config.task, data, self._console)
        return self.config if data is None else override(self.config, {"data.path": Path(data).expanduser().absolute()})

    def predict(
        self,
        *inputs: Any,
        out: PathLike | None = None,
        keep_going: bool = False,
        embeddings: bool = False,
        probabilities: bool = False,
        pictures: bool = True,
        frame_step: int = 1,
        extractor: PathLike | Sequence[PathLike] = (),
    ) -> list[dict[str, Any]]:
        """Returns a dict for each input, with the key `input` and the task's prediction. It is thread-safe.

        - `inputs`: files, folders, text, arrays or Pillow images, as the task accepts, or lists of them.
        - `out`: a folder for `predictions.json`, pictures and the task's result files.
        - `keep_going`: give an unreadable input an `error` key, instead of raising.
        - `embeddings`: add the input of a classifier's last layer.
        - `probabilities`: add a classifier's probability for every class.
        - `pictures`: False leaves the pictures out of `out`.
        - `frame_step`: an image model predicts every n-th frame of a video.
        - `extractor`: for a run on features from `extract`, the new path of the feature extractor if it has moved.
        """
        if type(frame_step) is not int or frame_step < 1:
            raise ConfigError(f"--frame-step is {frame_step!r}; expected a number of frames, 1 or more.")
        loaded = self._trained
        from zoo.inference import PredictOptions

        options = PredictOptions(embeddings, probabilities, pictures, frame_step)
        with self._as_features(_flat(inputs), as_names(extractor), frame_step, expanded(out)) as ready:
            return loaded.predict(ready, expanded(out), keep_going, options)

    @contextmanager
    def _as_features(
        self, inputs: list[Any], extractors: Sequence[str] = (), frame_step: int = 1, out: Path | None = None
    ) -> Iterator[list[Any]]:
        """Yields the inputs. If the task reads features, each video is replaced by its extracted features."""
        from readers.temporal import TemporalDataConfig

        if not (extractors or isinstance(self.config.data, TemporalDataConfig)):
            yield inputs
            return
        if out is not None:
            make_folder(out)  # an extraction may take hours, and is lost if this fails afterwards
        with trusting(self._trust), self._extraction.applied(inputs, extractors, frame_step) as ready:
            yield ready

    @cached_property
    def _extraction(self) -> RunExtraction:
        from zoo.extracting.models import ModelOpener
        from zoo.extracting.repeat import RunExtraction

        return RunExtraction(self.task, ModelOpener(model_folder, self._console), _LOADING)

    def export(
        self,
        out: PathLike,
        format: Format | None = None,
        *,
        data: Any = None,
        inputs: Any = None,
        int8: bool = False,
        max_drop: float | None = None,
    ) -> dict[str, Any]:
        """Exports the model, and checks the export against it. Returns what `export --json` prints.

        - `out`: a new or empty folder. `zoo.load` opens it.
        - `format`: "paddle" (the default) or "onnx".
        - `data`: check on the validation split of this data, instead of the run's own.
        - `inputs`: check on these unlabelled inputs instead, given as for `predict`.
        - `int8`: write a quantised ONNX graph, calibrated on the training split.
        - `max_drop`: the most that quantisation may lower the validation score, by default 0.01.
        """
        if format not in (None, *get_args(Format)):
            raise ConfigError(f"format is {format!r}; expected paddle or onnx.")
        _check_int8_options(int8, max_drop, format, inputs)
        if data is not None and inputs is not None:
            raise ConfigError("The export is checked on either data or inputs, but both are given; keep one.")
        folder = output_folder(out).absolute()
        config = self._with_data(data)
        devices.start(config.device, config.cpu)
        from zoo.exporting.write import write_export, write_int8_export

        given = nullcontext() if inputs is None else self._as_features(_flat([inputs]))
        with trusting(self._trust), given as samples:
            if int8:
                limit = MAX_DROP if max_drop is None else max_drop
                written = write_int8_export(self._checkpoint, config, folder, limit, self._console)
            else:
                written = write_export(self._checkpoint, config, folder, format or "paddle", samples, self._console)
        for line in written.lines():
            self._console.say(line)
        return written.to_json()


class ExportedRun(Run):
    """Predicts and evaluates like the run that it came from, without that run or the model's code."""

    @cached_property
    def _export(self) -> Export:
        if self._which is not None:
            self._lacks("other checkpoints")
        self.path = export_folder(self._given) or self._given
        return Export.open(self.path)

    @property
    def _origin(self) -> str | None:
        return self._export.manifest.origin

    @cached_property
    def config(self) -> Experiment:
        return self._stored_config(self._export.manifest.config, self.path)

    def _load(self) -> LoadedModel:
        devices.start(self.config.device, self.config.cpu)
        from zoo.exporting.loaded import load

        return load(self._export, self.config, self._console)

    @property
    def summary(self) -> dict[str, Any]:
        """What `export --json` printed."""
        return self._export.to_json()

    @property
    def history(self) -> NoReturn:
        self._lacks("history")

    @property
    def model(self) -> NoReturn:
        self._lacks("layers")

    def export(self, *arguments: Any, **keywords: Any) -> NoReturn:
        self._lacks("layers to export again")

    def _lacks(self, what: str) -> NoReturn:
        raise ExportError(f"{self._given} is an export, which holds no {what}; use the run that it came from.")


def _check_int8_options(int8: bool, max_drop: float | None, format: Format | None, inputs: Any) -> None:
    if max_drop is not None and not int8:
        raise ConfigError("--max-drop applies only to INT8 quantisation; add --int8, or leave it out.")
    if max_drop is not None and not (isinstance(max_drop, int | float) and 0 <= max_drop < math.inf):
        raise ConfigError(f"--max-drop is {max_drop!r}; expected 0 or more, such as 0.02 for two points of accuracy.")
    if int8 and format == "paddle":
        raise ConfigError("--int8 writes an ONNX graph; leave out --format paddle.")
    if int8 and inputs is not None:
        raise ConfigError("--int8 is scored on labelled data, and --inputs have no labels; give --data instead.")


def _flat(inputs: Sequence[Any]) -> list[Any]:
    items: list[Any] = []
    for given in inputs:
        if _is_list(given):
            items.extend(given)
        else:
            items.append(given)
    return items


def _is_list(value: Any) -> bool:
    return hasattr(value, "__next__") or (isinstance(value, Sequence) and not isinstance(value, str | bytes))
