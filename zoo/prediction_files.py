"""What `predict --out` writes, and under which names."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Dataset
from readers.files import as_file_name
from zoo.presenter import Presenter
from zoo.runs.storage import make_folder, to_json, write_atomically, writing


class PredictionFiles:
    def __init__(self, out: Path, presenter: Presenter[Any, Any], inputs: Dataset, has_pictures: bool) -> None:
        make_folder(out)
        self._out = out
        self._presenter = presenter
        self._inputs = inputs
        self._has_pictures = has_pictures
        has_results = getattr(presenter.write_prediction, "__func__", None) is not Presenter.write_prediction
        self._stems = result_stems([inputs.name(index) for index in range(len(inputs))]) if has_results else []

    def add(self, index: int, prediction: Any) -> dict[str, list[str]]:
        """Write one prediction's files, and return their paths for its report."""
        written: dict[str, list[Path]] = {"pictures": []}
        with writing(self._out):
            if self._stems:
                stem = self._out / self._stems[index]
                make_folder(stem.parent)
                written["files"] = self._presenter.write_prediction(self._inputs, index, prediction, stem)
            if self._has_pictures:
                name = as_file_name(Path(self._inputs.name(index)).stem)
                stem = self._out / f"{index:05d}-{name}"  # the number keeps a/1.jpg and b/1.jpg apart
                written["pictures"] = self._presenter.draw(self._inputs, index, prediction, stem)
        return {kind: list(map(str, paths)) for kind, paths in written.items()}

    def finish(self, reports: Sequence[Mapping[str, Any]]) -> None:
        """embeddings.npy has a row for each report, which is NaN for an input that could not be read."""
        write_atomically(self._out / "predictions.json", to_json({"predictions": reports}))
        with writing(self._out):
            if width := max((len(report.get("embedding", ())) for report in reports), default=0):
                rows = [report.get("embedding", [np.nan] * width) for report in reports]
                np.save(self._out / "embeddings.npy", np.array(rows, np.float32))
            self._presenter.write_reports(reports, self._out)


def result_stems(names: Sequence[str]) -> list[Path]:
    """Each input's own name without its suffix. If two would share one, the folders are kept, and then the suffix."""
    paths = [Path(name).parent.resolve() / Path(name).name for name in names]
    stems = [Path(path.stem if path.stem.strip(".") else path.name) for path in paths]
    if len(set(map(_folded, stems))) < len(stems):
        common = os.path.commonpath([path.parent for path in paths])
        stems = [path.parent.relative_to(common) / stem for path, stem in zip(paths, stems, strict=True)]
    uses = Counter(map(_folded, stems))
    taken: set[str] = set()
    for index, path in enumerate(paths):
        if uses[_folded(stems[index])] > 1:
            stems[index] = stems[index].with_name(path.name)
        while _folded(stems[index]) in taken:  # one input was given twice
            stems[index] = stems[index].with_name(f"{stems[index].name}-{index}")
        taken.add(_folded(stems[index]))
    return stems


def _folded(stem: Path) -> str:
    """The name as a case-insensitive file system compares it."""
    return str(stem).casefold()
