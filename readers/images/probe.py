"""What a scan learns of an image file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readers.errors import Unusable, unreadable
from readers.files import PathResolver
from readers.images.decode import ImageDecoder, file_digest
from readers.images.partial import seal
from readers.images.settings import ImageDataConfig
from readers.ledger import EMBEDDED_IMAGE
from readers.reading import Reading


@dataclass(frozen=True)
class ImageProbe:
    """For `readers.scan`: decodes a file whole, and returns its facts and repairs."""

    decoder: ImageDecoder
    version: int = 3

    def __call__(self, path: str) -> dict[str, Any]:
        decoded = self.decoder.decode(path)
        is_jpeg_file = decoded.is_flawless_jpeg and not path.endswith(EMBEDDED_IMAGE)
        return {
            "size": decoded.pixels.shape[:2],
            "orientation": decoded.orientation,
            "repairs": decoded.repairs,
            "digest": file_digest(path),
            "seal": seal(path, decoded.orientation) if is_jpeg_file else 0,
        }


@dataclass(frozen=True)
class DigestProbe:
    """For images that are only compared with others."""

    def __call__(self, path: str) -> dict[str, Any]:
        try:
            return {"digest": file_digest(path)}
        except FileNotFoundError:
            raise Unusable(path, "missing file") from None
        except OSError as error:
            raise unreadable(path, error) from error


def scan_images(root: Path, names: Iterable[str], reading: Reading[ImageDataConfig]) -> Iterator[dict[str, Any]]:
    full_path = PathResolver(root).full
    return reading.scan([(full_path(name),) for name in names], ImageProbe(reading.config.decoder()))
