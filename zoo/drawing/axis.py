"""From values to positions in a drawing."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Axis:
    """The values from `low` to `high` lie from `start` to `end`. With `is_log`, the first two are exponents."""

    low: float
    high: float
    start: float
    end: float
    is_log: bool = False

    def place(self, values: np.ndarray) -> np.ndarray:
        scaled = np.log10(values) if self.is_log else values
        return self.start + (scaled - self.low) / ((self.high - self.low) or 1) * (self.end - self.start)

    def ticks(self, least_step: float = 0.0) -> np.ndarray:
        """A few round values."""
        rough = ((self.high - self.low) or 1) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        step = max(step, 1.0 if self.is_log else least_step)
        ticks = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        return 10.0**ticks if self.is_log else ticks
