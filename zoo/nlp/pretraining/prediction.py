"""What the model makes of one input."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Filled:
    ids: np.ndarray  # of the input, without padding
    segments: np.ndarray
    positions: np.ndarray  # [masks]
    tokens: np.ndarray  # [masks, candidates], the likeliest first
    probabilities: np.ndarray  # of those
    losses: np.ndarray | None  # [masks], if their labels are known
    next_sentence: np.ndarray | None  # log-probabilities: the second text follows, or it is random
