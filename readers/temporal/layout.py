"""Finding the annotations, the side files and the features in a data folder."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError, some
from readers.files import list_folder, require_declared
from readers.formats import other_format, unrecognised
from readers.ledger import HDF5_SUFFIXES
from readers.reading import Reading
from readers.side_files import peek, suffix_of, text_files, without_packed_copies
from readers.splits import split_of_name
from readers.temporal.annotations import (
    THUMOS_FILE,
    VIDEO_KEYS,
    Annotations,
    VideoRecord,
    by_id,
    read_ctcn_list,
    read_json_annotations,
    read_thumos_folder,
)
from readers.temporal.arrays import SUFFIXES
from readers.temporal.extracted import store_at
from readers.temporal.extraction import RECORD
from readers.temporal.frame_labels import FRAME_FOLDER, holds_frame_labels, read_frame_labels
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.stores import FeatureStore
from readers.temporal.video_info import complete, is_video_info, read_video_info
from readers.text.class_search import CLASS_LISTS
from readers.text.decoding import open_text
from readers.text.json_files import is_json
from readers.text.lines import load_lines

EXPECTED = "expected DIR/annotations.json and DIR/features/<video>.npy (`sample` writes an example)"

USUAL_CLASS_LISTS = (*CLASS_LISTS, "action_name.csv")

_CLASS_LIST = "|".join(map(re.escape, USUAL_CLASS_LISTS))
_JSON = r".*\.json(\.gz)?"
_LISTS_VIDEOS = re.compile(rf'"(?:database|{"|".join(sorted(VIDEO_KEYS))})"\s*:'.encode())
_PEEKED_BYTES = 1 << 20
_VIDEO_INFO = r"video_info.*\.csv|.*duration.*\.(list|csv|txt)"


def _named(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]


def _lists_videos(path: Path) -> bool:
    head = peek(path, _PEEKED_BYTES) if suffix_of(path) == ".json" else b""
    return _LISTS_VIDEOS.search(head) is not None and b'"results"' not in head and b'"categories"' not in head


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
            raise DataError(
                f"{self.root}: {some(names)} could each be the one to read; keep one or set data.{setting}."
            )
        return self.root / names[0] if names else None

    def video_info(self, reading: Reading[TemporalDataConfig], homes: Sequence[Path] = ()) -> dict[str, VideoRecord]:
        """`homes` are the folders of the annotations."""
        if (path := self._video_info_file(reading, homes)) is None:
            return {}
        reading.note(f"Durations: {path.name} (data.video_info).")
        if suffix_of(path) == ".json":
            return self._read(path, reading).entries
        return read_video_info(path, reading)

    def _video_info_file(self, reading: Reading[TemporalDataConfig], homes: Sequence[Path]) -> Path | None:
        if (name := self.config.video_info) is not None:
            return self._set(name, "video_info")
        names = _named(list_folder(self.root)[1], _VIDEO_INFO)
        if not names and not self.config.has_first_rules:
            beside = [home / name for home in homes for name in _named(list_folder(home)[1], _VIDEO_INFO)]
            tables = [path for path in text_files(reading.folder, reading.files) if not reading.has_used(path)]
            found = beside or [path for path in tables if re.fullmatch(_VIDEO_INFO, path.name) or is_video_info(path)]
            names = [os.path.relpath(path, self.root) for path in found]
        return self._only(names, "video_info")

    def _annotation_paths(self, reading: Reading[TemporalDataConfig]) -> list[Path]:
        if self.given.is_file():
            return [self.given]
        if self.config.annotations:
            return [path for name in self.config.annotations for path in self._inside(self._set(name, "annotations"))]
        folders, files = list_folder(self.root)
        files = without_packed_copies(files)
        names = _named(files, r"annotations\.json(\.gz)?") or _named(files, r".*\.listformat")
        if names := names or _named(folders, r"annotations?([_-].*)?"):
            return [path for name in names for path in self._inside(self.root / name)]
        if found := self._frame_folder(folders, files, reading):
            return [found]
        if names := _named(files, _JSON):
            return self._documents([self.root / name for name in names])
        if any(map(THUMOS_FILE.fullmatch, files)):
            return [self.root]
        if deeper := list(filter(_lists_videos, text_files(reading.folder, reading.files))):
            return self._documents(deeper)
        if RECORD in files:
            raise DataError(
                f"{self.root}: has extracted features, but no annotations; put annotations.json beside {RECORD}, "
                "or set data.annotations."
            )
        raise unrecognised(
            self.root,
            f"{self.root}: found no annotations among {some(folders + files) or 'nothing'}; {EXPECTED}, "
            "or set data.annotations.",
        )

    def _frame_folder(self, folders: list[str], files: list[str], reading: Reading[TemporalDataConfig]) -> Path | None:
        """That of labels for each frame, unless there are annotations of segments too."""
        names = [name for name in _named(folders, FRAME_FOLDER) if holds_frame_labels(self.root / name)]
        if not names or any(map(THUMOS_FILE.fullmatch, files)):
            return None
        has_segments = any(map(_lists_videos, text_files(reading.folder, reading.files)))
        return None if has_segments else self._only(names, "annotations")

    def _inside(self, path: Path) -> list[Path]:
        """A folder stands for its JSON files, unless it holds THUMOS14's text files."""
        files = without_packed_copies(list_folder(path)[1]) if path.is_dir() else []
        names = _named(files, _JSON)
        if len(names) == 1 or (names and not any(map(THUMOS_FILE.fullmatch, files))):
            return self._documents([path / name for name in names])
        return [path]

    def _documents(self, paths: list[Path]) -> list[Path]:
        """Of several JSON files, the one that lists videos, or one for each split."""
        paths = (len(paths) > 1 and list(filter(_lists_videos, paths))) or paths
        named = [path for path in paths if split_of_name(path.name)]
        if len(named) == len({split_of_name(path.name) for path in named}) > 1:
            return named
        self._only([os.path.relpath(path, self.root) for path in paths], "annotations")
        return paths

    def _read(self, path: Path, reading: Reading[TemporalDataConfig]) -> Annotations:
        if path.is_dir() and holds_frame_labels(path):
            return read_frame_labels(path, reading)
        if path.is_dir():
            return read_thumos_folder(path, reading)
        content = open_text(path, reading).content()
        if is_json(path, content):
            return read_json_annotations(path, content, reading)
        if suffix_of(path) == ".csv" and (known := other_format(path)):
            raise DataError(known)
        return read_ctcn_list(path, load_lines(path, reading))

    def annotations(self, reading: Reading[TemporalDataConfig]) -> Annotations:
        """All annotation files as one, completed from their names and from the table of durations."""
        paths = self._annotation_paths(reading)
        whole, *others = parts = [self._read(path, reading) for path in paths]
        if any(other.unit != whole.unit for other in others):
            raise DataError(
                f"{some(paths)}: some give times in seconds and others in feature rows; set data.annotations to files "
                "of one format."
            )
        splits = [split_of_name(path.name) for path in paths]
        if len(set(splits) - {None}) > (None not in splits) and not self.config.has_first_rules:
            for part, split in zip(parts, splits, strict=True):
                for entry in part.entries.values():
                    entry.subset = entry.subset or split or "train"
        whole.entries = by_id(entry for part in parts for entry in part.entries.values())
        whole.classes = list(dict.fromkeys(name for part in parts for name in part.classes))
        whole.class_numbers = {key: name for part in parts for key, name in part.class_numbers.items()}
        whole.homes = list(dict.fromkeys(path if path.is_dir() else path.parent for path in paths))
        reading.note(f"Annotations: {some(path.name for path in paths)} ({whole.format}).")
        complete(whole.entries, self.video_info(reading, whole.homes), reading)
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
        return [store_at(roots[at % len(roots)], patterns[at % len(patterns)]) for at in range(count)]


def _rgb_and_flow(folder: Path) -> list[Path]:
    folders = list_folder(folder)[0]
    names = _named(folders, ".*rgb.*"), _named(folders, ".*flow.*")
    is_pair = len(names[0]) == len(names[1]) == 1 and names[0] != names[1]
    return [folder / found[0] for found in names] if is_pair else []
