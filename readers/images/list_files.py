"""Finding the image lists of each split, and telling their encoding by the files that they name."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from readers.errors import DataError, some
from readers.files import PathResolver, declared_path, find_named, list_folder
from readers.images.settings import ImageListConfig
from readers.splits import LIST_ENDINGS, SPLIT_NAMES
from readers.text import Text

_ENCODING_EVIDENCE_LINES = 200
_SPLIT_COLUMN = re.compile(r"""(?i)(?:^|[\t,;|])["' ]*(split|subset|set|phase|is_valid|fold)["' ]*(?:$|[\t,;|])""")


def find_lists(root: Path, folder: Path, given: Path | None, config: ImageListConfig) -> tuple[dict[str, Path], bool]:
    """The list of each split, looked for in `folder`; and whether that is only a `given` one of no split's name."""
    _, files = list_folder(folder)
    declared = {"train": config.train_list, "val": config.val_list}
    sources = {}
    for split, stems in SPLIT_NAMES.items():
        names = tuple(stem + ending for stem in stems for ending in LIST_ENDINGS)
        if given is not None and given.name.lower() in names:
            sources[split] = given
        elif name := declared.get(split):
            sources[split] = folder / name if name in files else declared_path(root, name)
        elif name := find_named(files, names, folder, f"data.{split}_list"):
            sources[split] = folder / name
    if given is None or given in sources.values():
        return sources, False
    return {"train": given, **({"val": sources["val"]} if config.val_list else {})}, not config.val_list


def tell_heading(source: Path, passed_over: Sequence[str], detected: list[str]) -> None:
    if passed_over:
        detected.append(f"{source.name} starts with a header or title: {some(repr(t[:60]) for t in passed_over)}.")
        if column := _SPLIT_COLUMN.search(passed_over[-1]):
            detected.append(
                f"The column {column[1]} of {source.name} is not used, so all its rows are one split; "
                "write a list for each split, such as train.csv and val.csv."
            )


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
