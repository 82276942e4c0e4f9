"""Videos as samples.

Training: `features` [length, width], and the model's targets.
Evaluation: `video`, a `VideoWindows` that stays on the host, and `features`, the first of its windows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from readers.dataset import Dataset, Sample
from readers.errors import DataError
from readers.hook import CallsHook, Hook, Shape
from readers.order import Order, Shuffled
from readers.scan import Watch
from readers.temporal import transforms
from readers.temporal.features import FeatureReader, join, shared_rows
from readers.temporal.segments import IGNORED, Segments
from readers.temporal.settings import TemporalDataConfig
from readers.temporal.timing import Grid
from readers.temporal.truth import ActionClasses, VideoTruth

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


def _augmented_rows(
    num_rows: int, segments: Segments, config: TemporalDataConfig, rng: np.random.Generator, place: float | None
) -> transforms.Labelled:
    """Which rows a sample is made of, so that no others need be read, and its segments on them."""
    rows = np.arange(num_rows)
    if config.augment.move:
        rows, segments = transforms.random_move(rows, segments, rng)
    if config.window is not None:
        rows, segments = transforms.random_window(rows, segments, config.window, rng, place)
    if config.augment.crop:
        rows, segments = transforms.random_crop(rows, segments, config.augment.min_crop, rng)
    return rows, segments


def training_sample(
    features: np.ndarray,
    segments: Segments,
    targets: Targets,
    config: TemporalDataConfig,
    rng: np.random.Generator,
    place: float | None = None,
) -> Sample:
    rows, segments = _augmented_rows(len(features), segments, config, rng, place)
    return _resized_sample(features[rows], segments, targets, config, rng)


def _resized_sample(
    features: np.ndarray, segments: Segments, targets: Targets, config: TemporalDataConfig, rng: np.random.Generator
) -> Sample:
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


class _ShuffledFrom(Shuffled):
    def __init__(self, first: int, num_samples: int, batch_size: int, seed: int, drop_last: bool) -> None:
        super().__init__(num_samples, batch_size, seed, drop_last)
        self._first = first

    def indices(self, epoch: int, step: int) -> np.ndarray:
        return self._first + super().indices(epoch, step)


class Videos(CallsHook, Dataset):
    """Augmented for training if there are `targets`.

    An index under its length is a video, of which training takes any window. The indices after those are the windows
    that together cover each video, and `training_order` shuffles those.

    The hook gets the stored features and their segments, before the built-in augmentation and the targets.
    """

    def __init__(
        self, videos: Sequence[Video], config: TemporalDataConfig, targets: Targets | None, num_classes: int = 0
    ) -> None:
        self.videos = videos
        self._num_classes = num_classes
        self._config = config
        self._reader = FeatureReader.of(config)
        self._watches = [Watch(self._reader, video.marks or [0] * len(video.files)) for video in videos]
        self._targets = targets
        counts = [-(-video.shape[0] // (config.window or video.shape[0])) for video in videos]
        self._first_windows = np.cumsum([0, *counts])

    def __len__(self) -> int:
        return len(self.videos)

    @property
    def num_in_epoch(self) -> int:
        """Of training samples. Under the rules before version 3, a video of any length gave one."""
        return int(self._first_windows[-1]) if self._config.rules >= 3 else len(self)

    def training_order(self, batch_size: int, seed: int, drop_last: bool) -> Order:
        first = len(self) if self.num_in_epoch > len(self) else 0
        return _ShuffledFrom(first, self.num_in_epoch, batch_size, seed, drop_last)

    def _located(self, index: int) -> tuple[int, float | None]:
        """The video, and the window's place in it as `random_window` takes it."""
        if index < len(self):
            return index, None
        window = index - len(self)
        video = int(np.searchsorted(self._first_windows, window, side="right")) - 1
        first, stop = self._first_windows[video : video + 2].tolist()
        return video, (window - first) / max(stop - first - 1, 1)

    def name(self, index: int) -> str:
        return self.videos[self._located(index)[0]].files[0][0]

    def features(self, index: int, rows: np.ndarray | None = None) -> np.ndarray:
        """A video's [rows, width], at the stored rate. Of a plain .npy file, only the given `rows` are read."""
        video = self.videos[index]
        streams = []
        for file, flipped in video.files:
            mapped = None if rows is None else self._reader.arrays.mapped_matrix(file)
            matrix = self._reader.read(file) if mapped is None else mapped
            streams.append(matrix.T if flipped else matrix)
        shape = [shared_rows([len(stream) for stream in streams], self.name(index)), sum(s.shape[1] for s in streams)]
        if shape != list(video.shape):
            raise DataError(
                f"{self.name(index)}: changed from the shape {list(video.shape)} to {shape} after it "
                "was checked; start again once the files are complete."
            )
        if rows is not None:
            streams = [np.asarray(stream[rows], np.float32) for stream in streams]
        for stream, (file, _) in enumerate(video.files):
            self._watches[index].verify(stream, file)
        return join(streams, self.name(index))

    def truth(self, index: int) -> list[int]:
        """The class of each action."""
        truth = self.videos[index].truth
        return ActionClasses(truth.scored.labels.tolist(), truth.frames.count if truth.frames else 0)

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        index, place = self._located(index)
        video = self.videos[index]
        segments = video.segments_on_rows()
        if self._hook is None and self._targets is not None:
            rows, segments = _augmented_rows(video.shape[0], segments, self._config, rng, place)
            return _resized_sample(self.features(index, rows), segments, self._targets, self._config, rng)
        features = self.features(index)
        if self._hook is not None:
            features, segments = _hooked(self._hook, features, segments, self._num_classes, rng, self.name(index))
        if self._targets is None:
            return evaluation_sample(features, video.grid, video.truth, self._config, segments)
        return training_sample(features, segments, self._targets, self._config, rng, place)
