"""Finding the Pascal VOC files of each split: by PaddleDetection's lists, by ImageSets/Main, or by their folders."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.detection.coco import ObjectListing
from readers.detection.image_sets import Division, home_of, image_sets, listed_samples
from readers.detection.pairing import DataFiles, FileLayout, evenly_spaced, skip_unannotated
from readers.detection.settings import DetectionDataConfig
from readers.detection.voc import VocEntry, VocReader
from readers.errors import DataError, some
from readers.files import PathResolver
from readers.findings import Findings
from readers.images.decode import IMAGE_SUFFIXES
from readers.reading import Reading
from readers.side_files import peek
from readers.text.lines import load_lines
from readers.text.rows import filled_lines

_PAIR = re.compile(rf"(?i)\"?(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))[\"\s,;|]+(.+\.xml)[\"\s,;|]*")
_NUM_SNIFFED = 20


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")


def _lists_pairs(path: Path) -> bool:
    return b".xml" in peek(path).lower()


def _is_voc(path: Path) -> bool:
    return re.search(rb"<annotation[\s>/]", peek(path)) is not None


def find_voc(
    path: Path, files: DataFiles, reading: Reading[DetectionDataConfig], wanted: Sequence[str]
) -> FileLayout | None:
    """`path` is the data as it was given: the root of `files`, or one list."""
    if path.is_file() and _is_xml(path.name) and _is_voc(path):
        raise DataError(
            f"{path}: is one image's Pascal VOC file; give the folder that holds all the XML files and images."
        )
    if path.is_file() and path.suffix.lower() != ".txt":
        return None
    xml_files = list(filter(_is_xml, files.names))
    if not any(_is_voc(files.root / name) for name in evenly_spaced(xml_files, _NUM_SNIFFED)):
        return None
    beside = [name for name in files.names if "/" not in name and name.lower().endswith(".txt")]
    lists = [name for name in beside if _lists_pairs(files.root / name)] or image_sets(files, "main")
    return Division(_VocData(VocReader(files, xml_files)), files, xml_files, lists).layout(path, reading.config, wanted)


@dataclass(frozen=True)
class _VocData:
    reader: VocReader

    def read_files(self, names: Sequence[str], reading: Reading[DetectionDataConfig]) -> ObjectListing:
        files = self.reader.files
        names = list(filter(_is_xml, names))
        folder = files.folder_of(names)
        reading.note(f"Found {len(names):,} Pascal VOC files in {files.shown(folder)}.")
        listing = self.reader.read(folder, [VocEntry(name) for name in names], Findings(), reading)
        skip_unannotated(listing, files.images, self.reader.xml_files, "image without an XML file")
        return listing

    def read_lists(
        self, lists: Sequence[str], without: Sequence[str], reading: Reading[DetectionDataConfig]
    ) -> ObjectListing:
        findings = Findings()
        by_list = {name: _entries(self.reader, name, findings, reading) for name in lists}
        if labelled := {name: own for name, own in by_list.items() if any(entry.xml for entry in own)}:
            by_list = labelled  # VOC2012's test list has no annotations, and VOC2007's has
        left_out = {entry.xml for name in without for entry in _entries(self.reader, name, Findings(), reading)}
        entries = [entry for own in by_list.values() for entry in own if entry.xml not in left_out]
        exception = f", without those of {some(without)}" if without else ""
        reading.note(f"Found {len(entries):,} Pascal VOC files listed in {some(by_list)}{exception}.")
        return self.reader.read(self.reader.files.root / next(iter(by_list)), entries, findings, reading)


def _entries(reader: VocReader, name: str, findings: Findings, reading: Reading[DetectionDataConfig]) -> list[VocEntry]:
    files = reader.files
    if _lists_pairs(files.root / name) and (pairs := _pairs(files, name, findings, reading)):
        return pairs
    lines = listed_samples(name, reader.xml_files, files.root, reading)
    if not any(xml for _, xml in lines):
        if images := [image for _, image in listed_samples(name, files.images, files.root, reading) if image]:
            return [VocEntry(None, image) for image in images]
        raise DataError(
            f"{files.root / name}: its lines, such as {some((line for line, _ in lines), 2)}, name no XML file in "
            f"{files.root / home_of(name)}; each line must be a file name, or the paths of an image and its XML file."
        )
    for line, xml in lines:
        if xml is None:
            findings.skip("listed image without an XML file", f"{name} ({line})")
    return [VocEntry(xml) for _, xml in lines if xml]


def _pairs(files: DataFiles, name: str, findings: Findings, reading: Reading[DetectionDataConfig]) -> list[VocEntry]:
    """PaddleDetection's lines: an image and its XML file. Empty for a list of another kind."""
    lines = list(filled_lines(load_lines(files.root / name, reading)))
    matches = {number: match for number, line in lines if (match := _PAIR.fullmatch(line.replace("\\", "/")))}
    for number, line in lines:
        if matches and number not in matches and number > min(matches):  # those above are a title
            raise DataError(
                f"{files.root / name}, line {number}: expected an image and its XML file, found {line[:120]!r}; "
                "correct or remove the line."
            )
    resolver = PathResolver(files.root)
    written = [[posixpath.normpath(match[column]) for match in matches.values()] for column in (1, 2)]
    entries = []
    for number, listed, image, xml in zip(matches, written[0], *map(resolver.resolve_all, written), strict=True):
        if xml is None:
            findings.skip("listed image without an XML file", f"{name} line {number}")
            continue
        if image is not None and image != listed:
            findings.repair("image found under another path", f"{listed} ({image})")
        entries.append(VocEntry(xml, image))
    return entries
