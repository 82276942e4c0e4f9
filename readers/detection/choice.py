"""Which format a data set's annotations are read in."""

from pathlib import Path

from readers.detection.layout import JsonLayout, find_json, holds_json
from readers.detection.pairing import DataFiles, FileLayout
from readers.detection.png_layout import find_masks
from readers.detection.settings import DetectionDataConfig
from readers.detection.voc_layout import find_voc
from readers.detection.yolo_layout import find_yolo
from readers.errors import DataError
from readers.reading import Reading

Layout = JsonLayout | FileLayout

_FINDERS = {"voc": find_voc, "yolo": find_yolo, "masks": find_masks}
_NAMES = {"voc": "Pascal VOC XML files", "yolo": "YOLO labels", "masks": "PNG masks named after their images"}


def find_layout(
    path: Path, reading: Reading[DetectionDataConfig], wanted: tuple[str, ...], needs_masks: bool
) -> Layout:
    """COCO and LabelMe come first. Among the other formats, a model with masks prefers those that have masks."""
    if not path.exists():
        raise DataError(f"{path}: does not exist; check --data.")
    config = reading.config
    if config.layout == "json" or (config.layout == "auto" and holds_json(path, config)):
        return find_json(path, config, wanted)
    files = DataFiles(_root(path), config.image_dir)
    order = ("masks", "yolo", "voc") if needs_masks else ("voc", "yolo", "masks")
    for name in order if config.layout == "auto" else (config.layout,):
        if layout := _FINDERS[name](path, files, reading, wanted):
            return layout
    if config.layout != "auto":
        raise DataError(f"{path}: has no {_NAMES[config.layout]}; correct --data, or set data.layout=auto.")
    return find_json(path, config, wanted)  # raises an error that says what the folder holds


def _root(path: Path) -> Path:
    """A list in ImageSets/ belongs to the folder above that."""
    if path.is_dir():
        return path
    return next((folder.parent for folder in path.parents[:2] if folder.name.lower() == "imagesets"), path.parent)
