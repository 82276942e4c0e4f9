"""Which file of a language model's data is which split."""

import re
from pathlib import Path

from readers.corpus.settings import StreamDataConfig
from readers.errors import DataError, some
from readers.files import contents, data_folder, find_declared, find_named, list_folder, require_declared
from readers.formats import unrecognised
from readers.side_files import unpacked, without_packed_copies
from readers.splits import SPLIT_NAMES

EXPECTED = "expected one text file, or a folder with train.txt and optionally valid.txt and test.txt"
_WORDS = {**SPLIT_NAMES, "val": (*SPLIT_NAMES["val"], "dev")}
_VOCABULARIES = ("vocab.txt", "vocab.json", "vocabulary.txt", "vocabulary.json")
_NOT_TEXT = re.compile("zip|tar|tgz|parquet|arrow|npy|npz|bin|pkl|py|ipynb|sh|log|yaml|md|csv|jsonl|pdf|png|docx")


def _parts(name: str) -> list[str]:
    return re.split(r"[\W_]+", unpacked(name).lower())


class CorpusLayout:
    def __init__(self, path: Path, config: StreamDataConfig) -> None:
        self.path = path
        self._config = config
        self._folder = data_folder(path, f"does not exist; {EXPECTED}")
        names = without_packed_copies(list_folder(path)[1]) if path.is_dir() else []
        names = [name for name in names if unpacked(name) == name or not config.has_first_rules]
        self._names = [name for name in names if not _NOT_TEXT.fullmatch(_parts(name)[-1])]

    def file(self, split: str) -> Path | None:
        """The file that is set for a split, or named after it, as ptb.valid.txt and wiki.train.tokens are."""
        if split not in _WORDS:
            raise DataError(f"{self.path}: has no split {split!r}; choose {', '.join(_WORDS)}.")
        if self.path.is_dir() and (name := getattr(self._config, f"{split}_file")):
            return require_declared(self._folder, name, f"{split}_file")
        names = [name for name in self._names if set(_parts(name)) & set(_WORDS[split])]
        # Penn Treebank comes with a second copy, spelt out letter by letter.
        names = [name for name in names if "char" not in _parts(name)] or names
        names = [name for name in names if unpacked(name) == name] or names
        if len(names) > 1:
            raise DataError(f"{self.path}: {some(names)} could each be the split {split}; set data.{split}_file.")
        return self.path / names[0] if names else None

    def only_file(self, split: str) -> Path | None:
        """For a split that is not needed now: ambiguous files give None instead of an error."""
        try:
            return self.file(split)
        except DataError:
            return None  # its files are listed as not read

    def only_text(self) -> Path:
        """The text of data that has no file named as a split."""
        if not self.path.is_dir():
            return self.path
        others = (*_VOCABULARIES, "readme.txt", "license.txt", Path(self._config.vocabulary or "").name.lower())
        texts = [name for name in self._names if _parts(name)[-1] == "txt" and name.lower() not in others]
        texts = [name for name in texts if unpacked(name) == name] or texts
        if len(texts) != 1 or any(self.file(split) == self.path / texts[0] for split in _WORDS):
            held = contents(self.path)
            raise unrecognised(
                self.path, f"{self.path}: holds {held}; {EXPECTED}. Rename the files or set data.train_file."
            )
        return self.path / texts[0]

    def vocabulary(self, must_exist: bool = True) -> Path | None:
        """A trained model stores its vocabulary, so the file need not exist any more."""
        if name := self._config.vocabulary:
            return (
                require_declared(self._folder, name, "vocabulary") if must_exist else find_declared(self._folder, name)
            )
        name = find_named(self._names, _VOCABULARIES, self.path, "data.vocabulary")
        return None if name is None else self.path / name
