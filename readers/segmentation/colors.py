"""Finding the names and colours of the classes: in class lists, in colour tables, or by the public benchmark."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from readers.errors import DataError
from readers.files import declared_path, first_named
from readers.images.color_tables import (
    BUILT_IN,
    CITYSCAPES,
    COLOR_TABLES,
    VOC,
    VOC_IMAGE,
    Color,
    ColorTable,
    distinct_colors,
    parse_color_table,
)
from readers.reading import Reading
from readers.segmentation.lists import PairListing
from readers.segmentation.settings import SegmentationDataConfig
from readers.side_files import text_files
from readers.text.class_lists import ClassList, read_class_list
from readers.text.class_search import CLASS_LISTS, ClassSearch
from readers.text.lines import load_lines

_CLASS_LISTS = (*CLASS_LISTS, "class_names.txt")
_NAMED_LIKE_TABLE = re.compile("(?i)colou?r|palette|class|label")


def find_color_table(root: Path, reading: Reading[SegmentationDataConfig]) -> ColorTable | None:
    config = reading.config
    if config.color_table in BUILT_IN:
        return BUILT_IN[str(config.color_table)]
    if (name := config.color_table or first_named(root, COLOR_TABLES) or _table_by_content(reading)) is None:
        return None
    if config.color_table is None:
        reading.note(f"{Path(name).name} gives the colours of colour-coded masks (data.color_table).")
    path = declared_path(root, name)
    return parse_color_table(path, load_lines(path, reading))


def _table_by_content(reading: Reading[SegmentationDataConfig]) -> str | None:
    """The only file beside the data that is named like a colour table and parses as one."""
    if reading.config.has_first_rules:
        return None
    found = []
    for path in text_files(reading.folder, reading.files):
        if _NAMED_LIKE_TABLE.search(path.name) and path.name.lower() not in _CLASS_LISTS:
            with suppress(DataError):  # not a colour table; it is reported as an unread file
                table = parse_color_table(path, load_lines(path, reading.trial()))
                if len(table.names) > 1:
                    found.append(str(path))
    return found[0] if len(found) == 1 else None


def find_classes(
    root: Path,
    listing: PairListing,
    values: Collection[int],
    table: ColorTable | None,
    reading: Reading[SegmentationDataConfig],
) -> ClassList | None:
    """From a class list, else the colour table, else the benchmark that the files belong to.

    `values` are the class numbers in the masks, which a list of an unusual name must fit.
    """
    config = reading.config
    search = ClassSearch([root], reading, _CLASS_LISTS)
    found = read_class_list(declared_path(root, config.class_list), reading) if config.class_list else search.named()
    if found := found or (None if table else search.fitting([str(value) for value in values if value >= 0])):
        if found.first_index > config.label_offset:
            raise DataError(
                f"{found.source}: classes are numbered from {found.first_index}; if the masks are too, set "
                f"data.label_offset={found.first_index}, and otherwise renumber the list from 0."
            )
        if found.names[0] == "__ignore__":  # LabelMe's name for -1
            found = replace(found, names=found.names[1:])
        if table is not None and set(table.names) == set(found.names) and list(table.names) != list(found.names):
            raise DataError(f"{found.source} and {table.source} order the classes differently; make them agree.")
        return found
    if table is None:
        if config.value_map == "cityscapes" or all("_gtFine_label" in mask for _, mask in listing.pairs):
            table = CITYSCAPES
        elif all(VOC_IMAGE.search(image) for image, _ in listing.pairs):
            table = VOC
        if table is None or not listing.pairs or isinstance(config.value_map, dict):
            return None
        reading.note(f"There is no class list, so the classes are those of {table.source} (data.class_list).")
    return ClassList(table.source, table.names)


def class_colors(classes: ClassList, table: ColorTable | None) -> tuple[Color, ...]:
    """For drawing predictions."""
    for known in (table, CITYSCAPES):
        if known is not None and known.names == tuple(classes.names):
            return known.colors
    return distinct_colors(len(classes.names))
