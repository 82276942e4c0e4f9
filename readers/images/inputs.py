"""The images given to `predict`: files, folders, videos, arrays or Pillow images."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from readers.dataset import Dataset
from readers.errors import DataError
from readers.files import walk
from readers.images.decode import ImageDecoder, flatten, has_image_suffix
from readers.images.video import Frame, Video, is_video

_MAX_OPEN_VIDEOS = 2


class ImageInputs(Dataset):
    """A folder stands for every image below it, a video for its frames, and a four-dimensional array for its rows."""

    def __init__(self, inputs: Sequence[Any], decoder: ImageDecoder) -> None:
        self._sources = [source for given in inputs for source in _expand(given)]
        self._decoder = decoder
        self._open: list[Video] = []  # the videos that were read last, which keep their place

    def __len__(self) -> int:
        return len(self._sources)

    def name(self, index: int) -> str:
        source = self._sources[index]
        if isinstance(source, Frame):
            path = Path(source.video.path)
            return str(path.with_name(f"{path.stem}-{source.number:06d}{path.suffix}"))
        return source if isinstance(source, str) else f"image {index}"

    def origin(self, index: int) -> dict[str, Any]:
        """What a report says of its input."""
        source = self._sources[index]
        if isinstance(source, Frame):
            return {"input": source.video.path, "frame": source.number, "time_s": round(source.time_s, 3)}
        return {"input": self.name(index)}

    def image(self, index: int) -> np.ndarray:
        """Upright, [height, width, 3] uint8."""
        source = self._sources[index]
        if isinstance(source, str):
            return self._decoder.read(source)
        if isinstance(source, Frame):
            source = self._frame(source)
        if isinstance(source, Image.Image):
            source = ImageOps.exif_transpose(source)
            source = np.asarray(source) if source.mode.startswith(("I", "F")) else flatten(source)[0]
        return self._decoder.from_array(source, self.name(index))

    def _frame(self, frame: Frame) -> np.ndarray:
        if frame.video not in self._open:
            self._open.append(frame.video)
        if len(self._open) > _MAX_OPEN_VIDEOS:
            self._open.pop(0).close()
        return frame.video.read(frame.number)


def _expand(given: Any) -> Iterator[Any]:
    if isinstance(given, Video) or is_video(given):
        yield from (given if isinstance(given, Video) else Video(given)).frames()
    elif isinstance(given, np.ndarray | Image.Image):
        yield from given if isinstance(given, np.ndarray) and given.ndim == 4 else [given]
    elif not isinstance(given, str | os.PathLike):
        raise DataError(f"Cannot predict a {type(given).__name__}; give a path, a NumPy array or a Pillow image.")
    elif Path(given).is_dir():
        names = [name for name in walk(Path(given)) if has_image_suffix(name)]
        if not names:
            raise DataError(f"{given}: holds no images; give image files or a folder of them.")
        yield from (str(Path(given, name)) for name in names)
    else:
        yield os.fspath(given)
