"""The contract for showing a kind of prediction: as JSON, as a line, as a picture, and in a run's report."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic

from readers.dataset import Batch, Dataset, DescriptionT, Sample
from zoo.errors import ConfigError
from zoo.exhibits import Case, Exhibit, exhibit_values
from zoo.experiment import ExperimentT

_MAX_NOTE = 1000


class Presenter(Generic[ExperimentT, DescriptionT]):
    """It never sees the model, so one serves all of a task's architectures."""

    # VisualDL gets pictures at every evaluation, and not only each time the step has doubled.
    pictures_every_evaluation: ClassVar[bool] = False

    def __init__(self, config: ExperimentT, description: DescriptionT) -> None:
        self.config = config
        self.description = description

    def report(self, prediction: Any) -> dict[str, Any]:
        """A prediction as plain JSON values, in the user's own names and units."""
        raise ConfigError(f"task: {self.config.task} cannot show a prediction; give its presenter a method `report`.")

    def headline(self, report: Mapping[str, Any]) -> str:
        """A report in one line."""
        return ", ".join(f"{key}: {value}" for key, value in report.items() if key != "input")

    def draw(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        """Write pictures of one prediction, with names that start like `stem`, and return their paths."""
        return []

    def write_prediction(self, inputs: Dataset, index: int, prediction: Any, stem: Path) -> list[Path]:
        """Write the files that are one prediction's result, such as a mask, and return their paths.

        `stem` ends in the input's own name. `predict --out` calls this also when it leaves out the pictures.
        """
        return []

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> Iterable[float]:
        """How wrong each prediction of an evaluation is, and 0 if it is right. report.html shows the worst."""
        return ()

    def num_alike(self) -> int:
        """How many neighbouring samples are so alike that report.html shows only the worst of them."""
        return 1

    def exhibit(self, case: Case) -> Exhibit:
        """One prediction of an evaluation, for report.html and VisualDL."""
        report = {"input": case.dataset.name(case.index), **self.report(case.prediction)}
        return Exhibit(notes={"Prediction": self.headline(report)[:_MAX_NOTE]})

    def exhibit_sample(self, sample: Sample) -> Exhibit | None:
        """One row of a training batch, with its labels, for report.html. None leaves it out.

        It is a copy of what the model gets: augmented, and padded as in its batch. This one shows arrays of bytes that
        have an image's shape as pictures, and all else in words.
        """
        return exhibit_values(sample)

    def write_reports(self, reports: Sequence[Mapping[str, Any]], folder: Path) -> None:
        """For `predict --out`: write all reports, those with an `error` too, in the field's own format."""
        return
