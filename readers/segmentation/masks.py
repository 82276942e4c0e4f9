"""Mask files to the values that they store, and whether a mask fits its image."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from readers.errors import DataError, some
from readers.images.color_tables import Color
from readers.images.decode import MAX_PIXELS, BadImage, Decoded, ImageDecoder, file_digest
from readers.images.mask_files import pack_colors, stored_mask
from readers.segmentation.settings import SegmentationDataConfig

_PIECE = 1 << 22
_VOID = 255
_MAX_VALUES = 1 << 16


def pieces(mask: np.ndarray) -> Iterator[np.ndarray]:
    """Flat runs of pixels. Counting and indexing widen each to 8 bytes, which is too much for a huge mask at once."""
    flat = mask.reshape(-1)
    return (flat[start : start + _PIECE] for start in range(0, len(flat), _PIECE))


def count_values(mask: np.ndarray) -> dict[int, int]:
    """The number of pixels of each value that occurs, in rising order of the values."""
    totals: Counter[int] = Counter()
    for piece in pieces(mask):
        if piece.dtype in (np.uint8, np.uint16):
            values = np.flatnonzero(counts := np.bincount(piece))
            counts = counts[values]
        else:
            values, counts = np.unique(piece, return_counts=True)
        totals.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
    return dict(sorted(totals.items()))


@dataclass(frozen=True)
class Mask:
    values: np.ndarray  # [height, width] whole numbers
    repairs: tuple[str, ...] = ()
    is_lossy: bool = False
    palette: Sequence[int] = ()  # the red, green and blue of each value in turn, if the file has a palette


@dataclass(frozen=True)
class MaskDecoder:
    """A palette gives its indices, never its colours. `colors` is for masks that store red, green and blue."""

    max_pixels: int = MAX_PIXELS
    colors: tuple[tuple[Color, int], ...] | None = None

    def decode(self, path: str) -> Mask:
        array, is_lossy, palette = stored_mask(path, self.max_pixels)
        if array.ndim == 2:
            return Mask(array, (), is_lossy, palette)
        if array.shape[2] in (2, 4) and (array[..., -1] == np.iinfo(array.dtype).max).all():
            array = array[..., :-1]
        if array.shape[2] not in (1, 3):
            raise DataError(
                f"{path}: the mask has transparent pixels or {array.shape[2]} bands; save one class number a pixel."
            )
        if array.shape[2] == 1:
            return Mask(np.ascontiguousarray(array[..., 0]), (), is_lossy)
        if self.colors is None and (array[..., 1:] == array[..., :1]).all():
            return Mask(np.ascontiguousarray(array[..., 0]), ("three equal mask channels read as one",), is_lossy)
        return Mask(self._from_colors(path, array), (), is_lossy)

    def _from_colors(self, path: str, array: np.ndarray) -> np.ndarray:
        if array.dtype != np.uint8:
            raise DataError(f"{path}: the mask has three different {array.dtype} bands; save one class number a pixel.")
        packed = pack_colors(array)
        table = {red << 16 | green << 8 | blue: value for (red, green, blue), value in self.colors or ()}
        counts = count_values(packed)
        if unknown := sorted(counts.keys() - table.keys(), key=lambda color: -counts[color]):
            listed = some(f"({c >> 16}, {c >> 8 & 255}, {c & 255}) in {counts[c]:,} pixels" for c in unknown)
            if self.colors is None:
                raise DataError(
                    f"{path}: the mask holds colours instead of class numbers: {listed}; set data.color_table to "
                    "voc, cityscapes, or a file of `name r g b` lines. (If this is the photo, swap it with its mask.)"
                )
            raise DataError(
                f"{path}: has colours that data.color_table lacks: {listed}; add them to the table, or if they are "
                "blended colours along edges, export the masks again as PNG without smoothing."
            )
        colors = np.array(list(counts), np.int32)
        values = np.array([table[color] for color in counts], np.uint16)
        return np.concatenate([values[np.searchsorted(colors, piece)] for piece in pieces(packed)]).reshape(
            packed.shape
        )


BY_COLOR = "palette's indices differ from the colour table's, so its colours were read"


@dataclass(frozen=True)
class PaletteDecoder(MaskDecoder):
    """Reads a palette's colours, if `colors` has all that the mask uses. Some programs number each file's anew."""

    def decode(self, path: str) -> Mask:
        mask = super().decode(path)
        table = dict(self.colors or ())
        used = used_colors(mask, count_values(mask.values)) if mask.palette else {}
        used.pop(_VOID, None)
        if not all(color in table for color in used.values()) or all(table[c] == index for index, c in used.items()):
            return mask
        values = np.arange(256, dtype=np.uint16)
        palette = np.zeros((max(*table.values(), _VOID) + 1, 3), np.uint8)
        for index, color in used.items():
            values[index] = table[color]
            palette[table[color]] = color
        return Mask(values[mask.values], (BY_COLOR,), palette=palette.ravel().tolist())


def used_colors(mask: Mask, values: Iterable[int]) -> dict[int, Color]:
    """Of those values that the mask's palette has. Empty for one that only spells out grey levels."""
    triples = {value: mask.palette[3 * value : 3 * value + 3] for value in values}
    colors = {value: (own[0], own[1], own[2]) for value, own in triples.items() if len(own) == 3}
    return {} if all(color == (value,) * 3 for value, color in colors.items()) and any(colors) else colors


def _solid_values(mask: np.ndarray) -> list[int]:
    """The values that fill a 3x3 patch somewhere. Those that come from blending along an edge do not."""
    across = (mask[:, :-2] == mask[:, 1:-1]) & (mask[:, 2:] == mask[:, 1:-1])
    centre = mask[1:-1, 1:-1]
    solid = across[:-2] & across[1:-1] & across[2:] & (mask[:-2, 1:-1] == centre) & (mask[2:, 1:-1] == centre)
    return list(count_values(centre[solid]))


@dataclass(frozen=True)
class PairProbe:
    """For `readers.scan`: decodes an image and its mask, and returns why they are skipped or what they hold."""

    images: ImageDecoder
    masks: MaskDecoder
    drawn_on: str = "auto"
    version: int = 1

    @classmethod
    def of(cls, config: SegmentationDataConfig, masks: MaskDecoder) -> "PairProbe":
        """Version 1 does not report palettes. It stays, since the stored scans of older runs name it."""
        return cls(config.decoder(), masks, config.masks_drawn_on, config.rules)

    def __call__(self, image_path: str, mask_path: str) -> dict[str, Any]:
        image = self.images.decode(image_path)
        try:
            mask = self.masks.decode(mask_path)
        except BadImage as bad:
            return {"skip": f"mask: {bad.cause}", "detail": bad.detail}
        frame = self._frame(image_path, image, mask.values.shape)
        if frame is None:
            height, width = (image.pixels if self.drawn_on == "stored" else image.upright).shape[:2]
            detail = f"image {width}x{height}, mask {mask.values.shape[1]}x{mask.values.shape[0]}"
            return {"skip": "mask and image differ in size", "detail": detail}
        counts = count_values(mask.values)
        if len(counts) > _MAX_VALUES:
            raise DataError(f"{mask_path}: holds {len(counts):,} different values; is it a mask of class numbers?")
        turned = [f"EXIF rotation, with a mask that fits the {frame} image"] if image.orientation != 1 else []
        return {
            "repairs": [*image.repairs, *mask.repairs, *turned],
            "turn_mask": image.orientation if frame == "stored" else 1,
            "counts": list(counts.items()),
            "solid": _solid_values(mask.values),
            "lossy": mask.is_lossy,
            "digests": [file_digest(image_path), file_digest(mask_path)],
            **({"palette": list(used_colors(mask, counts).items())} if mask.palette and self.version > 1 else {}),
        }

    def _frame(self, path: str, image: Decoded, mask_shape: tuple[int, ...]) -> str | None:
        """Which view of the image the mask was drawn on, or None if it fits neither."""
        stored = image.pixels.shape[:2]
        shapes = {"upright": stored[::-1] if image.orientation >= 5 else stored, "stored": stored}
        fitting = [frame for frame, shape in shapes.items() if shape == mask_shape and self.drawn_on in ("auto", frame)]
        if len(fitting) == 2 and image.orientation != 1:
            raise DataError(
                f"{path}: has EXIF orientation {image.orientation}, and its mask fits both the rotated and the stored "
                "image; set data.masks_drawn_on=upright if the labelling tool rotated the image, or "
                "data.masks_drawn_on=stored if it did not."
            )
        return fitting[0] if fitting else None
