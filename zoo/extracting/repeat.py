"""Repeating a run's extraction on the videos that `predict` is given."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from readers.errors import DataError, InputError
from readers.extras import VIDEO
from readers.files import walk
from readers.images.video import VIDEO_SUFFIXES
from readers.temporal import Actions
from readers.temporal.arrays import SUFFIXES
from readers.temporal.extraction import Extraction, Extractor
from readers.temporal.inputs import VideoFeatures
from readers.video.listing import ListedVideo, videos_below
from zoo.errors import CheckpointError, ConfigError
from zoo.extracting.folder import opened
from zoo.extracting.models import Model, ModelOpener
from zoo.extracting.settings import ExtractSettings
from zoo.runtime import devices
from zoo.task import AnyTask

if TYPE_CHECKING:
    from zoo.extracting.pipeline import Pipeline


class RunExtraction:
    """The models are loaded for the first video, under the lock `loading`, and then kept."""

    def __init__(self, task: AnyTask, opener: ModelOpener, loading: AbstractContextManager[Any]) -> None:
        self._task = task
        self._opener = opener
        self._loading = loading
        self._pipelines: dict[tuple[str, ...], Pipeline] = {}

    @contextmanager
    def applied(self, inputs: list[Any], places: Sequence[str] = (), frame_step: int = 1) -> Iterator[list[Any]]:
        """The inputs, with each video replaced by its features if the task reads features. They last for the block.

        `places` are where the user says that the models are now.
        """
        known = self._task.description
        if places and not (isinstance(known, Actions) and known.extraction):
            raise ConfigError("--extractor: this run was not trained on features from `extract`; remove the flag.")
        if isinstance(known, Actions):
            inputs = [found for given in inputs for found in _videos_in(given) or [given]]
        names = (os.fspath(one) for one in inputs if isinstance(one, str | os.PathLike))
        paths = [name for name in names if name.lower().endswith(VIDEO_SUFFIXES) and not Path(name).is_dir()]
        if not (paths and isinstance(known, Actions)):
            yield inputs
            return
        if known.extraction is None:
            raise DataError(
                f"{paths[0]} is a video, but the run's features were not made by `extract`, so `predict` cannot "
                "extract them; give this video's features, made like the training features, or train on the output of "
                "`zoo extract`."
            )
        if frame_step > 1:
            raise ConfigError("--frame-step: videos are sampled as they were for the run's features; remove the flag.")
        VIDEO.require(f"{paths[0]}: decoding a video")
        with self._loading:
            if tuple(places) not in self._pipelines:
                self._pipelines[tuple(places)] = self._pipeline(known.extraction, places)
        with _extracted(paths, self._pipelines[tuple(places)]) as made:
            yield [made.get(os.fspath(one), one) if isinstance(one, str | os.PathLike) else one for one in inputs]

    def _pipeline(self, extraction: Extraction, places: Sequence[str]) -> Pipeline:
        from zoo.extracting.pipeline import Pipeline  # which imports PyAV

        if places and len(places) != len(extraction.models):
            sources = " and ".join(model.source for model in extraction.models)
            raise ConfigError(f"--extractor: the run's features were made with {sources}; give the flag once for each.")
        config = self._task.config
        settings = ExtractSettings(device=config.device, cpu=config.cpu, workers=config.data.workers)
        models = [
            _same_model(model, places[at] if places else None, settings, self._opener)
            for at, model in enumerate(extraction.models)
        ]
        pipeline = Pipeline(models, extraction.timing, settings, self._opener.console)
        pipeline.start(devices.start(config.device, config.cpu))
        return pipeline


def _videos_in(given: Any) -> list[str]:
    """The videos in a folder, unless it holds feature files. A CSV file does not count as one here."""
    if not (isinstance(given, str | os.PathLike) and Path(given).is_dir()):
        return []
    suffixes = tuple(set(SUFFIXES) - {".csv"})
    if any(name.lower().endswith(suffixes) for name in walk(Path(given))):
        return []
    return [str(Path(given, name)) for name in videos_below(Path(given))]


def _same_model(wanted: Extractor, given: str | None, settings: ExtractSettings, opener: ModelOpener) -> Model:
    settings = settings.model_copy(update={"size": wanted.size, "scores": wanted.output == "scores"})
    remedy = "give that model with --extractor PATH"
    try:
        model = opener(given or wanted.source, settings, is_named_by_user=given is not None)
    except InputError as error:
        if given is not None:
            raise
        # The cause alone, without the remedy that follows the semicolon.
        cause = str(error).partition("; ")[0].removeprefix(wanted.source).lstrip(": ")
        raise CheckpointError(
            f"The run's features were made with {wanted.source}, which cannot be used ({cause}); {remedy}."
        ) from error
    if difference := wanted.difference(model.described):
        raise CheckpointError(f"The run's features were made with {difference}; {remedy}.")
    return model


@contextmanager
def _extracted(paths: Sequence[str], pipeline: Pipeline) -> Iterator[dict[str, VideoFeatures]]:
    videos = [ListedVideo(path, str(number)) for number, path in enumerate(dict.fromkeys(paths))]
    with tempfile.TemporaryDirectory(prefix="paddle-zoo-") as out, opened(Path(out), pipeline.extraction) as folder:
        skipped = pipeline.run(videos, folder, announce=False)
        made = {path: VideoFeatures(path, error=message) for path, message in skipped.items()}
        for name, video in folder.videos.items():
            made[video.source] = VideoFeatures(video.source, str(folder.file(name)), video.duration_s)
        yield made
