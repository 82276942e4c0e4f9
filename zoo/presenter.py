"""The `Presenter` contract: a prediction as JSON, as a line of text, as a picture, and in a run's report.

The docstrings here are also the text of docs/reference/contracts.md.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic

from readers.dataset import Batch, Dataset, DescriptionT, Sample
from zoo.errors import ConfigError
from zoo.exhibits import Case, Exhibit, exhibit_values
from zoo.experiment import ExperimentT

_MAX_NOTE = 1000


class Presenter(Generic[ExperimentT, DescriptionT]):
    """Shows a task's predictions. It has `self.config` and `self.description`, but never sees the model."""

    pictures_every_evaluation: ClassVar[bool] = False
    """Set it to log pictures to VisualDL at every evaluation. Default: each time the step number has doubled."""

    def __init__(self, config: ExperimentT, description: DescriptionT) -> None:
        self.config = config
        self.description = description

    def report(self, prediction: Any) -> dict[str, Any]:
        """Required for `predict` and the report. Returns a prediction as JSON values, in the user's names and units."""
        raise ConfigError(f"task: {self.config.task} cannot show a prediction; define `report` in its presenter.")

    def headline(self, report: Mapping[str, Any]) -> str:
        """Returns the line that `predict` prints for a result of `report`. Default: its keys and values."""
        return ", ".join(f"{key}: {value}" for key, value in report.items() if key != "input")

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        """For `predict --out`. Writes pictures of the prediction for sample `index`, and returns their paths.

        Each path must start with `stem`.
        """
        return []

    def write_prediction(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        """For `predict --out`. Writes the result files of one prediction, such as a mask, and returns their paths.

        `stem` ends with the input's own name. Unlike `draw`, it is also called with `--no-pictures`.
        """
        return []

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> Iterable[float]:
        """Returns how wrong each prediction of an evaluation batch is, 0 if it is right. The report shows the worst."""
        return ()

    def num_alike(self) -> int:
        """Returns how many consecutive samples are so similar that the report should show only the worst of them."""
        return 1

    def exhibit(self, case: Case) -> Exhibit:
        """Returns one evaluated sample for the report and VisualDL. Default: the line from `headline`."""
        report = {"input": case.dataset.name(case.index), **self.report(case.prediction)}
        return Exhibit(notes={"Prediction": self.headline(report)[:_MAX_NOTE]})

    def exhibit_sample(self, sample: Sample) -> Exhibit | None:
        """Returns one training sample with its labels, for the report. None leaves it out.

        `sample` is a copy of what the model gets, after augmentation and padding. Default: uint8 images are shown as
        pictures, and other values as text.
        """
        return exhibit_values(sample)

    def write_reports(self, reports: Sequence[Mapping[str, Any]], folder: Path) -> None:
        """For `predict --out`. Writes all results of `report` into `folder`, in a standard format such as COCO JSON.

        It is called once, at the end. An unreadable input has an `error` key instead of a prediction.
        """
        return
