"""Recognising other toolkits' formats, so that an error can name what a folder holds."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from readers.errors import DataError
from readers.side_files import DOCUMENTATION, files_around, peek, suffix_of

_COCO = "COCO annotations"
_LABELME = "LabelMe files"
_VOC = "Pascal VOC XML"
_YOLO = "YOLO labels"
DETECTION_FORMATS = (_COCO, _LABELME, _VOC, _YOLO)

_ARCHIVE = "an archive"
_TO_COCO = "for detection, convert that to COCO JSON, Pascal VOC XML or YOLO text"
_TO_TABLE = "export it as a CSV table or as plain text, whichever this task reads"
_TO_IMAGES = "save each image as a PNG or JPEG file"
_TO_TEXTS = "export the text alone, with one sentence per line"
_DETECT = "use a detection config, such as -c mask_rcnn"
_DECIMAL = rb"[ \t]+-?[0-9]*\.?[0-9]+(?:e-?[0-9]+)?"
_ACTIONS_HEADER = rb"(?i)\A(?:[^\n]*\bactions,length|(?=[^\n]*video)(?=[^\n]*start)[^\n]*(?:end|stop))"
_NUM_TRIED = 3  # of each folder's files with one suffix


class _Format(NamedTuple):
    name: str
    suffixes: str
    content: bytes | None  # a pattern to look for at the start of the file
    remedy: str


_FORMATS = (
    _Format(_VOC, ".xml", rb"<annotation[\s>]", _DETECT),
    _Format("CVAT XML", ".xml", rb"<annotations>", "export the task from CVAT as COCO 1.0"),
    _Format(_YOLO, ".txt", rb"\A[0-9]+(?:[ \t]+[01]?\.[0-9e-]+|[ \t]+[01]){4,}\s*$", _DETECT),
    _Format("KITTI labels", ".txt", rb"\A[A-Za-z_]+(?:%s){14}" % _DECIMAL, _TO_COCO),
    _Format("DOTA's oriented boxes", ".txt", rb"^[0-9.]+(?:%s){7} +[a-z-]+ +[0-2]\s*$" % _DECIMAL, _TO_COCO),
    _Format("a table of boxes", ".csv", rb"(?i)\A[^\n]*\bx_?min\b[^\n]*\by_?max\b", _TO_COCO),
    _Format("a table of actions", ".csv", _ACTIONS_HEADER, "for localisation, write it as ActivityNet's JSON"),
    _Format("a Label Studio export", ".json", rb'"from_name"|"(?:rectangle|polygon)labels"', "export it as COCO"),
    _Format("VGG Image Annotator JSON", ".json", rb'"shape_attributes"|"_via_', _TO_COCO),
    _Format("CreateML JSON", ".json", rb'"coordinates"\s*:\s*\{\s*"x"', _TO_COCO),
    _Format("Supervisely JSON", ".json", rb'"classTitle"', _TO_COCO),
    _Format(_LABELME, ".json", rb'"shapes"\s*:', _DETECT),
    _Format(_COCO, ".json", rb'"(?:file_name|supercategory|iscrowd)"\s*:', _DETECT),
    _Format("JSON Lines", ".json", rb"\A\{.*\}\s*\n\{", _TO_TABLE),
    _Format("JSON Lines", ".jsonl .ndjson", None, _TO_TABLE),
    _Format("Parquet or Arrow", ".parquet .arrow .feather", None, _TO_TABLE),
    _Format("a spreadsheet", ".xlsx .xls .ods", None, "save the sheet as CSV"),
    _Format("a Monash or sktime series", ".tsf .ts .arff", rb"(?i)^@(?:attribute|data|problemname)", _TO_TABLE),
    _Format("TMX or XLIFF", ".tmx .xlf .xliff", None, _TO_TEXTS),
    _Format("SGML or XML of WMT or IWSLT", ".sgm .xml", rb"<seg id", _TO_TEXTS),
    _Format("TFRecord", ".tfrecord .tfrecords .record", None, _TO_IMAGES),
    _Format("LMDB or RecordIO", ".mdb .lmdb .rec", None, _TO_IMAGES),
    _Format("MNIST's IDX", ".idx3-ubyte ", rb"\A\x08\x03", _TO_IMAGES),
    _Format("CIFAR's batches", " ", rb"batch_label|fine_labels", _TO_IMAGES),
    _Format("NIfTI or DICOM", ".nii .dcm .nrrd .mha", None, "save each slice as a PNG file"),
    _Format("PyTorch tensors", ".pt .pth", None, "save each as an array with numpy.save"),
    _Format(
        "videos",
        ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .wmv .flv",
        None,
        "extract features from them for localisation, or save their frames as images",
    ),
    _Format(_ARCHIVE, ".zip .tar .tgz .7z .rar", None, "unpack it"),
)


def _samples(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for inner, names in files_around(path, is_whole_data=True).items():
        by_suffix: dict[str, list[str]] = {}
        for name in sorted(name for name in names if not DOCUMENTATION.search(name)):
            by_suffix.setdefault(suffix_of(name), []).append(name)
        yield from (path / inner / name for own in by_suffix.values() for name in own[:_NUM_TRIED])


def other_format(path: Path, own: Collection[str] = ()) -> str | None:
    """A sentence on the known format that a file has, or that a folder holds. `own` are those that the task reads."""
    files = [(file, suffix_of(file)) for file in _samples(path)]
    if any(file.parent != path and file != path for file, _ in files):
        own = (*own, _ARCHIVE)  # it is probably unpacked already
    for name, suffixes, content, remedy in _FORMATS:
        for file in (file for file, suffix in files if suffix in suffixes.split(" ") and name not in own):
            if content is None or re.search(content, peek(file), re.MULTILINE):
                example = "" if file == path else f" ({file.relative_to(path).as_posix()})"
                return f"{path}: holds {name}{example}, which this task does not read; {remedy}."
    return None


def unrecognised(path: Path, message: str, own: Collection[str] = ()) -> DataError:
    """For a reader that does not find its layout at `path`. A known format there is named first."""
    known = other_format(path, own)
    return DataError(f"{known}\n{message}" if known else message)
