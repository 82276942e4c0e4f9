"""Tables of the videos' durations, frame rates and subsets, and completing the annotations from one."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from readers.errors import DataError, some
from readers.reading import Reading
from readers.side_files import peek
from readers.temporal.annotations import VideoRecord, by_id, positive, subset_key
from readers.temporal.settings import TemporalDataConfig
from readers.text.lines import load_lines
from readers.text.rows import Row, number, numbers, split_rows

_INFO_COLUMNS = {
    "id": ("video", "id", "videoid", "videoname", "name"),
    "seconds": ("seconds", "duration", "durationsecond", "durations"),
    "frames": ("numframe", "frames", "numframes", "durationframe"),
    "fps": ("fps", "framerate"),
    "subset": ("subset", "split"),
}


def is_video_info(path: Path) -> bool:
    """Whether a table's header is that of a row for each video, and not for each segment."""
    heads = set(re.split(r"[\t,;|]", re.sub(r"[^a-z\t,;|]", "", peek(path).split(b"\n")[0].decode("latin-1").lower())))
    found = {name for name, known in _INFO_COLUMNS.items() if heads.intersection(known)}
    return "id" in found and bool(found - {"id", "subset"}) and not any("start" in head for head in heads)


def are_apart(first_s: float | None, second_s: float | None) -> bool:
    """Whether two durations are known, and differ by more than rounding explains."""
    return bool(first_s and second_s and abs(first_s - second_s) > 1 + first_s / 20)


def complete(
    entries: Mapping[str, VideoRecord], info: Mapping[str, VideoRecord], reading: Reading[TemporalDataConfig]
) -> None:
    """Fill in what the annotations lack. Where both state a subset, or most durations, they must agree."""
    pairs = [(entry, known) for entry in entries.values() if (known := info.get(entry.id))]
    apart = []
    for entry, known in pairs:
        ours = subset_key(entry.subset)
        theirs = subset_key(known.subset)
        if ours and theirs and ours != theirs and not reading.config.has_first_rules:
            raise DataError(
                f"{entry.place}: is in the subset {entry.subset}, but in {known.subset} according to {known.place}; "
                "correct one, or remove the table's subset column."
            )
        if are_apart(entry.duration_s, known.duration_s):
            apart.append(
                f"{entry.id} lasts {entry.duration_s:g} s, but {known.duration_s:g} s according to {known.place}"
            )
        entry.subset = entry.subset or known.subset
        entry.duration_s = entry.duration_s or known.duration_s
        entry.fps = entry.fps or known.fps
    evidence = f"annotations and table disagree on the durations of {len(apart):,} of {len(pairs):,} videos"
    if 2 * len(apart) > len(pairs) and not reading.config.has_first_rules:
        raise DataError(f"The {evidence}: {apart[0]}; correct one of them, or name the right table in data.video_info.")
    if apart:
        reading.warn(f"{evidence}, so those in the annotations are used: {apart[0]}.")


def read_video_info(path: Path, reading: Reading[TemporalDataConfig]) -> dict[str, VideoRecord]:
    """BSN's CSV or any table with such a header; or without a header, `video seconds` or `video frames seconds`."""
    return by_id(_info_entries(path, split_rows(load_lines(path, reading))))


def _info_entries(path: Path, rows: list[Row]) -> Iterator[VideoRecord]:
    columns, rows = _info_columns(path, rows)
    for row in rows:
        if len(row.fields) <= max(columns.values()):
            raise DataError(
                f"{path}, line {row.line}: has {len(row.fields)} fields, too few for {some(columns)}; complete it."
            )
        cells = {name: row.fields[column] for name, column in columns.items()}
        seconds, frames, fps = (
            positive(numbers(path, row, [cells.get(name) or "nan"], f"the {name}")[0])
            for name in ("seconds", "frames", "fps")
        )
        seconds = seconds or (frames / fps if frames and fps else None)
        fps = frames / seconds if frames and seconds else fps
        yield VideoRecord(cells["id"], f"{path}, line {row.line}", cells.get("subset") or None, [], seconds, fps)


def _info_columns(path: Path, rows: list[Row]) -> tuple[dict[str, int], list[Row]]:
    for position, row in enumerate(rows[:10]):
        heads = [re.sub(r"[^a-z]", "", field.lower()) for field in row.fields]
        columns = {name: at for name, known in _INFO_COLUMNS.items() for at, head in enumerate(heads) if head in known}
        if "id" in columns and len(columns) > 1:
            if repeated := [head for head in heads if head and heads.count(head) > 1]:
                raise DataError(f"{path}, line {row.line}: the column {repeated[0]} is repeated; keep one.")
            return columns, rows[position + 1 :]
    first = rows[0].fields if rows else []
    if len(first) not in (2, 3) or number(first[-1]) is None:
        raise DataError(
            f"{path}: starts with {' '.join(first)[:80]!r}; expected a header with the columns video and seconds "
            "(fps and subset are optional), or lines of `video frames seconds`."
        )
    return ({"id": 0, "seconds": 1} if len(first) == 2 else {"id": 0, "frames": 1, "seconds": 2}), rows
