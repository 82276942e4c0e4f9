"""What every forecaster shares: scaling, the squared error, and forecasts in the data's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, repeat_sample
from readers.series.clock import format_times
from readers.series.description import Series
from readers.series.inputs import ForecastInput
from readers.series.windows import Scaler
from zoo.architecture import Architecture, Inputs, LossSum, ModelT
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.graphs import Graph
from zoo.runtime.imports import construct, import_class
from zoo.series.config import SeriesExperiment

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

SeriesExperimentT = TypeVar("SeriesExperimentT", bound=SeriesExperiment)


@dataclass(frozen=True)
class Forecast:
    request: ForecastInput
    values: np.ndarray  # [series or windows, horizon, targets], in the data's units

    def times(self) -> list[Any] | None:
        """For each part, those of its forecast."""
        clock = self.request.clock
        times = [part.next_times for part in self.request.parts]
        if clock is None or times[0] is None:
            return None
        return [format_times(own, clock) for own in times if own is not None]

    def names(self) -> list[str] | None:
        return [part.name for part in self.request.parts if part.name] or None


class ForecastArchitecture(Architecture[SeriesExperimentT, Series, ModelT]):
    """A subclass writes `build_model`.

    Its network takes scaled windows, [rows, window, width], and gives each target's scaled change from the baseline,
    [rows, horizon, targets].
    """

    config_type: ClassVar[type[Experiment]] = SeriesExperiment

    @property
    def window(self) -> int:
        return self.description.window or self.config.data.window

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {"squared_error": batch["targets"].size}

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return {"squared_error": (self.infer(model, inputs)["change"] - inputs["targets"]).square().sum()}

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        if not self.inherits(ForecastArchitecture, "loss", "loss_weights", "updates", "predict"):
            return super().validation_loss(model, inputs, predictions)
        errors = np.stack([one["change"] for one in predictions]).astype(np.float64) - inputs.host["targets"]
        return {"squared_error": LossSum(float(np.square(errors).sum()), errors.size)}

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        import paddle

        change = model(inputs["inputs"])
        if paddle.in_dynamic_mode():  # a graph's sizes are unknown
            self._check_output(change, inputs["inputs"].shape[0])
        return {"change": change.astype("float32")}

    def _check_output(self, change: object, rows: int) -> None:
        expected = [rows, self.description.horizon, len(self.description.targets)]
        shape = getattr(change, "shape", None)
        if shape is None or list(shape) != expected:
            found = f"a {type(change).__name__}" if shape is None else f"the shape {list(shape)}"
            raise ConfigError(
                f"model.name: {self.config.model.name} returned {found}; it must return one tensor of [windows, "
                f"horizon, targets], here {expected}."
            )

    def predict(self, model: ModelT, inputs: Inputs) -> Sequence[Forecast] | Sequence[dict[str, np.ndarray]]:
        """A `Forecast` for each `request` of a user. In an evaluation, each window's `change`, as `infer` gives it."""
        if "request" not in inputs:
            return super().predict(model, inputs)
        return [self._forecast(model, request) for request in inputs.host["request"]]

    def _forecast(self, model: ModelT, request: ForecastInput) -> Forecast:
        """However many windows a request has, the model sees no more at a time than it did in training."""
        train = self.config.train
        size = train.batch_size if train.micro_batch_size == "auto" else train.micro_batch_size
        scaler = Scaler(self.description)
        windows = [part.rows[-self.window :] for part in request.parts]
        changes = []
        for start in range(0, len(windows), size):
            batch = {"inputs": np.stack([scaler.inputs(rows) for rows in windows[start : start + size]])}
            changes += [one["change"] for one in self.infer_arrays(model, batch)]
        baselines = np.stack([scaler.baseline(rows) for rows in windows])
        return Forecast(request, baselines[:, None] + np.stack(changes) * scaler.target_scale)

    def graphs(self) -> dict[str, Graph]:
        return {"infer": Graph(self.synthetic_batch(2, training=False), settings=("model", "data.window"))}

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        series = self.description
        rng = np.random.default_rng(0)
        sample = {
            "inputs": rng.standard_normal((self.window, series.width), np.float32),
            "targets": rng.standard_normal((series.horizon, len(series.targets)), np.float32),
        }
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        return dict.fromkeys(("inputs", "targets"), rng.standard_normal)

    def smaller_input(self) -> dict[str, Any]:
        window = self.config.data.window
        return {"data.window": window // 2} if window > 1 and self.description.window is None else {}


class ForecastNetworkArchitecture(ForecastArchitecture[SeriesExperiment, "Layer"]):
    """Runs a user's plain network."""

    def build_model(self) -> Layer:
        from paddle.nn import Layer

        series = self.description
        config = self.config.model
        given = {
            "window": self.window,
            "width": series.width,
            "horizon": series.horizon,
            "num_targets": len(series.targets),
        }
        return construct(import_class(config.name, Layer, "model.name"), config.name, given, config.args)
