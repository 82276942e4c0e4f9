"""Bytes to text, for every list, table, corpus and config."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError, unreadable

MAX_LINE_BYTES = 1 << 20
MAX_FILE_BYTES = 4 << 30
RAISE_FILE_LIMIT = "if it is the right file, raise data.max_file_bytes."
SET_ENCODING = "save it as UTF-8 or set data.encoding"

_MARKS = (  # UTF-32 first: its little-endian mark begins like UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_IMPOSTORS = (
    (rb"PK\x03\x04", "a zip archive or spreadsheet"),
    (rb"\x1f\x8b", "a gzip archive"),
    (rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar", "an archive"),
    (rb"\xd0\xcf\x11\xe0", "an Office document"),
    (rb"%PDF-", "a PDF document"),
    (rb"\x89PNG|\xff\xd8\xff", "an image"),
    (rb"(?:\xef\xbb\xbf)?\s*<(?i:!doctype html|html[\s>]|head>|body[\s>])", "a web page"),
    (rb"version https://git-lfs", "a Git LFS pointer"),
)
_LEGACY = ("gb18030", "cp1252")


@dataclass(frozen=True)
class Text:
    content: str
    guessed_encoding: str | None = None  # set when the user should be told of the choice

    def tell_encoding(self, path: Path, detected: list[str]) -> None:
        note = f"{path.name} is not UTF-8 and was read as {self.guessed_encoding} (data.encoding)."
        if self.guessed_encoding and note not in detected:
            detected.append(note)

    def lines(self) -> list[str]:
        """Lines without their ends. Unlike `str.splitlines`, a Unicode separator starts no line."""
        lines = self.content.split("\n" if "\n" in self.content else "\r")
        if lines[-1] == "":
            lines.pop()
        return [line.removesuffix("\r") for line in lines]


def impostor(head: bytes) -> str | None:
    """What a file really is, if its first bytes show that it is not data, such as 'a web page'."""
    return next((what for pattern, what in _IMPOSTORS if re.match(pattern, head, re.DOTALL)), None)


def refuse_impostor(path: Path, content: bytes) -> None:
    if what := impostor(content[:512]):
        raise DataError(f"{path}: starts like {what}, not like text; download, unpack or export it as text.")


def nul_byte(path: Path, line: int, remedy: str = SET_ENCODING) -> DataError:
    return DataError(
        f"{path}, line {line}: found a NUL byte, so this is binary data or UTF-16 without a byte-order mark; {remedy}."
    )


def long_line(path: Path, line: int, limit: int) -> DataError:
    return DataError(
        f"{path}, line {line}: the line is over {limit:,} bytes long; break it up or raise data.max_line_bytes."
    )


def empty_file(path: Path) -> DataError:
    return DataError(f"{path}: the file is empty; write or download it again.")


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark declares."""
    return next((name for mark, name in _MARKS if head.startswith(mark)), None)


def read_text(
    path: Path,
    encoding: str | None = None,
    *,
    fits: Callable[[str], bool] | None = None,
    max_bytes: int = MAX_FILE_BYTES,
    max_line_bytes: int | None = MAX_LINE_BYTES,
    encoding_remedy: str = SET_ENCODING,
    size_remedy: str = "is it the right file?",
) -> Text:
    """Read a text file whatever the system's locale.

    `fits` says whether a trial decoding makes sense (in a path list: whether the paths exist).
    Without it, a legacy encoding is chosen only if the result reads as Chinese or as Western text.
    """
    raw = _read_bytes(path, max_bytes, max_line_bytes, size_remedy)
    refuse_impostor(path, raw)
    if max_line_bytes is not None:
        _check_line_length(path, raw, max_line_bytes)
    declared = marked_encoding(raw) or encoding
    try:
        text = Text(raw.decode(declared or "utf-8").removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        guess = None if declared else guess_legacy(raw, fits)
        if guess is None:
            line = raw[: error.start].decode(declared or "utf-8", "replace").count("\n") + 1
            cut = "is cut off inside a character or " if error.end == len(raw) else ""
            raise DataError(
                f"{path}, line {line}: the file {cut}is not {declared or 'UTF-8'} text "
                f"(bytes {raw[error.start : error.start + 4].hex(' ')}); {encoding_remedy}."
            ) from None
        text = guess
    else:
        # Short GBK words can happen to be valid UTF-8.
        if fits is not None and not declared and not raw.isascii() and not fits(text.content):
            fitting = [legacy for legacy in _legacy_readings(raw) if fits(legacy.content)]
            text = fitting[0] if len(fitting) == 1 else text
    if (position := text.content.find("\0")) >= 0:
        raise nul_byte(path, text.content.count("\n", 0, position) + 1, encoding_remedy)
    if not text.content.strip():
        raise empty_file(path)
    return text


def _read_bytes(path: Path, max_bytes: int, max_line_bytes: int | None, remedy: str) -> bytes:
    """Stops early inside a line that is sure to be refused."""
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise DataError(f"{path}: {size:,} bytes is over the limit of {max_bytes:,}; {remedy}")
        if max_line_bytes is None or size <= max_line_bytes:
            return path.read_bytes()
        blocks = []
        with path.open("rb") as file:
            while block := file.read(max_line_bytes + 1):
                blocks.append(block)
                if b"\n" not in block and b"\r" not in block:
                    break
        return b"".join(blocks)
    except OSError as error:
        raise unreadable(path, error) from error


def _check_line_length(path: Path, raw: bytes, limit: int) -> None:
    start, end_of_line = 0, b"\n" if b"\n" in raw else b"\r"
    while len(raw) - start > limit:
        end = raw.rfind(end_of_line, start, start + limit + 1)
        if end < 0:
            raise long_line(path, raw.count(end_of_line, 0, start) + 1, limit)
        start = end + 1


def _legacy_readings(raw: bytes) -> list[Text]:
    return [Text(content, name) for name in _LEGACY if (content := _decoded(raw, name)) is not None]


def guess_legacy(raw: bytes, fits: Callable[[str], bool] | None = None) -> Text | None:
    """Bytes that are not UTF-8, as GB18030 or Windows-1252 if exactly one of them clearly fits."""
    candidates = _legacy_readings(raw)
    if fits is not None and len(fitting := [text for text in candidates if fits(text.content)]) < 2:
        return fitting[0] if fitting else None
    foreign = [line for line in raw.split(b"\n") if not line.isascii()]
    if 2 * sum(_decoded(line, "utf-8") is not None for line in foreign) >= len(foreign):
        return None  # damaged UTF-8, which a legacy encoding would turn into nonsense
    reads_well = {"gb18030": _reads_as_chinese, "cp1252": _reads_as_western}
    fitting = [text for text in candidates if reads_well[str(text.guessed_encoding)](text.content)]
    return fitting[0] if len(fitting) == 1 else None


def _decoded(raw: bytes, encoding: str) -> str | None:
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError:
        return None


def _reads_as_chinese(content: str) -> bool:
    """Nearly all characters are everyday ones (GB2312). Western bytes pair up into rare ones, inside Latin words."""
    foreign = [char for char in content if not char.isascii()]
    common = sum(len(char.encode("gb2312", "ignore")) == 2 for char in foreign)
    embedded = len(re.findall(r"(?<=[A-Za-z])[^\x00-\x7f](?=[a-z])", content))
    return common >= 0.9 * len(foreign) and 2 * embedded < len(foreign)


def _reads_as_western(content: str) -> bool:
    """Accents come alone or in pairs inside words. Chinese bytes give runs of accents and symbols."""
    runs = list(re.finditer(r"[^\x00-\x7f]+", content))

    def plausible(run: re.Match[str]) -> bool:
        neighbours = content[max(run.start() - 1, 0) : run.start()] + content[run.end() : run.end() + 1]
        in_word = run[0].isalpha() and run[0].islower() and any(char.isalpha() for char in neighbours)
        return len(run[0]) == 1 or (len(run[0]) == 2 and in_word)

    return sum(map(plausible, runs)) >= 0.9 * len(runs)
