"""What a scan learns of an image file."""

from dataclasses import dataclass
from typing import Any

from readers.images.decode import BadImage, ImageDecoder, file_digest
from readers.images.partial import seal


@dataclass(frozen=True)
class ImageProbe:
    """For `readers.scan`: decodes a file whole, and returns why it is skipped, or its facts and repairs."""

    decoder: ImageDecoder
    version: int = 3

    def __call__(self, path: str) -> dict[str, Any]:
        try:
            decoded = self.decoder.decode(path)
        except BadImage as bad:
            return {"skip": bad.cause, "detail": bad.detail}
        return {
            "size": decoded.pixels.shape[:2],
            "orientation": decoded.orientation,
            "repairs": decoded.repairs,
            "digest": file_digest(path),
            "seal": seal(path, decoded.orientation) if decoded.is_flawless_jpeg else 0,
        }
