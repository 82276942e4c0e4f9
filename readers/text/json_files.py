"""JSON for annotations and results: errors with their place, and no key may repeat."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from readers.errors import DataError
from readers.reading import Reading
from readers.settings import DataConfig
from readers.side_files import suffix_of
from readers.text.decoding import open_text


def shown(value: Any) -> str:
    """A value as a message quotes it."""
    return json.dumps(value, ensure_ascii=False, default=lambda other: type(other).__name__)[:80]


def is_json(path: Path, content: str) -> bool:
    """Whether a file that could be JSON or a table is JSON."""
    return suffix_of(path) == ".json" or content.lstrip().startswith("{")


def load_json(path: Path, reading: Reading[DataConfig]) -> Any:
    return parse_json(open_text(path, reading).content(), path)


def parse_json(content: str, source: Path, line: int | None = None) -> Any:
    """`line` is given if the content is one line of JSON Lines."""
    place = f"{source}, line {line}" if line else source

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise DataError(f"{place}: the key {key!r} is repeated, the last time with {shown(found[key])}; keep one.")
        return found

    try:
        return json.loads(content, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        rest = content[error.pos : error.pos + 30]
        if error.msg == "Extra data" and error.colno == 1 and rest.startswith("{"):
            raise DataError(
                f"{source}, line {error.lineno}: starts a second object, but JSON Lines is not supported; "
                "write the records as one JSON document."
            ) from None
        is_cut = not rest.strip() or error.msg.startswith("Unterminated")
        found = "the file is cut off; download it again" if is_cut else f"found {rest!r}; correct it"
        if is_cut and line:
            found = "the record is cut off; write each whole record on one line"
        raise DataError(
            f"{source}, line {line or error.lineno}, column {error.colno}: not valid JSON ({error.msg}): {found}."
        ) from None
    except DataError:
        raise
    except (RecursionError, ValueError) as error:
        raise DataError(
            f"{place}: is nested too deeply or holds a number that is too long ({error}); check it."
        ) from None
