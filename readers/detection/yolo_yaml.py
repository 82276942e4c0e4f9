"""YOLO's data.yaml: the classes, and where each split's images are. Every value is read as text, and none is run."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from readers.account import NOT_USED
from readers.detection.coco import class_name
from readers.detection.pairing import is_blank
from readers.detection.settings import DetectionDataConfig
from readers.errors import DataError, some
from readers.files import list_folder
from readers.reading import Reading
from readers.side_files import peek
from readers.splits import split_of_name, split_of_word
from readers.text.decoding import open_text
from readers.text.json_files import shown

MAX_CLASSES = 100_000

_USUAL_NAMES = ("data", "dataset")
_NOTHING = ("", "~", "null", "None")
_KNOWN = ("path", "names", "nc", "kpt_shape", "flip_idx", "roboflow", "download")


@dataclass(frozen=True)
class YoloYaml:
    path: Path
    names: list[str] | None
    base: str  # its `path`
    entries: dict[str, list[str]]  # by split: folders of images, or lists of them
    has_keypoints: bool

    def locate(self, entry: str) -> Path | None:
        """From `path` or beside the file. Failing that, the entry is another computer's, or Roboflow's ../train."""
        home = self.path.parent
        if entry.startswith("../") and (home / entry[3:]).exists() and not self.base:
            return home / entry[3:]  # and not a neighbouring set's folder of that name
        bases = [home / self.base, home, home.parent / self.base, home.parent]
        return next(filter(Path.exists, (base / entry for base in bases)), None) or find_by_tail(entry, home)


def find_by_tail(entry: str, folder: Path, exists: Callable[[Path], bool] = Path.exists) -> Path | None:
    """The longest end of a stale path that is in the folder. It keeps the part that names a split."""
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    last = max((at for at, part in enumerate(parts) if split_of_name(part)), default=len(parts) - 1)
    return next(filter(exists, (folder.joinpath(*parts[at:]) for at in range(last + 1))), None)


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _describes_data(path: Path) -> bool:
    keys = set(
        re.findall(rb"(?m)(?:^|[\r{,\xbf\xfe\xff])[ \t\"']*(names|nc|train|val|test)[\"' ]*:", peek(path, 1 << 20))
    )
    is_emptied = path.stem.lower() in _USUAL_NAMES and is_blank(path)
    return is_emptied or b"names" in keys or (b"nc" in keys and len(keys) > 1)


def find_yaml(path: Path) -> Path | None:
    if path.is_file() and is_yaml(path.name):
        return path
    folder = path if path.is_dir() else path.parent
    found = [folder / name for name in list_folder(folder)[1] if is_yaml(name) and _describes_data(folder / name)]
    found = [own for own in found if own.stem.lower() in _USUAL_NAMES] or found
    if len(found) > 1:
        raise DataError(f"{folder}: {some(own.name for own in found)} could each be the data.yaml; give one as --data.")
    return found[0] if found else None


class _TextLoader(yaml.BaseLoader):
    """The base loader knows no tags, and leaves a class called `no` or `010` as it is written."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            repeated = Counter(key.value for key, _ in node.value).most_common(1)[0][0]
            raise yaml.MarkedYAMLError(problem=f"the key {repeated!r} is repeated", problem_mark=node.start_mark)
        return mapping


def read_yaml(path: Path, reading: Reading[DetectionDataConfig]) -> YoloYaml:
    try:
        document = yaml.load(open_text(path, reading).content(), _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise DataError(f"{path}{place}: is not valid YAML ({getattr(error, 'problem', error)}); correct it.") from None
    if not isinstance(document, dict):
        raise DataError(f"{path}: has no keys; expected `train`, `val` and `names`, as YOLO's data.yaml has them.")
    document = {key: value for key, value in document.items() if value and value not in _NOTHING}
    splits = {key: split for key in document if (split := split_of_word(key))}
    entries: dict[str, list[str]] = {}
    for key in sorted(splits, key=lambda key: key != splits[key]):  # `val` before `minival`
        entries.setdefault(splits[key], _paths(document, key, path))
    for key in document:
        if key not in _KNOWN and key not in splits:
            reading.count_field(path, key, NOT_USED)
    reading.count_field(path, "download", "never run", "download" in document)
    base = _paths(document, "path", path)[0] if "path" in document else ""
    return YoloYaml(path, _names(document, path), base, entries, "kpt_shape" in document)


def _paths(document: dict[str, Any], key: str, path: Path) -> list[str]:
    values = document[key] if isinstance(document[key], list) else [document[key]]
    if not all(isinstance(value, str) for value in values):
        raise DataError(f"{path}: `{key}` is neither a path nor a list of paths; correct it.")
    return [value.replace("\\", "/") for value in values]


def _names(document: dict[str, Any], path: Path) -> list[str] | None:
    names = document.get("names")
    count = document.get("nc")
    if count is not None and not (isinstance(count, str) and count.isdecimal() and float(count) <= MAX_CLASSES):
        raise DataError(f"{path}: `nc` is not the number of classes; correct or remove it.")
    if names is None:
        return None if count is None else list(map(str, range(int(count))))
    if isinstance(names, dict):
        if names.keys() != set(map(str, range(len(names)))):
            raise DataError(
                f"{path}: `names` has the numbers {some(names)}; number the classes 0, 1, 2, ... as the labels do."
            )
        names = [names[str(number)] for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        found = f", not {shown(names)}" if isinstance(names, str) else ""
        raise DataError(f"{path}: `names` must be a list such as [cat, dog], or numbers with names{found}; correct it.")
    if count is not None and int(count) != len(names):
        raise DataError(f"{path}: `nc` is {count}, but `names` has {len(names)} classes; make them agree.")
    return list(map(class_name, names))
