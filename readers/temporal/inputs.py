"""The features given to `predict`: files, folders, arrays, or those just extracted from videos."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from readers.dataset import Dataset, Sample
from readers.errors import DataError
from readers.findings import Findings
from readers.ledger import HDF5_SUFFIXES, split_location
from readers.reading import Reading
from readers.temporal import features
from readers.temporal.annotations import VideoRecord
from readers.temporal.dataset import evaluation_sample
from readers.temporal.extracted import ExtractedStore, record_beside, refuse_other_models, with_timing
from readers.temporal.features import Actions
from readers.temporal.layout import TemporalLayout
from readers.temporal.read import Source
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.stores import FeatureStore, starred_part
from readers.temporal.timing import DECLARE_GRID, Grid, find_grid
from readers.temporal.truth import SegmentChecker, VideoTruth


@dataclass(frozen=True)
class VideoFeatures:
    """A video with the file of its features, which were extracted as the run's were; or why it has none."""

    video: str
    location: str | None = None
    duration_s: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class _Input:
    id: str
    parts: tuple[Any, ...]  # an array, or the location of each stream; None where one is missing
    extracted: VideoFeatures | None = None


class FeatureInputs(Dataset):
    """For a file of one stream, it finds the other streams. For a file of the run's data, it adds the ground truth."""

    def __init__(self, inputs: Sequence[Any], known: Actions, config: TemporalDataConfig) -> None:
        self._known = known
        self._config = config
        self._reader = features.FeatureReader.of(config)
        self._stores: dict[tuple[Path, str], FeatureStore] = {}
        self._extracted: dict[Path, ExtractedStore] = {}
        self._inputs = [found for given in inputs for found in self._expand(given)]

    def __len__(self) -> int:
        return len(self._inputs)

    def is_video(self, index: int) -> bool:
        return self._inputs[index].extracted is not None

    def name(self, index: int) -> str:
        if extracted := self._inputs[index].extracted:
            return extracted.video
        return next((part for part in self._inputs[index].parts if isinstance(part, str)), f"array {index}")

    def _expand(self, given: Any) -> Iterator[_Input]:
        if isinstance(given, VideoFeatures):
            yield _Input("", (given.location,), given)
            return
        if isinstance(given, np.ndarray):
            yield _Input("", (given,))
            return
        if not isinstance(given, str | os.PathLike):
            raise DataError(f"Cannot predict a {type(given).__name__}; give a path or an array of [rows, width].")
        path = Path(given)
        is_shared = any(stream.folder.lower().endswith(HDF5_SUFFIXES) for stream in self._known.streams)
        if not path.is_dir() and not (is_shared and path.suffix.lower() in HDF5_SUFFIXES):
            yield self._with_other_streams(os.fspath(given))
            return
        locations = [location for found in FeatureStore(path).locations.values() for location in found]
        if not locations:
            raise DataError(f"{given}: holds no feature files; give such files or a folder of them.")
        yield from dict.fromkeys(map(self._with_other_streams, locations))

    def _with_other_streams(self, location: str) -> _Input:
        file_name, entry = split_location(location)
        file = Path(file_name)
        root = (file if entry else file.parent).absolute()
        name = entry or file.stem
        streams = self._known.streams
        keys = [key for stream in streams if (key := starred_part(name, stream.pattern))]
        video = self._config.id_pattern.replace("*", keys[0]) if keys else name
        is_one_folder = len({stream.folder for stream in streams}) == 1
        if len(streams) == 1 or not keys or not (is_one_folder or root.name in [stream.folder for stream in streams]):
            return _Input(video, (location,))
        places = [(root if is_one_folder else root.parent / stream.folder, stream.pattern) for stream in streams]
        stores = [self._stores.setdefault(place, FeatureStore(*place)) for place in places]
        parts = tuple(store.find(keys[0]) if store.root.exists() else None for store in stores)
        return _Input(video, parts if any(parts) else (location,))

    def _features(self, index: int) -> np.ndarray:
        if (extracted := self._inputs[index].extracted) and extracted.error:
            raise DataError(extracted.error)
        parts = self._inputs[index].parts
        streams = self._known.streams
        widths = [self._known.feature_width] if len(parts) == 1 else [stream.width for stream in streams]
        matrices = []
        for part, width, stream in zip(parts, widths, streams, strict=False):
            if part is None:
                raise DataError(
                    f"{self.name(index)}: its other stream, {stream.folder}/{stream.pattern}, is missing; add it."
                )
            source = part if isinstance(part, str) else self.name(index)
            matrix = self._reader.read(part) if isinstance(part, str) else self._reader.matrix(part, source)
            flip = features.is_channels_first(matrix.shape, width, self._config.feature_layout, stream.layout, source)
            features.refuse_faults(features.value_faults(matrix), flip, source)
            matrices.append(matrix.T if flip else matrix)
        return features.join(matrices, self.name(index))

    @cached_property
    def _source(self) -> Source:
        source = Source(Path(self._config.path or "."), self._config)
        if self._known.extraction:
            source.follow_extraction()
        return source

    @cached_property
    def _video_info(self) -> dict[str, VideoRecord]:
        return (
            TemporalLayout(Path(self._config.path or "."), self._config).video_info(Reading(self._config))
            if self._config.video_info
            else {}
        )

    def _annotated(self, index: int) -> VideoRecord | None:
        """The input's record, if it lies in the run's own data."""
        given = self._inputs[index]
        config = self._config
        if config.path is None or not given.id or not Path(config.path).exists():
            return None
        root = TemporalLayout(Path(config.path), config).root
        file = Path(split_location(self.name(index))[0]).resolve()
        homes = [root / name for name in config.features] or [root, root / "features"]
        is_own = any(file.is_relative_to(home.resolve()) for home in homes)
        if is_own and self._known.extraction:
            return self._entries_by_file.get(file)
        return self._source.annotations.entries.get(given.id) if is_own else None

    @cached_property
    def _entries_by_file(self) -> dict[Path, VideoRecord]:
        """The ids of extracted videos need not be the names of their files."""
        return {
            Path(location).resolve(): entry
            for store in self._source.layout.stores()
            for entry in self._source.annotations.entries.values()
            if (location := store.find(starred_part(entry.id, self._config.id_pattern)))
        }

    def _store_of(self, file: Path) -> ExtractedStore | None:
        root = next(filter(record_beside, file.absolute().parents), None)
        return None if root is None else self._extracted.setdefault(root, ExtractedStore(root))

    def _extracted_grid(self, index: int, num_rows: int) -> Grid | None:
        """Of a video, or of a file that `extract` wrote."""
        given = self._inputs[index]
        trained = self._known.extraction
        entry = VideoRecord(given.id, self.name(index))
        if given.extracted and trained:
            entry.duration_s = given.extracted.duration_s
            return find_grid(entry, num_rows, with_timing(self._config, trained.timing))
        location = given.parts[0]
        if not isinstance(location, str) or (store := self._store_of(Path(location))) is None:
            return None
        if trained and len(given.parts) == 1:
            refuse_other_models(store.record.extraction, trained, location)
        if video := store.video(location):
            entry.duration_s = video.duration_s
        return find_grid(entry, num_rows, with_timing(self._config, store.record.extraction.timing))

    def _grid(self, index: int, entry: VideoRecord | None, num_rows: int) -> Grid:
        if grid := self._extracted_grid(index, num_rows):
            return grid
        video = self._inputs[index].id
        config = self._config
        if self._known.extraction and config.stride is None:
            config = with_timing(config, self._known.extraction.timing)
        entry = entry or self._video_info.get(video) or VideoRecord(video, self.name(index))
        is_placed = (config.fps or entry.fps) if config.stride else entry.duration_s
        if is_placed:
            return find_grid(entry, num_rows, config)
        if self._known.grid_s is None:
            raise DataError(
                f"{self.name(index)}: its duration is unknown, and the training videos had no common number of rows a "
                f"second; set data.video_info to a file of `video seconds` lines, or {DECLARE_GRID}."
            )
        origin_s, step_s = self._known.grid_s
        return Grid(origin_s, step_s, entry.duration_s or 2 * origin_s + num_rows * step_s)

    def _truth(self, entry: VideoRecord, num_rows: int) -> VideoTruth | None:
        indices = self._source.labels(known=self._known.classes).indices([entry], self._known.classes)
        truth = SegmentChecker(self._source.annotations.unit, indices, self._config, Findings()).check(entry, num_rows)
        return truth if truth and truth.in_seconds else None

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        matrix = self._features(index)
        entry = self._annotated(index)
        truth = self._truth(entry, len(matrix)) if entry else None
        return evaluation_sample(matrix, self._grid(index, entry, len(matrix)), truth, self._config)
