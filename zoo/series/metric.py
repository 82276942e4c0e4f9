"""RMSE and MAE in the data's units, of the model and of the baseline."""

from collections.abc import Mapping, Sequence

import numpy as np

from readers.dataset import Batch
from readers.series.description import Series
from zoo.task import Metric

_SCORES = ("rmse", "mae", "baseline_rmse", "baseline_mae")


class ForecastErrors(Metric):
    """Over every step of the horizon. The overall scores pool the columns, so those with large values weigh most."""

    def __init__(self, series: Series) -> None:
        self._names = [column.name for column in series.targets]
        self._scale = np.array([column.change for column in series.targets])
        self._sums = np.zeros(
            (4, len(self._names))
        )  # of squared and of absolute errors: the model's, then the baseline's
        self._count = 0

    def update(self, predictions: Sequence[Mapping[str, np.ndarray]], batch: Batch) -> None:
        truth = batch["targets"].astype(np.float64)  # as a departure from the baseline
        for at, errors in enumerate((np.stack([one["change"] for one in predictions]) - truth, truth)):
            self._sums[2 * at] += np.square(errors * self._scale).sum(axis=(0, 1))
            self._sums[2 * at + 1] += np.abs(errors * self._scale).sum(axis=(0, 1))
        self._count += truth.shape[0] * truth.shape[1]

    def merge(self, other: "ForecastErrors") -> None:
        self._sums += other._sums
        self._count += other._count

    def _scores(self, sums: np.ndarray) -> dict[str, float]:
        means = (sums / self._count).tolist()
        return dict(zip(_SCORES, (means[0] ** 0.5, means[1], means[2] ** 0.5, means[3]), strict=True))

    def score_names(self) -> list[str]:
        return list(_SCORES)

    def scores(self) -> dict[str, float]:
        return self._scores(self._sums.mean(axis=1))

    def per_class(self) -> dict[str, dict[str, float | None]]:
        columns = dict(zip(self._names, map(self._scores, self._sums.T), strict=True))
        return {score: {name: own[score] for name, own in columns.items()} for score in self.scores()}
