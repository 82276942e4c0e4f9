"""Which format a data set's annotations are read in."""

from pathlib import Path

from readers.detection.layout import JsonLayout, find_json, holds_json
from readers.detection.pairing import DataFiles, FileLayout
from readers.detection.settings import DetectionDataConfig
from readers.detection.voc_layout import find_voc
from readers.errors import DataError
from readers.reading import Reading

Layout = JsonLayout | FileLayout


def find_layout(
    path: Path, reading: Reading[DetectionDataConfig], wanted: tuple[str, ...], needs_masks: bool
) -> Layout:
    if not path.exists():
        raise DataError(f"{path}: does not exist; check --data.")
    config = reading.config
    if holds_json(path, config):
        return find_json(path, config, wanted)
    files = DataFiles(path if path.is_dir() else path.parent, config.image_dir)
    return find_voc(path, files, config, wanted) or find_json(path, config, wanted)
