"""Where the names and colours of the classes come from."""

import re
from dataclasses import replace
from pathlib import Path

from readers.errors import DataError
from readers.files import declared_path, first_named
from readers.reading import Reading
from readers.segmentation.colors import BUILT_IN, CITYSCAPES, VOC, Color, ColorTable, distinct_colors, parse_color_table
from readers.segmentation.lists import PairListing
from readers.segmentation.settings import SegmentationDataConfig
from readers.text.class_lists import CLASS_LISTS, ClassList, read_class_list
from readers.text.lines import load_lines

_CLASS_LISTS = (*CLASS_LISTS, "class_names.txt")
_COLOR_TABLES = ("labelmap.txt", "class_dict.csv", "label_colors.txt")
_VOC_IMAGE = re.compile(r"JPEGImages/20(0[7-9]|1[0-2])_[0-9]{6}\.jpg$")


def find_color_table(root: Path, reading: Reading[SegmentationDataConfig]) -> ColorTable | None:
    config = reading.config
    if config.color_table in BUILT_IN:
        return BUILT_IN[str(config.color_table)]
    if (name := config.color_table or first_named(root, _COLOR_TABLES)) is None:
        return None
    if config.color_table is None:
        reading.note(f"{name} gives the colours of colour-coded masks (data.color_table).")
    path = declared_path(root, name)
    return parse_color_table(path, load_lines(path, reading))


def find_classes(
    root: Path, listing: PairListing, table: ColorTable | None, reading: Reading[SegmentationDataConfig]
) -> ClassList | None:
    """From a class list, else the colour table, else the benchmark that the files belong to."""
    config = reading.config
    if name := config.class_list or first_named(root, _CLASS_LISTS):
        found = read_class_list(declared_path(root, name), reading)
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
        elif all(_VOC_IMAGE.search(image) for image, _ in listing.pairs):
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
