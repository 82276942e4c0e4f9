"""Reading a whole text file under the settings of its data."""

from collections.abc import Callable
from pathlib import Path

from readers.settings import DataConfig
from readers.text.decoding import RAISE_FILE_LIMIT, Text, read_text


def load_text(
    path: Path,
    config: DataConfig,
    detected: list[str],
    long_lines: bool = False,
    fits: Callable[[str], bool] | None = None,
) -> Text:
    """A guessed encoding is told in `detected`. `fits` is that of `read_text`."""
    line_limit = None if long_lines else config.max_line_bytes
    if limit := getattr(config, "max_file_bytes", None):  # only kinds of data with large files have the setting
        text = read_text(
            path, config.encoding, fits=fits, max_line_bytes=line_limit, max_bytes=limit, size_remedy=RAISE_FILE_LIMIT
        )
    else:
        text = read_text(path, config.encoding, fits=fits, max_line_bytes=line_limit)
    text.tell_encoding(path, detected)
    return text
