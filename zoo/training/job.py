"""What `train` was asked to do."""

from dataclasses import dataclass
from pathlib import Path

from zoo.experiment import Experiment


@dataclass(frozen=True)
class Job:
    config: Experiment
    name: str  # of a new folder under runs/
    out: Path | None
    resume: bool | Path  # a path names a checkpoint
    quiet: bool = False
