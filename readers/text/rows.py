"""Lines of a list as people and spreadsheets write them: blank rows, separators and quotes."""

import csv
import re
from collections.abc import Iterator, Sequence

MAX_HEADER_LINES = 10
LABEL_HEADS = {"label", "labels", "class", "category", "target", "class_id", "class_name", "标签", "类别"}
_QUOTED_PATH = re.compile(r"""("(?:[^"]|"")*"|'[^']*')\s+(\S.*)""")


def unquote(field: str) -> str:
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] and field[0] in "\"'":
        return field[1:-1].replace(field[0] * 2, field[0]).strip()
    return field


def split_fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        if quoted := _QUOTED_PATH.fullmatch(line):
            fields = list(quoted.groups())
        elif line[-1] in "\"'" and (start := line.rfind(line[-1], 0, -1)) > 0 and line[start - 1].isspace():
            fields = [line[:start], line[start:]]
        else:
            fields = line.rsplit(None, 1)
    elif '"' in line and len(line) < csv.field_size_limit() and "\r" not in line:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        fields = line.split(separator)
    fields = [unquote(field) for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def filled_lines(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines, without the blank ones. A spreadsheet writes a blank row as bare separators."""
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip(' \t\r\xa0\u3000,;|"'))
