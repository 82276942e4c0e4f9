"""The call that turns videos into features."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from readers.extras import VIDEO
from zoo.api.arguments import PathLike, output_folder
from zoo.api.weights import model_folder
from zoo.errors import ConfigError
from zoo.runtime.console import Console


def as_names(paths: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def extract(
    videos: PathLike | Sequence[PathLike],
    model: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    fps: float = 25,
    stride: int | None = None,
    clip_frames: int | None = None,
    size: int | None = None,
    scores: bool = False,
    device: str = "auto",
    workers: int | Literal["auto"] = "auto",
    batch_size: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Write the features of videos, or of folders of them, and their timing. Returns what `extract --json` prints.

    `model` is an I3D checkpoint, or any image classifier that `load` accepts. The outputs of several models are
    concatenated. Videos that are already in `out` are not extracted again. Damaged videos are skipped, and it is an
    error if no video is left. This needs the extra `video`.
    """
    VIDEO.require("Decoding videos")
    from zoo.extracting.command import extract_videos
    from zoo.extracting.models import ModelOpener
    from zoo.extracting.settings import ExtractSettings

    names = as_names(model)
    for flag, values in (("VIDEO", as_names(videos)), ("--model", names)):
        if not values or not all(values):
            raise ConfigError(f"{flag} is empty (an unset shell variable?); give a path.")
    folder = output_folder(out)
    machine = {"device": device, "workers": workers, "batch_size": batch_size}
    settings = ExtractSettings.of(fps=fps, stride=stride, clip_frames=clip_frames, size=size, scores=scores, **machine)
    opener = ModelOpener(model_folder, Console(quiet))
    return extract_videos(as_names(videos), names, folder, settings, opener)
