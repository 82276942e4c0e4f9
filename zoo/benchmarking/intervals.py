"""Medians with confidence intervals, from samples that come in rounds."""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

CONFIDENCE = 0.95


class Interval(TypedDict):
    median: float
    low: float
    high: float


def median_bounds(values: Sequence[float]) -> tuple[float, float]:
    """The closest two order statistics that hold the median with `CONFIDENCE`, whatever the distribution.

    Fewer than six values cannot reach it, and give their range.
    """
    ordered, count = sorted(values), len(values)
    dropped, ways = 0, 1 + count  # in which no more than `dropped + 1` values lie below the median
    while ways / 2**count <= (1 - CONFIDENCE) / 2:
        dropped += 1
        ways += math.comb(count, dropped + 1)
    return ordered[dropped], ordered[-1 - dropped]


def summarise(rounds: Sequence[Sequence[float]]) -> Interval:
    """Of positive values. Those of one process share its luck, so Student's interval over the rounds widens it."""
    from scipy.special import stdtrit

    values = [value for one in rounds for value in one]
    median, (low, high) = float(np.median(values)), median_bounds(values)
    if len(rounds) > 1:
        logs = np.log([np.median(one) for one in rounds])
        reach = stdtrit(len(logs) - 1, (1 + CONFIDENCE) / 2) * logs.std(ddof=1) / math.sqrt(len(logs))
        low, high = min(low, math.exp(logs.mean() - reach)), max(high, math.exp(logs.mean() + reach))
    return Interval(median=median, low=low, high=high)


def ratio(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> Interval:
    """Of samples paired by their turn, so that a drift of the machine cancels."""
    return summarise([np.divide(one, other).tolist() for one, other in zip(ours, theirs, strict=True)])


def geometric_mean(intervals: Sequence[Interval]) -> Interval:
    """Of independent measurements, whose errors add in quadrature."""
    low, middle, high = np.log([[one["low"], one["median"], one["high"]] for one in intervals]).T
    below, above = (float(np.linalg.norm(gaps)) / len(middle) for gaps in (middle - low, high - middle))
    centre = float(middle.mean())
    return Interval(median=math.exp(centre), low=math.exp(centre - below), high=math.exp(centre + above))


def spread(interval: Interval) -> float:
    """Half the width, as a share of the median."""
    return (interval["high"] - interval["low"]) / 2 / interval["median"]
