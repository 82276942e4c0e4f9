"""The toy task's data, with the faults that tests ask for. It needs no Paddle, so its workers start quickly."""

import os
import time

import numpy as np

from readers.dataset import Dataset
from readers.errors import DataError
from readers.settings import DataConfig


class ToyData(DataConfig):
    poisoned: list[int] = []
    huge: list[int] = []
    unreadable: list[int] = []
    lethal: list[int] = []
    stalling: list[int] = []
    unreadable_in_val: list[int] = []


class Rows(Dataset):
    def __init__(self, size, faults=None):
        self.size, self.faults = size, faults or ToyData()

    def __len__(self):
        return self.size

    def load(self, index, rng):
        if index in self.faults.unreadable:
            raise DataError("the file is cut short")
        if index in self.faults.lethal:
            os._exit(9)
        if index in self.faults.stalling:
            time.sleep(600)
        x = np.random.default_rng(index).normal(size=4)  # float64, as NumPy makes it
        y = x[:1] * (1e6 if index in self.faults.huge else 2)
        return {"x": x * np.nan if index in self.faults.poisoned else x, "y": y, "counted": np.float32(index % 3 > 0)}
