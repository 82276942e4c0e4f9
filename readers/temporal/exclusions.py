"""The videos that data.exclude leaves out, and lists beside the data that look meant for it."""

from collections.abc import Collection

from readers.errors import DataError, some
from readers.files import find_declared
from readers.reading import Reading
from readers.side_files import text_files
from readers.splits import split_of_name
from readers.temporal.settings import TemporalDataConfig
from readers.text.split_files import SampleNames, read_entries

_MAX_LIST_BYTES = 1 << 16


def excluded_videos(ids: Collection[str], reading: Reading[TemporalDataConfig]) -> list[str]:
    """An entry that is no video's id may be a file of ids."""
    videos = SampleNames(list(ids))
    excluded = []
    for name in reading.config.exclude:
        if name not in ids and (path := find_declared(reading.folder, name)):
            excluded += [videos.find(cells) or cells[0] for cells, _ in read_entries(path, reading)]
        else:
            excluded.append(name)
    if excluded:
        named = (video if video in ids else f"{video} (not in the data)" for video in excluded)
        reading.note(f"Left out by data.exclude: {', '.join(named)}.")
    return excluded


def block_lists(ids: Collection[str], reading: Reading[TemporalDataConfig]) -> list[str]:
    """A sentence for each file that was not read, and names a few of these videos and nothing else."""
    videos = SampleNames(list(ids))
    sentences = []
    for path in text_files(reading.folder, reading.files):
        if (
            reading.has_used(path)
            or split_of_name(path.name)
            or not path.is_file()
            or path.stat().st_size > _MAX_LIST_BYTES
        ):
            continue
        try:
            entries = read_entries(path, reading.trial())
        except DataError:
            continue  # it is no such list, and is listed as not read
        listed = [name for cells, _ in entries if (name := videos.find(cells))]
        if listed and len(entries) < 2 * len(listed) < len(ids):
            name = reading.short(path)
            sentences.append(
                f"{name} lists {len(listed):,} of the videos ({some(listed, 3)}), but they are still used; to leave "
                f"them out, set data.exclude={name}."
            )
    return sentences
