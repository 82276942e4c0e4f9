"""Whether the palettes of masks agree with each other and with the colour table on what a value means."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from readers.errors import DataError
from readers.images.color_tables import Color, ColorTable
from readers.reading import Reading
from readers.segmentation.masks import MaskDecoder, PaletteDecoder
from readers.segmentation.settings import SegmentationDataConfig

_BY_INDEX = "if the indices are the classes, set data.palette=indices"


class Palettes:
    """Compares the palettes of all masks that are read together."""

    def __init__(self, table: ColorTable | None, reading: Reading[SegmentationDataConfig]) -> None:
        config = reading.config
        self._reading = reading
        self._table = table
        self._known = dict(table.values()) if table else {}
        self._is_checked = config.palette == "auto" and not config.has_first_rules
        is_renumbered = config.value_map is not None or config.label_offset
        kind = PaletteDecoder if table and self._is_checked and not is_renumbered else MaskDecoder
        self.decoder = kind(config.max_pixels, table.values() if table else None)
        self._first: dict[int, tuple[Color, str]] = {}  # by value, its colour and the first mask that has it
        self._read_by_color: str | None = None
        self._unlisted: tuple[Color, str] | None = None

    def add(self, source: Path, mask: str, used: Iterable[tuple[int, Sequence[int]]], is_by_color: bool) -> None:
        """`used` are the mask's values with their colours."""
        self._reading.count_field(source, "masks with a palette", f"read by {'colour' if is_by_color else 'index'}")
        if not self._is_checked:
            return
        self._read_by_color = self._read_by_color or (mask if is_by_color else None)
        for value, (red, green, blue) in used:
            color = (red, green, blue)
            if value == 255:  # void, whatever it looks like
                continue
            if color not in self._known:
                self._unlisted = self._unlisted or (color, mask)
            first_color, first_mask = self._first.setdefault(value, (color, mask))
            if self._table and self._read_by_color and self._unlisted:
                raise DataError(
                    f"{self._read_by_color} numbers its colours differently from {self._table.source}, and that table "
                    f"lacks the colour {self._unlisted[0]} of {self._unlisted[1]}; add that colour, or {_BY_INDEX}."
                )
            if first_color != color:
                table = "add them to data.color_table" if self._table else "set data.color_table to `name r g b` lines"
                raise DataError(
                    f"{source}: the palettes disagree, since index {value} is {first_color} in {first_mask} but "
                    f"{color} in {mask}; if the colours are the classes, {table}, and {_BY_INDEX}."
                )
