"""A label for each frame, as 50 Salads, Breakfast and GTEA are distributed, and as MS-TCN writes its predictions."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from readers.errors import DataError, some
from readers.files import canonical, list_folder
from readers.reading import Reading
from readers.side_files import DOCUMENTATION, peek
from readers.temporal.annotations import THUMOS_FILE, Annotations, Mark, VideoRecord, by_id
from readers.temporal.settings import TemporalDataConfig
from readers.text.lines import load_lines
from readers.text.rows import LABEL_HEADS, unquote

FRAME_FOLDER = r"ground[_ -]?truth|frame[_ -]?labels"
_PREDICTION_HEADING = "### Frame level recognition: ###"

_TIMES = re.compile(rb'[0-9]"?[ \t,;|]+"?[0-9]')


def _label_files(folder: Path) -> list[Path]:
    names = list_folder(folder)[1]
    return [folder / name for name in names if name.lower().endswith(".txt") and not DOCUMENTATION.fullmatch(name[:-4])]


def holds_frame_labels(folder: Path) -> bool:
    """THUMOS14's text files are named after a class and a subset instead, and have a line `video start end`."""
    files = _label_files(folder)
    return bool(files) and not any(THUMOS_FILE.fullmatch(path.name) and _TIMES.search(peek(path)) for path in files)


def _runs(labels: Sequence[str]) -> Iterator[Mark]:
    first = 0
    for label, frames in groupby(labels):
        stop = first + sum(1 for _ in frames)
        yield Mark(first, stop, label)
        first = stop


def read_runs(path: Path, reading: Reading[TemporalDataConfig]) -> list[Mark]:
    """Each run of one label, in frames. The file has a label a line, or MS-TCN's heading and then all in one line."""
    lines = load_lines(path, reading)
    while lines and not lines[-1].strip():
        lines.pop()
    if lines and lines[0].strip() == _PREDICTION_HEADING:
        lines = " ".join(lines[1:]).split()
    spelt = {line: canonical(" ".join(unquote(line.strip()).split())) for line in set(lines)}
    labels = [spelt[line] for line in lines]
    if "" in labels:
        raise DataError(
            f"{path}, line {labels.index('') + 1}: is empty, but each line is the label of one frame; remove it, or "
            "write `background` for a frame without an action."
        )
    if labels and labels[0].lower() in LABEL_HEADS and labels.count(labels[0]) == 1:
        del labels[0]
    if not labels:
        raise DataError(f"{path}: has no labels; write one line for each frame, or remove the file.")
    marks = list(_runs(labels))
    if len(labels) > 1 and len(set(labels)) == len(labels):
        raise DataError(
            f"{path}: every line differs ({some(labels, 3)}), so these are not frame labels; write only the label on "
            "each frame's line, or give segments as ActivityNet's JSON."
        )
    return marks


def read_frame_labels(folder: Path, reading: Reading[TemporalDataConfig]) -> Annotations:
    fps = reading.config.fps
    entries = []
    for path in _label_files(folder):
        marks = read_runs(path, reading)
        count = int(marks[-1].end)
        duration_s = count / fps if fps else None
        entries.append(
            VideoRecord(canonical(path.stem), str(path), None, marks, duration_s, fps, num_rows=count, num_frames=count)
        )
    return Annotations("a label for each frame", by_id(entries), "steps")
