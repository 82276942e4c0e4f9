"""Reading features that `extract` made: its record gives their timing, and shows whether they suit a trained model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from readers.errors import DataError, some
from readers.files import canonical
from readers.reading import Reading
from readers.temporal.annotations import VideoRecord
from readers.temporal.extraction import FEATURES, RECORD, ExtractedVideo, Extraction, Record, Timing, read_record
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.stores import FeatureStore, starred_part
from readers.temporal.video_info import are_apart


def record_beside(folder: Path) -> Path | None:
    """The record of a folder of features, which may be a link to the one that `extract` wrote."""
    places = (one.parent / RECORD for one in (folder.absolute(), folder.resolve()) if one.name == FEATURES)
    return next(filter(Path.is_file, places), None)


@dataclass(frozen=True)
class ExtractedStore(FeatureStore):
    """An id is a video's name or its path among the videos, with or without the suffix."""

    @cached_property
    def record(self) -> Record:
        path = record_beside(self.root)
        assert path is not None
        return read_record(path)

    def video(self, location: str | None) -> ExtractedVideo | None:
        return None if location is None else self.record.videos.get(self._name(location))

    def _name(self, location: str) -> str:
        return canonical(Path(location).absolute().relative_to(self.root.absolute()).with_suffix("").as_posix())

    @cached_property
    def _suffixes(self) -> set[str]:
        return {Path(video.source).suffix.lower() for video in self.record.videos.values()}

    @cached_property
    def _by_name(self) -> dict[str, str]:
        return {self._name(location): location for found in self.locations.values() for location in found}

    def find(self, key: str | None) -> str | None:
        if not key:
            return None
        name = canonical(self.pattern.replace("*", key)).replace("\\", "/")
        suffix = PurePosixPath(name).suffix
        for spelling in (name, name.removesuffix(suffix)) if suffix.lower() in self._suffixes else (name,):
            if found := self._by_name.get(spelling) or self._by_last_part(spelling):
                return found
        return None

    def _by_last_part(self, name: str) -> str | None:
        """One of the two may have further folders in front."""
        candidates = {self._name(one): one for one in self.locations.get(name.rpartition("/")[2], ())}
        fitting = [own for own in candidates if own.endswith(f"/{name}") or name.endswith(f"/{own}")]
        if len(fitting) > 1:
            raise DataError(
                f"{self.root}: the videos {some(fitting)} could each be {name!r}; "
                f"write its id in the annotations with the folder, as in {fitting[0]!r}."
            )
        return candidates[fitting[0]] if fitting else None


def store_at(root: Path, pattern: str = "*") -> FeatureStore:
    return (ExtractedStore if root.is_dir() and record_beside(root) else FeatureStore)(root, pattern)


def with_timing(config: TemporalDataConfig, timing: Timing) -> TemporalDataConfig:
    return config.model_copy(update=timing.model_dump())


def follow_records(
    stores: Sequence[FeatureStore], entries: Mapping[str, VideoRecord], reading: Reading[TemporalDataConfig]
) -> Extraction | None:
    """Gives the entries their durations and rates. None unless `extract` made all the streams."""
    made = [store for store in stores if isinstance(store, ExtractedStore)]
    if not made or len(made) < len(stores):
        return None
    first, *others = records = [store.record for store in made]
    timing = first.extraction.timing
    for other in others:
        if other.extraction.timing != timing:
            raise DataError(
                f"{first.path} has {timing}, but {other.path} has {other.extraction.timing}; to concatenate features, "
                "extract all of them with the same flags."
            )
    _refuse_other_timing(reading.config, first)
    reading.use(record.path for record in records)
    extraction = Extraction(timing=timing, models=tuple(one for record in records for one in record.extraction.models))
    sources = " and ".join(f"the {model.output} of {model.source}" for model in extraction.models)
    reading.note(f"Extracted as {sources}; {RECORD} gives the timing and the durations.")
    _complete(entries, made[0], reading)
    return extraction


def _refuse_other_timing(config: TemporalDataConfig, record: Record) -> None:
    for key, value in record.extraction.timing.model_dump().items():
        if (declared := getattr(config, key)) not in (None, value):
            raise DataError(
                f"data.{key} is {declared:g}, but according to {record.path} the features have "
                f"{record.extraction.timing}; they need no setting, so add -o data.fps=null data.stride=null "
                "data.clip_frames=null."
            )


def _complete(entries: Mapping[str, VideoRecord], store: ExtractedStore, reading: Reading[TemporalDataConfig]) -> None:
    """A measured duration replaces an annotated one, which is often rounded or that of the sound."""
    apart = []
    num_stated = 0
    for entry in entries.values():
        if (video := store.video(store.find(starred_part(entry.id, reading.config.id_pattern)))) is None:
            continue
        num_stated += entry.duration_s is not None
        if are_apart(entry.duration_s, video.duration_s):
            apart.append(
                f"{entry.id} lasts {video.duration_s:.1f} s, but {entry.duration_s:g} s according to {entry.place}"
            )
        entry.duration_s = video.duration_s
        entry.fps = entry.fps or video.fps
    evidence = f"annotated durations of {len(apart):,} of {num_stated:,} videos differ from those of the video files"
    if 2 * len(apart) > num_stated > 1:
        raise DataError(
            f"The {evidence}: {apart[0]}; extract the videos that were annotated, or, if the videos are right, remove "
            "the durations from the annotations."
        )
    if apart:
        reading.warn(f"the {evidence}, so the measured durations are used: {some(apart, 3)}.")


def refuse_other_models(found: Extraction, trained: Extraction, where: object) -> None:
    if difference := trained.difference_in_models(found):
        raise DataError(
            f"{where}: the run's features were made with {difference}; "
            f"extract these videos into a new folder with `{trained.flags()}`."
        )


def compare_with_training(
    found: Extraction | None, trained: Extraction | None, reading: Reading[TemporalDataConfig]
) -> None:
    """Features from another model are an error. Another timing only changes how long actions look, so it warns."""
    if trained is None:
        if found is not None:
            reading.warn("these features are from `extract`, but the run's were not, so they may not be compatible.")
        return
    if found is None:
        reading.warn(
            f"these features have no {RECORD} beside their folder, so they may not have been made like the training "
            f"features (`{trained.flags()}`)."
        )
        return
    refuse_other_models(found, trained, reading.path)
    if found.timing != trained.timing:
        reading.warn(f"these features have {found.timing}, but the run's had {trained.timing}; the score may be lower.")
