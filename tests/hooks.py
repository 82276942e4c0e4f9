"""Functions for `data.hook`. Reader workers import this module, so it needs no Paddle."""

import numpy as np

seen = []  # what `record` was given, when there are no workers
change = None  # what `changed` does


def record(sample, rng):
    seen.append({key: np.array(value) for key, value in sample.items()})
    return sample


def changed(sample, rng):
    return change(sample)


def noise(sample, rng):
    sample["x"] += rng.normal(0, 0.1, sample["x"].shape)
    return sample


def takes_one(sample):
    return sample
