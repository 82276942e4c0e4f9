"""The problem: imitate the points of DIR/points.csv. It has no validation split, and so no metric."""

import hashlib
from pathlib import Path
from typing import ClassVar

import numpy as np

from adversarial.wgan import WGAN
from readers.dataset import Data, Dataset, Description, Sample, Split
from readers.errors import DataError
from readers.scan import Progress
from zoo.experiment import Experiment
from zoo.task import Task

RADIUS = 2.0


class Points(Dataset):
    def __init__(self, points: np.ndarray) -> None:
        self._points = points

    def __len__(self) -> int:
        return len(self._points)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        return {"point": self._points[index]}


class Imitation(Task[Experiment, Description]):
    architectures: ClassVar = {"wgan_gp": WGAN}
    unit = "points"
    sample_name = "points on a ring"

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 6400)
        np.savetxt(folder / "points.csv", RADIUS * np.stack([np.cos(angles), np.sin(angles)], axis=1), "%.4f", ",")

    @classmethod
    def read(cls, config: Experiment, path: Path, progress: Progress | None) -> Data[Description]:
        file = path / "points.csv"
        try:
            points = np.loadtxt(file, np.float32, delimiter=",", usecols=(0, 1), ndmin=2)
        except (OSError, ValueError) as error:
            raise DataError(f"{file}: cannot be read ({error}); write one `x,y` on each line.") from error
        return Data(Description(), {"train": Split(Points(points), hashlib.sha256(points.tobytes()).hexdigest())})

    @classmethod
    def reference_description(cls, config: Experiment) -> Description:
        return Description()
