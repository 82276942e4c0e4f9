"""A split as its layout states it, before any image is opened."""

from dataclasses import dataclass, field
from pathlib import Path

from readers.findings import Findings


@dataclass
class Listing:
    source: Path  # the folder or list file, for messages
    root: Path
    classes: list[str]  # that this split declares, whether or not they have images
    names: list[str] = field(default_factory=list)  # of the image files, from `root`
    labels: list[str] = field(default_factory=list)  # a class name for each image
    listed_classes: set[str] = field(default_factory=set)  # with a sample, even a skipped one
    findings: Findings = field(default_factory=Findings)

    def add(self, name: str, label: str) -> None:
        self.names.append(name)
        self.labels.append(label)
        self.listed_classes.add(label)
