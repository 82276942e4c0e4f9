"""A split's pairs before any file is opened, and lists of them: an image's path and its mask's on each line."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from readers.errors import DataError
from readers.files import PathResolver, path_repair
from readers.findings import Findings
from readers.images.decode import has_image_suffix
from readers.images.lists import MENTIONS_IMAGE, count_other_columns, mostly_missing, note_heading, split_fields
from readers.reading import Reading
from readers.settings import DataConfig
from readers.text.rows import MAX_HEADER_LINES, filled_lines, unquote


@dataclass
class PairListing:
    source: Path  # the folder or list file, for messages
    root: Path
    pairs: list[tuple[str, str]] = field(default_factory=list)  # image and mask, from `root`
    lone_masks: list[str] = field(default_factory=list)  # whose image is missing or unusable
    mask_of: dict[str, str] = field(default_factory=dict)  # those of them whose image has a name
    findings: Findings = field(default_factory=Findings)
    raw_cityscapes: bool = False  # the masks are Cityscapes' labelIds


_GAP = re.compile(r"[\s,;|]+")
_MASK_HEAD = re.compile(r"(?i)mask|label|annot|\bgt|seg|target|标签|标注|掩")
_IMAGE_HEAD = re.compile(r"(?i)image|img|photo|input|图")
_LABELLED = re.compile(rf"{MENTIONS_IMAGE.pattern}[\s,;|]+[\w -]+$")
_CLASSIFY = (
    "that is a label, so this list is for a classifier, such as -c resnet50; for segmentation, give the path of each "
    "image's mask."
)
_MAX_LINE = 8192  # two paths of the greatest length


class PairRow(NamedTuple):
    line: int
    image: str
    mask: str


def _possible_pairs(line: str) -> list[tuple[str, str]]:
    """Every way to find two image paths in the line, those with a hard separator first."""
    columns = [split_fields(line, separator) for separator in "\t,;|" if separator in line]
    line = line.strip(",;| \t")
    halves = [[unquote(line[: gap.start()]), unquote(line[gap.end() :])] for gap in _GAP.finditer(line)]
    paths = ([field.replace("\\", "/") for field in fields if has_image_suffix(field)] for fields in columns + halves)
    return list(dict.fromkeys((found[0], found[1]) for found in paths if len(found) == 2))


def _mask_comes_first(header: str) -> bool:
    heads = [head for head in re.split(r"[\t,;|]" if re.search(r"[\t,;|]", header) else " ", header) if head.strip()]
    if len(heads) < 2 or (len(heads) > 2 and " " in header and not re.search(r"[\t,;|]", header)):
        return False  # a title
    kinds = [bool(_MASK_HEAD.search(head)) for head in heads if _MASK_HEAD.search(head) or _IMAGE_HEAD.search(head)]
    return kinds == [True, False]


def parse_pairs(source: Path, lines: Sequence[str], is_file: Callable[[str], bool]) -> tuple[list[PairRow], list[str]]:
    """The rows, and the header or title lines. An ambiguous line is split so that both files exist."""
    rows: list[PairRow] = []
    heading: list[str] = []
    step = 1
    for number, line in filled_lines(lines):
        pairs = _possible_pairs(line) if len(line) <= _MAX_LINE else []
        if len(pairs) > 1 or line.startswith("#"):
            existing = [pair for pair in pairs if all(map(is_file, pair))]
            if len(existing) > 1:
                raise DataError(
                    f"{source}, line {number}: can be split as {existing[0]} or as {existing[1]}, and all these files "
                    "exist; put a tab between the two paths, or quote them."
                )
            if not existing and line.startswith("#"):
                continue
            pairs = existing or pairs
        if pairs:
            rows.append(PairRow(number, *pairs[0][::step]))
        elif not rows and len(heading) < MAX_HEADER_LINES and not MENTIONS_IMAGE.search(line):
            heading.append(line)
            step = -1 if _mask_comes_first(line) else 1
        else:
            raise DataError(
                f"{source}, line {number}: expected an image's path and then its mask's, found {line[:120]!r}; "
                + (
                    "complete or remove the line (is the file truncated?)."
                    if rows or not _LABELLED.search(line)
                    else _CLASSIFY
                )
            )
    if not rows:
        raise DataError(f"{source}: no line names an image and its mask; write one `image mask` pair a line.")
    return rows, heading


def _count_other_columns(
    source: Path, heading: Sequence[str], line: str, num_rows: int, reading: Reading[DataConfig]
) -> None:
    if not heading:
        return
    for separator in "\t,;|":
        heads, fields = (split_fields(text, separator) for text in (heading[-1], line))
        if len(heads) == len(fields) > 2:
            paths = [at for at, field in enumerate(fields) if has_image_suffix(field)]
            count_other_columns(source, heads, paths, num_rows, reading)


def list_pairs(source: Path, lines: Sequence[str], root: Path, reading: Reading[DataConfig]) -> PairListing:
    resolver = PathResolver(root)
    listing = PairListing(source, root)
    rows, heading = parse_pairs(source, lines, lambda name: resolver.resolve(name) is not None)
    note_heading(source, heading, reading)
    _count_other_columns(source, heading, lines[rows[0].line - 1], len(rows), reading)
    missing: list[tuple[int, str]] = []
    first: dict[str, tuple[int, str]] = {}
    columns = [[posixpath.normpath(row.image) for row in rows], [posixpath.normpath(row.mask) for row in rows]]
    found = [resolver.resolve_all(names, not reading.config.has_first_rules) for names in columns]
    for row, written, image, mask in zip(rows, zip(*columns, strict=True), found[0], found[1], strict=True):
        where = f"{source.name} line {row.line}"
        if image is None or mask is None:
            missing.append((row.line, written[image is not None]))
            listing.findings.lose(written[0], "missing file", f"{where} ({missing[-1][1]})")
            if mask is not None:
                listing.lone_masks.append(mask)
                listing.mask_of[written[0]] = mask
            continue
        if image == mask:
            raise DataError(f"{source}, line {row.line}: {image} is given as its own mask; correct the line.")
        line, first_mask = first.setdefault(image, (row.line, mask))
        if first_mask != mask:
            raise DataError(
                f"{source}, lines {line} and {row.line}: {image} has two masks, {first_mask} and {mask}; keep one."
            )
        if line != row.line:
            listing.findings.warn("repeated path kept", f"{source.name} lines {line} and {row.line}")
        if repair := path_repair(written[0], image) or path_repair(written[1], mask):
            listing.findings.repair(repair, f"{where} ({image}, {mask})")
        listing.pairs.append((image, mask))
    if 2 * len(missing) > len(rows):
        line, name = missing[0]
        raise mostly_missing(source, f"{len(missing)} of {len(rows)} lines name a missing file", name, line, resolver)
    return listing
