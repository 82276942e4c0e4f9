"""Medians with confidence intervals, from samples that come in rounds."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, model_validator

CONFIDENCE = 0.95
FEWEST_SAMPLES = 6  # that can reach the confidence


class Interval(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    median: PositiveFloat
    low: PositiveFloat
    high: PositiveFloat

    @model_validator(mode="after")
    def _ordered(self) -> "Interval":
        if not self.low <= self.median <= self.high:
            raise ValueError("the median lies outside its interval")
        return self

    @property
    def spread(self) -> float:
        """Half the width, as a share of the median."""
        return (self.high - self.low) / 2 / self.median


def median_bounds(values: Sequence[float]) -> tuple[float, float]:
    """Two order statistics that hold the median whatever the distribution, or the range of too few values."""
    from scipy import stats

    if len(values) < FEWEST_SAMPLES:
        return min(values), max(values)
    low, high = stats.quantile_test(values, p=0.5).confidence_interval(CONFIDENCE)
    return float(low), float(high)


def summarise(rounds: Sequence[Sequence[float]]) -> Interval:
    """For positive values. Those of one round are correlated, so a t interval over the rounds widens the result."""
    from scipy import stats

    values = [value for one in rounds for value in one]
    low, high = median_bounds(values)
    if len(rounds) > 1:
        logs = np.log([np.median(one) for one in rounds])
        reach = stats.t.ppf((1 + CONFIDENCE) / 2, len(logs) - 1) * logs.std(ddof=1) / math.sqrt(len(logs))
        low = min(low, math.exp(logs.mean() - reach))
        high = max(high, math.exp(logs.mean() + reach))
    return Interval(median=float(np.median(values)), low=low, high=high)


def ratio(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> Interval:
    """Of samples paired by their turn, so that a drift of the machine cancels."""
    return summarise([np.divide(one, other).tolist() for one, other in zip(ours, theirs, strict=True)])


def geometric_mean(intervals: Sequence[Interval]) -> Interval:
    """Of independent measurements, whose errors add in quadrature."""
    low, middle, high = np.log([[one.low, one.median, one.high] for one in intervals]).T
    below, above = (float(np.linalg.norm(gaps)) / len(middle) for gaps in (middle - low, high - middle))
    centre = float(middle.mean())
    return Interval(median=math.exp(centre), low=math.exp(centre - below), high=math.exp(centre + above))
