"""Finding the class list among the files beside the data, by its place, its name and whether it fits the labels."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from readers.errors import DataError, some
from readers.files import first_named
from readers.reading import Reading
from readers.settings import DataConfig
from readers.side_files import text_files
from readers.splits import split_of_name
from readers.text.class_lists import ClassList, read_class_list

CLASS_LISTS = ("label_list.txt", "labels.txt", "classes.txt")
NAMED_LIKE_ONE = re.compile(r"(?i)class|label|categor|synset|action|^names\.|\.names$|类别|标签")

_NAMED_OTHERWISE = re.compile(
    r"(?i)block|black|missing|exclu|skip|ignor|require|author|version|log\b|vocab|colou?r|dict"
)
_MAX_BYTES = 1 << 20
_NO_NAME = re.compile(r"(?i)^[\d\W_]*$|\.(?:jpe?g|png|bmp|tiff?|npy|mp4|avi|txt|csv)\b|\d[\s,;]+\d|[\t=]|://|.{150}")
_PROSE = re.compile(r"[.!?:]$|(?:\S+\s+){4}")
_NO_CLASS = "__ignore__"  # LabelMe's name for -1


def _spellings(found: ClassList) -> list[str]:
    """The names normalised, so that `apple_pie` equals `Apple pie`."""
    return [re.sub(r"[\W_]+", "", name.casefold()) for name in found.names if name != _NO_CLASS]


class ClassSearch:
    """A file in `folders` with one of the `usual` names is accepted by its name. Other files must fit the labels."""

    def __init__(
        self,
        folders: Sequence[Path],
        reading: Reading[DataConfig],
        usual: tuple[str, ...] = CLASS_LISTS,
        read: Callable[[Path, Reading[DataConfig]], ClassList] = read_class_list,
    ) -> None:
        self._folders = folders
        self._reading = reading
        self._usual = usual
        self._read = read

    def named(self) -> ClassList | None:
        """The list with a usual name. Any other that numbers the same classes differently is an error."""
        paths = [folder / name for folder in self._folders if (name := first_named(folder, self._usual))]
        if self._reading.config.has_first_rules or not paths:
            return self._read(paths[0], self._reading) if paths else None
        others = dict(self._candidates(lambda path: NAMED_LIKE_ONE.search(path.name) is not None))
        usual = [path for path in others if path.name.lower() in self._usual and path.parent in self._folders]
        path = usual[0] if usual and paths[0] not in usual else paths[0]  # labels.txt may be a list of samples
        return self._choose(path, others, usual)

    def fitting(self, labels: Collection[str], first_number: int = 0) -> ClassList | None:
        """A list of any name that has all the `labels`, or a class for each number among them."""
        if self._reading.config.has_first_rules or not labels:
            return None
        numbers = [int(label) - first_number for label in labels if label.isdecimal() and len(label) < 10]
        candidates = dict(self._candidates(lambda path: True))
        by_name: list[Path] = []
        by_content: list[Path] = []
        for path, found in candidates.items():
            is_named = NAMED_LIKE_ONE.search(path.name) is not None
            count = len(found.names)
            if len(numbers) < len(labels):
                fits = set(found.names).issuperset(labels)
            elif is_named:
                fits = max(numbers) < count + found.first_index
            else:
                fits = count == max(numbers) + 1 == len(set(numbers)) and not any(map(_PROSE.search, found.names))
            if fits:
                (by_name if is_named else by_content).append(path)
        if not (equals := by_name or by_content):
            return None
        why = "" if by_name else ", because it has one name for each label; if it is not a class list, move it"
        self._reading.note(f"The classes are taken from {self._reading.short(equals[0])} (data.class_list){why}.")
        return self._choose(equals[0], {path: candidates[path] for path in by_name + by_content}, equals)

    def _candidates(self, is_wanted: Callable[[Path], bool]) -> Iterator[tuple[Path, ClassList]]:
        reading = self._reading
        for path in filter(is_wanted, text_files(reading.folder, reading.files)):
            is_other = reading.has_used(path) or split_of_name(path.name) or _NAMED_OTHERWISE.search(path.name)
            if is_other or not path.is_file() or path.stat().st_size > _MAX_BYTES:
                continue
            try:
                found = self._read(path, reading.trial())
            except DataError:
                continue  # it is no class list, and is listed as not read
            is_mostly_distinct = len(found.repeated) <= max(1, len(found.names) // 10)
            if len(found.names) > 1 and is_mostly_distinct and not any(map(_NO_NAME.search, found.names)):
                yield path, found

    def _choose(self, path: Path, others: dict[Path, ClassList], equals: Collection[Path]) -> ClassList:
        """`equals` are equally good candidates, so they must match it. Other lists may be translations or subsets."""
        chosen = self._read(path, self._reading)
        ours = _spellings(chosen)
        for other, found in others.items():
            theirs = _spellings(found)
            shared = set(ours) & set(theirs)
            is_reordered = [name for name in ours if name in shared] != [name for name in theirs if name in shared]
            if theirs == ours:
                self._reading.use([other])
            elif other in equals or is_reordered:
                first, second = map(self._reading.short, (path, other))
                raise DataError(
                    f"{path} lists the classes {some(chosen.names, 5)}, but {second} lists {some(found.names, 5)}; "
                    f"make them agree, or choose one, as with data.class_list={first}."
                )
        return chosen
