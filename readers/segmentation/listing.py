"""A split as its layout states it, before any file is opened."""

from dataclasses import dataclass, field
from pathlib import Path

from readers.findings import Findings


@dataclass
class Listing:
    source: Path  # the folder or list file, for messages
    root: Path
    pairs: list[tuple[str, str]] = field(default_factory=list)  # image and mask, from `root`
    lone_masks: list[str] = field(default_factory=list)  # whose image is missing or unusable
    findings: Findings = field(default_factory=Findings)
    raw_cityscapes: bool = False  # the masks are Cityscapes' labelIds
