"""The videos that files and folders stand for, and the name that each one's features get."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError
from readers.files import canonical, contents, is_leftover, walk
from readers.images.video import VIDEO_SUFFIXES


@dataclass(frozen=True)
class ListedVideo:
    path: str  # absolute
    name: str  # its path in the folder that was given, without the suffix


def videos_below(folder: Path) -> list[str]:
    return [name for name in walk(folder) if name.lower().endswith(VIDEO_SUFFIXES)]


def list_videos(inputs: Sequence[str | os.PathLike[str]]) -> list[ListedVideo]:
    """A file that is named counts whatever its suffix. One that is given twice is listed once."""
    found: dict[str, ListedVideo] = {}
    for given in inputs:
        for video in _expand(given):
            found.setdefault(video.path, video)
    return list(found.values())


def _expand(given: str | os.PathLike[str]) -> Iterator[ListedVideo]:
    path = Path(given).expanduser()
    if path.is_dir():
        folder, names = path, videos_below(path)
    elif not path.is_file():
        raise DataError(f"{path}: no such file or folder; correct the path.")
    elif is_leftover(path.name):
        raise DataError(f"{path}: is a hidden file, so training would not find its features; rename it.")
    else:
        folder, names = path.parent, [path.name]
    if not names:
        raise DataError(
            f"{path}: holds no videos ({', '.join(VIDEO_SUFFIXES)}), but {contents(path)}; "
            "give another folder, or name the files themselves."
        )
    folder = folder.resolve()
    for name in names:
        yield ListedVideo(str(folder / name), canonical(Path(name).with_suffix("").as_posix()))
