"""Finding the annotations, the side files and the features in a data folder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError, some
from readers.files import list_folder, require_declared
from readers.ledger import HDF5_SUFFIXES
from readers.reading import Reading
from readers.temporal.annotations import (
    THUMOS_FILE,
    Annotations,
    VideoRecord,
    by_id,
    read_ctcn_list,
    read_json_annotations,
    read_thumos_folder,
    read_video_info,
)
from readers.temporal.arrays import SUFFIXES
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.stores import FeatureStore
from readers.text.class_lists import CLASS_LISTS
from readers.text.decoding import open_text
from readers.text.json_files import is_json
from readers.text.lines import load_lines

EXPECTED = "expected DIR/annotations.json and DIR/features/<video>.npy (`sample` writes an example)"

_CLASS_LIST = "|".join(map(re.escape, (*CLASS_LISTS, "action_name.csv")))
_VIDEO_INFO = r"video_info.*\.csv|.*duration.*\.(list|csv|txt)"


def _named(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]


@dataclass(frozen=True)
class TemporalLayout:
    """`given` is the data's folder, or an annotation file in it."""

    given: Path
    config: TemporalDataConfig

    @property
    def root(self) -> Path:
        return self.given.parent if self.given.is_file() else self.given

    def _set(self, name: str, setting: str) -> Path:
        return require_declared(self.root, name, setting, Path.exists)

    def _only(self, names: Sequence[str], setting: str) -> Path | None:
        if len(names) > 1:
            raise DataError(f"{self.root}: {some(names)} could each be meant; keep one or set data.{setting}.")
        return self.root / names[0] if names else None

    def _side_file(self, setting: str, pattern: str) -> Path | None:
        if (name := getattr(self.config, setting)) is not None:
            return self._set(name, setting)
        return self._only(_named(list_folder(self.root)[1], pattern), setting)

    def class_list(self) -> Path | None:
        return self._side_file("class_list", _CLASS_LIST)

    def video_info(self, reading: Reading[TemporalDataConfig]) -> dict[str, VideoRecord]:
        if (path := self._side_file("video_info", _VIDEO_INFO)) is None:
            return {}
        reading.note(f"Durations: {path.name} (data.video_info).")
        if path.suffix.lower() == ".json":
            return self._read(path, reading).entries
        return read_video_info(path, reading)

    def _annotation_paths(self) -> list[Path]:
        if self.given.is_file():
            return [self.given]
        if self.config.annotations:
            return [self._set(name, "annotations") for name in self.config.annotations]
        folders, files = list_folder(self.root)
        names = _named(files, r"annotations\.json") or _named(files, r".*\.listformat")
        if names := names or _named(folders, r"annotations?([_-].*)?"):
            return [self.root / name for name in names]
        if path := self._only(_named(files, r".*\.json"), "annotations"):
            return [path]
        if any(map(THUMOS_FILE.fullmatch, files)):
            return [self.root]
        raise DataError(
            f"{self.root}: found no annotations among {some(folders + files) or 'nothing'}; {EXPECTED}, "
            "or set data.annotations."
        )

    def _read(self, path: Path, reading: Reading[TemporalDataConfig]) -> Annotations:
        if path.is_dir():
            documents = _named(list_folder(path)[1], r".*\.json")
            if len(documents) == 1:
                return self._read(path / documents[0], reading)
            return read_thumos_folder(path, reading)
        content = open_text(path, reading).content()
        if is_json(path, content):
            return read_json_annotations(path, content)
        return read_ctcn_list(path, load_lines(path, reading))

    def annotations(self, reading: Reading[TemporalDataConfig]) -> Annotations:
        """All annotation files as one, completed from the table of durations."""
        paths = self._annotation_paths()
        whole, *others = parts = [self._read(path, reading) for path in paths]
        if any(other.unit != whole.unit for other in others):
            raise DataError(f"{some(paths)}: mix seconds with feature rows; give data.annotations of one format.")
        whole.entries = by_id(entry for part in parts for entry in part.entries.values())
        whole.classes = list(dict.fromkeys(name for part in parts for name in part.classes))
        whole.class_numbers = {key: name for part in parts for key, name in part.class_numbers.items()}
        reading.note(f"Annotations: {some(path.name for path in paths)} ({whole.format}).")
        info = self.video_info(reading)
        for entry in whole.entries.values():
            if known := info.get(entry.id):
                entry.subset = entry.subset or known.subset
                entry.duration_s = entry.duration_s or known.duration_s
                entry.fps = entry.fps or known.fps
        return whole

    def _feature_roots(self) -> list[Path]:
        if self.config.features:
            return [self._set(name, "features") for name in self.config.features]
        folders, files = list_folder(self.root)
        named = _named(folders + files, r"features(\.h5|\.hdf5)?")
        if not named and (pair := _rgb_and_flow(self.root)):
            return pair
        named = named or _named(folders, r".*feat.*|csv_mean_\d+")
        shared = [name for name in files if name.lower().endswith(HDF5_SUFFIXES)]
        if found := self._only(named or (shared if len(shared) == 1 else []), "features"):
            return (found.is_dir() and _rgb_and_flow(found)) or [found]
        loose = set(files).difference(_named(files, f"{_CLASS_LIST}|{_VIDEO_INFO}"))
        return [self.root] if any(name.lower().endswith(SUFFIXES) for name in loose) else []

    def stores(self) -> list[FeatureStore]:
        """One for each stream, in the order of joining. Empty if there are no features."""
        roots = self._feature_roots()
        patterns = self.config.file_pattern
        count = max(len(roots), len(patterns)) if roots else 0
        return [FeatureStore(roots[at % len(roots)], patterns[at % len(patterns)]) for at in range(count)]


def _rgb_and_flow(folder: Path) -> list[Path]:
    folders = list_folder(folder)[0]
    names = _named(folders, ".*rgb.*"), _named(folders, ".*flow.*")
    is_pair = len(names[0]) == len(names[1]) == 1 and names[0] != names[1]
    return [folder / found[0] for found in names] if is_pair else []
