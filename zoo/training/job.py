"""What `train` was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

from zoo.config import SetKeys
from zoo.experiment import Experiment


@dataclass(frozen=True)
class Job:
    config: Experiment
    name: str  # of a new folder under runs/
    out: Path | None
    resume: bool | Path  # a path names a checkpoint
    quiet: bool = False
    set_keys: SetKeys = field(default_factory=SetKeys)  # pretrained weights may change the other keys
