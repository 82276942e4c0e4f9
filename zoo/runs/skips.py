"""Samples that become unreadable during a run, and how many of them may be skipped."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from readers.dataset import Data, Description
from readers.errors import DataError, some
from readers.findings import is_too_many
from readers.settings import DataConfig
from zoo.runs.progress import SkippedSamples


class SkipPolicy:
    """Applies the limits of the data check to all skipped samples together: those before and during the run."""

    def __init__(
        self,
        data: Data[Description],
        config: DataConfig,
        known: SkippedSamples,
        say: Callable[[str], None],
        is_run: bool = True,
    ) -> None:
        self._data = data
        self._config = config
        self.skipped = dict(known)
        self._say = say
        self._then = ", and add --resume." if is_run else "."

    def admit(self, split: str, causes: Mapping[int, str]) -> None:
        """Records these samples as skipped, or raises if that is not allowed."""
        part = self._data.splits[split]
        known = self.skipped.get(split, {})
        new = {name: cause.rstrip(".") for i, cause in causes.items() if (name := part.dataset.name(i)) not in known}
        if causes and self._config.strict:
            cause = next(iter(causes.values())).rstrip(".")
            raise DataError(
                f"{cause}. data.strict allows no skipped data; repair it or set data.strict=false{self._then}"
            )
        if not new:
            return
        num_bad = len(known) + len(new)
        if num_bad >= len(part.dataset) or is_too_many(part.findings.num_lost + num_bad, part.num_listed, self._config):
            remedy = f"repair them or raise data.max_skipped from {self._config.max_skipped:g}"
            raise DataError(
                f"{num_bad} {split} samples became unreadable during the run ({some(new.values(), 2)}); "
                f"{remedy if num_bad < len(part.dataset) else 'that is all of them, so restore the files'}{self._then}"
            )
        self.skipped[split] = known | new
        for cause in new.values():
            self._say(f"Skipping a {split} sample: {cause}.")

    def admit_files(self, lost: Mapping[Path, str]) -> None:
        """The samples that are named after these files."""
        if not lost:
            return
        for split, part in self._data.splits.items():
            names = (Path(os.path.normpath(part.dataset.name(index))) for index in range(len(part.dataset)))
            self.admit(split, {index: lost[name] for index, name in enumerate(names) if name in lost})
