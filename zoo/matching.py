"""Matching detections to the ground truth across classes, for the reports of detection and localisation."""

from dataclasses import dataclass

import numpy as np

MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class Pairs:
    """The true and the predicted class of every truth and every detection. `nothing` stands for no partner."""

    true: np.ndarray
    predicted: np.ndarray
    nothing: int

    @property
    def num_errors(self) -> int:
        return int(np.count_nonzero(self.true != self.predicted))

    def in_words(self) -> str:
        missed, false = (int(np.count_nonzero(side == self.nothing)) for side in (self.predicted, self.true))
        right = len(self.true) - self.num_errors
        wrong = self.num_errors - missed - false
        plural = "" if false == 1 else "s"
        return f"{right} found, {missed} missed, {wrong} in the wrong class, {false} false positive{plural}"


def pair_up(
    overlap: np.ndarray, true: np.ndarray, found: np.ndarray, nothing: int, excused: np.ndarray | None = None
) -> Pairs:
    """`overlap` is [detections, truths], the best detection first. Each takes the free truth that it fits best.

    Pairs within a class are made before any across classes. An `excused` detection without a partner is left out.
    """
    predicted = np.full(len(true), nothing)
    is_free = np.ones(len(found), bool)
    fit = np.where(overlap >= MIN_OVERLAP, overlap, 0)
    for allowed in (fit * (found[:, None] == true), fit):
        for detection in np.flatnonzero(allowed.any(axis=1) & is_free):
            open_fits = allowed[detection] * (predicted == nothing)
            if open_fits.any():
                predicted[open_fits.argmax()] = found[detection]
                is_free[detection] = False
    false = found[is_free if excused is None else is_free & ~excused]
    return Pairs(np.append(true, np.full(len(false), nothing)), np.append(predicted, false), nothing)
