"""Videos as samples.

Training: `features` [length, width], and the model's targets.
Evaluation: `video`, a `VideoWindows` that stays on the host, and `features`, the first of its windows.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from readers.dataset import Dataset, Sample
from readers.errors import DataError
from readers.hook import Hook, Shape
from readers.scan import Watch
from readers.temporal import transforms
from readers.temporal.features import FeatureReader, join
from readers.temporal.segments import IGNORED, Segments
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.timing import Grid
from readers.temporal.truth import VideoTruth

# What a model learns from one video: (segments in the positions of the resized features, their length) -> arrays
# of fixed shapes. The workers call it, so it must be picklable.
Targets = Callable[[Segments, int], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Video:
    truth: VideoTruth
    grid: Grid
    shape: tuple[int, int]  # rows and width, once joined
    files: tuple[tuple[str, bool], ...]  # each stream's location, and whether its channels come first
    digest: str
    marks: tuple[int, ...] = ()  # the scan's, of each stream

    def segments_on_rows(self) -> Segments:
        """Clipped to the rows. One that lies in the margin which no row is centred on takes the nearest row."""
        inside = self.truth.segments.within(0, self.grid.duration_s)
        spans = self.grid.positions(inside.spans).clip(0, self.shape[0])
        num_rows = self.shape[0]
        spans[spans[:, 1] <= 0] = (0, 1)
        spans[spans[:, 0] >= num_rows] = (num_rows - 1, num_rows)
        return inside.at(spans)


@dataclass(frozen=True)
class VideoWindows:
    features: np.ndarray  # [W, length, width]
    spans_s: np.ndarray  # [W, 2]
    duration_s: float
    truth: VideoTruth | None
    segments: tuple[Segments, ...] = ()  # of each window, on the grid 0..length, for the loss


def evaluation_sample(
    features: np.ndarray,
    grid: Grid,
    truth: VideoTruth | None,
    config: TemporalDataConfig,
    segments: Segments | None = None,
) -> Sample:
    """`segments` are on the rows of `features`."""
    rows = transforms.sliding_windows(len(features), config.window, config.window_overlap)
    windows = np.stack([transforms.resize(features[a:b], config.length, config.eval_resize) for a, b in rows])
    by_window = []
    if segments is not None:
        for first, stop in rows:
            _, own = transforms.cut(features, segments, first, stop)
            by_window.append(own.at(own.spans * (config.length / (stop - first))))
    return {
        "features": windows[0],
        "video": np.array(VideoWindows(windows, grid.seconds(rows), grid.duration_s, truth, tuple(by_window))),
    }


def training_sample(
    features: np.ndarray, segments: Segments, targets: Targets, config: TemporalDataConfig, rng: np.random.Generator
) -> Sample:
    if config.augment.move:
        features, segments = transforms.random_move(features, segments, rng)
    if config.window is not None:
        features, segments = transforms.random_window(features, segments, config.window, rng)
    if config.augment.crop:
        features, segments = transforms.random_crop(features, segments, config.augment.min_crop, rng)
    segments = segments.at(segments.spans * (config.length / len(features)))
    features = transforms.resize(features, config.length, rng.choice(list(transforms.INTERPOLATIONS)))
    return {"features": features, **targets(segments, config.length)}


def _hooked(
    hook: Hook, features: np.ndarray, segments: Segments, num_classes: int, rng: np.random.Generator, name: str
) -> transforms.Labelled:
    shapes: dict[str, Shape] = {
        "features": ("rows", features.shape[1]),
        "spans": ("segments", 2),
        "labels": ("segments",),
    }
    sample = {"features": features.copy(), "spans": segments.spans.copy(), "labels": segments.labels.copy()}
    features, spans, labels = hook(sample, rng, name, shapes).values()
    if not len(features):
        raise hook.error(name, "`features` without rows", "keep at least one")
    if ((labels < IGNORED) | (labels >= num_classes)).any():
        remedy = f"give classes from 0 to {num_classes - 1}, and {IGNORED} for a region that is ignored"
        raise hook.error(name, f"`labels` from {labels.min()} to {labels.max()}", remedy)
    if (spans[:, 1] < spans[:, 0]).any():
        raise hook.error(name, "a span that ends before it starts", "give the start first")
    return features, Segments(spans, labels).within(0, len(features))


class Videos(Dataset):
    """Augmented for training if there are `targets`."""

    def __init__(
        self, videos: Sequence[Video], config: TemporalDataConfig, targets: Targets | None, num_classes: int = 0
    ) -> None:
        self.videos = videos
        self._num_classes = num_classes
        self._config = config
        self._reader = FeatureReader.of(config)
        self._watches = [Watch(self._reader, video.marks or [0] * len(video.files)) for video in videos]
        self._targets = targets
        self._hook: Hook | None = None

    def __len__(self) -> int:
        return len(self.videos)

    def name(self, index: int) -> str:
        return self.videos[index].files[0][0]

    def features(self, index: int) -> np.ndarray:
        """[rows, width], at the stored rate."""
        video = self.videos[index]
        streams = [self._reader.read(file).T if flipped else self._reader.read(file) for file, flipped in video.files]
        features = join(streams, self.name(index))
        if features.shape != video.shape:
            raise DataError(
                f"{self.name(index)}: changed from the shape {list(video.shape)} to {list(features.shape)} after it "
                "was checked; start again once the files are complete."
            )
        for stream, (file, _) in enumerate(video.files):
            self._watches[index].verify(stream, file)
        return features

    def truth(self, index: int) -> list[int]:
        """The class of each action."""
        return list(self.videos[index].truth.scored.labels.tolist())

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        video = self.videos[index]
        features = self.features(index)
        segments = video.segments_on_rows()
        if self._hook is not None:
            features, segments = _hooked(self._hook, features, segments, self._num_classes, rng, self.name(index))
        if self._targets is not None:
            return training_sample(features, segments, self._targets, self._config, rng)
        return evaluation_sample(features, video.grid, video.truth, self._config, segments)

    def with_hook(self, hook: Hook) -> Dataset:
        """It gets the stored rows and their segments, ahead of the built-in augmentation and the targets."""
        changed = copy(self)
        changed._hook = hook
        return changed
