"""Opening image lists and class lists, in whatever encoding they were saved."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from readers.errors import DataError
from readers.files import PathResolver
from readers.images.list_format import parse_class_list
from readers.settings import DataConfig
from readers.text import Text, read_text

CLASS_LISTS = ("label_list.txt", "labels.txt", "classes.txt")
_ENCODING_EVIDENCE_LINES = 200


@dataclass(frozen=True)
class ClassList:
    source: str  # for messages
    names: Sequence[str]
    first_index: int = 0


def read_class_list(path: Path, config: DataConfig, detected: list[str]) -> ClassList:
    return ClassList(str(path), *parse_class_list(path, read_lines(path, config, detected)))


def read_lines(
    path: Path, config: DataConfig, detected: list[str], fits: Callable[[str], bool] | None = None
) -> list[str]:
    text = read_text(path, config.encoding, fits=fits, max_line_bytes=config.max_line_bytes)
    if text.guessed_encoding:
        detected.append(f"{path.name} is not UTF-8 and was read as {text.guessed_encoding} (data.encoding).")
    return text.lines()


def paths_exist(paths_in: Callable[[list[str]], Iterable[str]], resolver: PathResolver) -> Callable[[str], bool]:
    """The test of a list's trial decoding. `paths_in` gives the paths that some of its lines name."""

    def fits(content: str) -> bool:
        lines = [line for line in Text(content).lines() if not line.isascii()][:_ENCODING_EVIDENCE_LINES]
        try:
            paths = [path for path in paths_in(lines) if not path.isascii()]
        except DataError:
            return True  # these lines are no evidence; if they are wrong, the full parse says where
        return 2 * sum(resolver.resolve(path) is not None for path in paths) >= len(paths)

    return fits
