"""Which files of a folder are parallel, in which languages, and which of them are which split."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from readers.errors import DataError, some
from readers.files import contents, data_folder, find_declared, list_folder, require_declared
from readers.formats import other_format, unrecognised
from readers.side_files import peek, suffix_of, unpacked, without_packed_copies
from readers.splits import SPLIT_NAMES
from readers.translation.pairs import ENGLISH, Corpus, table_splits
from readers.translation.settings import Side, TranslationDataConfig

EXPECTED = "expected a file for each language, such as train.en and train.de, or a table such as train.tsv"
SOURCE_NAMES = ("src", "source")
TARGET_NAMES = ("tgt", "trg", "target")
_SPLIT_WORDS = {
    "train": "|".join(SPLIT_NAMES["train"]),
    "val": "|".join((*SPLIT_NAMES["val"], "dev", "newsdev")),
    "test": "|".join((*SPLIT_NAMES["test"], "tst", "newstest")),
}
_NO_LANGUAGE = re.compile("|".join((*_SPLIT_WORDS.values(), "txt|tsv|csv|tab|tok|bpe|spm|sp|tc|lc|raw|all")))
_VOCABULARY = re.compile(r"(?:.*[._-])?(?:vocab|vocabulary)(?:[._-].*)?", re.IGNORECASE)
_NO_TEXT = re.compile(r"(?:readme|licen[cs]e)\b.*|.*\.(?:md|py|sh|log|yaml|jsonl?|model|bin|zip|tar|tgz)", re.I)
_DIRECTION = re.compile(r"(?:^|[._])([a-z]{2})-([a-z]{2})(?=$|[._])")
_TABLE = re.compile(r".*\.(?:tsv|csv|tab|txt|[a-z]{2}-[a-z]{2})", re.IGNORECASE)


def _is_named(name: str, words: str) -> bool:
    return re.search(f"(?<![a-z])(?:{words})(?![a-z])", name.lower()) is not None


def _group(names: list[str], declared: list[str]) -> dict[str, dict[str, str]]:
    """Files whose names differ only in a language, as {"train.*": {"en": "train.en"}}. A file may be in several."""
    words = [*map(re.escape, declared), *SOURCE_NAMES, *TARGET_NAMES, "[a-z]{2,3}", r"[a-z]+(?=(?:\.txt)?$)"]
    regional = r"(?<=\.)[a-z]{2}[-_](?-i:[A-Z]{2}|Han[st])"
    language = re.compile(rf"(?<![a-z0-9])(?:{regional}|{'|'.join(words)})(?![a-z0-9])", re.IGNORECASE)
    groups: dict[str, dict[str, str]] = {}
    for name in names:
        for match in language.finditer(name):
            if (word := match[0].lower()) in declared or not _NO_LANGUAGE.fullmatch(word):
                groups.setdefault(f"{name[: match.start()]}*{name[match.end() :]}", {})[word] = name
    return groups


def _is_table(path: Path) -> bool:
    """Whether every line has tabs in it, so that the file holds both sides."""
    lines = [line.strip() for line in peek(path).splitlines()[:-1] or peek(path).splitlines()]
    return any(lines) and all(b"\t" in line for line in lines if line)


def _without_language(pattern: str) -> str:
    return re.sub(r"^\*[._-]|[._-]?\*", "", pattern) or pattern


class TranslationLayout:
    """`trained` are a model's languages, which stand in for the settings."""

    def __init__(self, path: Path, config: TranslationDataConfig, trained: tuple[str, str] | None = None) -> None:
        self.path = path
        self._config = config
        self._folder = data_folder(path, f"does not exist; {EXPECTED}")
        if not path.is_dir() and suffix_of(path) not in (".csv", ".txt") and (known := other_format(path)):
            raise DataError(known)
        listed = without_packed_copies(list_folder(self._folder)[1])
        self._on_disk = {
            unpacked(name): name for name in listed if unpacked(name) == name or not config.has_first_rules
        }
        given = unpacked(path.name)
        self._on_disk |= {} if path.is_dir() else {given: path.name}
        self._files = list(self._on_disk)
        self.notes: list[str] = []
        wanted = [name and name.lower() for name in (config.source, config.target)]
        if trained and not any(wanted) and trained[0] not in SOURCE_NAMES:
            wanted = list(trained)
        names = [name for name in self._files if not _VOCABULARY.fullmatch(name) and not _NO_TEXT.fullmatch(name)]
        groups = _group(
            [name for name in names if not name.lower().endswith((".tsv", ".csv"))], [*filter(None, wanted)]
        )
        if not path.is_dir():
            is_side = config.has_first_rules or not _is_table(path)
            groups = {
                key: files for key, files in groups.items() if is_side and given in files.values() and len(files) > 1
            }
        elif not config.has_first_rules and any(map(_is_table, map(self._file, groups.get("*.txt", {}).values()))):
            del groups["*.txt"]
        parallel = {key: files for key, files in groups.items() if len(files) > 1}
        parallel = {key: files for key, files in parallel.items() if self._is_training(key)} or parallel
        self._corpora: dict[str, tuple[str, ...]] = {}
        if parallel:
            self.languages = self._direction(parallel, *wanted)
            self._pair_up(groups)
        else:
            tables = [name for name in names if _TABLE.fullmatch(name)] if path.is_dir() else [given]
            self._corpora = {name: (name,) for name in tables}
            self.languages = self._table_direction(tables, *wanted)

    def _file(self, name: str) -> Path:
        return self._folder / self._on_disk.get(name, name)

    def _is_training(self, pattern: str) -> bool:
        if self._config.train_file:
            return _without_language(pattern) == self._config.train_file
        return _is_named(pattern, _SPLIT_WORDS["train"])

    def _pair_up(self, groups: dict[str, dict[str, str]]) -> None:
        """A file without its partner counts too, so that asking for it names the one that is missing."""
        whole = {name for files in groups.values() if set(self.languages) <= set(files) for name in files.values()}
        for pattern, files in groups.items():
            present = [files[language] for language in self.languages if language in files]
            if len(present) == 2 or (present and present[0] not in whole):
                sides = tuple(files.get(language, pattern.replace("*", language)) for language in self.languages)
                self._corpora[_without_language(pattern)] = sides

    def _direction(
        self, parallel: dict[str, dict[str, str]], source: str | None, target: str | None
    ) -> tuple[str, str]:
        found = sorted({language for files in parallel.values() for language in files})
        roles = [[name for name in found if name in names] for names in (SOURCE_NAMES, TARGET_NAMES)]
        if all(roles) and source not in found and target not in found:
            return roles[0][0], roles[1][0]
        for language, setting in ((source, "data.source"), (target, "data.target")):
            if language and language not in found:
                raise DataError(f"{self.path}: has files in {some(found)}, and none in {language}; set {setting}.")
        if not source and not target:
            named = {match.groups() for pattern in parallel if (match := _DIRECTION.search(pattern))}
            if len(named) == 1 and set(pair := named.pop()) <= set(found):
                source, target = pair
            elif source := next((name for name in found if name in ENGLISH), None):
                self.notes.append(
                    f"English is taken as the source language; set data.target={source} to translate into English."
                )
        others = [language for language in found if language not in (source, target)]
        if not (source and target) and (len(others) != 1 or not (source or target)):
            raise DataError(
                f"{self.path}: has files in {some(found)}, so the direction of translation is unclear; set it, as in "
                f"-o data.source={source or others[0]} data.target={target or others[-1]}."
            )
        return source or others[0], target or others[0]

    @staticmethod
    def _table_direction(tables: list[str], source: str | None, target: str | None) -> tuple[str, str]:
        named = {match.groups() for name in tables if (match := _DIRECTION.search(name))}
        first, second = named.pop() if len(named) == 1 else ("source", "target")
        if source == second or target == first:
            first, second = second, first
        return source or first, target or second

    def _corpus(self, name: str) -> Corpus:
        files = tuple(map(self._file, self._corpora[name]))
        for file in files:
            if not file.is_file():
                raise DataError(
                    f"{file}: does not exist, so {name} has only one language; add this file, or remove the other."
                )
        named = _DIRECTION.search(name)
        return Corpus(files, self.languages, named is not None and named.groups()[::-1] == self.languages)

    def find(self, split: str) -> Corpus | None:
        """The corpus that is set for a split or named after it. Any other `split` is a corpus's name, or part of it."""
        found = self._find_file(split)
        if split in self._divided and (found is None or split == "train"):
            return self._divided[split]
        return found

    @cached_property
    def _divided(self) -> dict[str, Corpus]:
        """By split, the rows of a training table that has a column of splits."""
        is_lone = len(self._corpora) == 1
        names = [
            name for name, files in self._corpora.items() if len(files) == 1 and (is_lone or self._is_training(name))
        ]
        if len(names) != 1 or not self._config.header:
            return {}
        corpus = self._corpus(names[0])
        return {split: replace(corpus, subset=split) for split in sorted(table_splits(corpus.files[0], self._config))}

    def others(self, used: Collection[Corpus | None]) -> dict[str, Corpus]:
        """The whole corpora that are named as a split to score, but are not `used`, by a name that `find` takes."""
        scored = "|".join((_SPLIT_WORDS["val"], _SPLIT_WORDS["test"]))
        names = [
            name for name, files in self._corpora.items() if set(files) <= set(self._files) and _is_named(name, scored)
        ]
        found = {name: self._corpus(name) for name in names if self.path.is_dir()} | self._divided
        return {name: corpus for name, corpus in found.items() if corpus not in used}

    def _find_file(self, split: str) -> Corpus | None:
        if not self.path.is_dir():
            return None
        asked = getattr(self._config, f"{split}_file") if split in _SPLIT_WORDS else split
        if asked is None:
            names = [name for name in self._corpora if _is_named(name, _SPLIT_WORDS[split])]
        else:
            names = [
                name for name, files in self._corpora.items() if unpacked(asked) in (name, Path(name).stem, *files)
            ]
            names = [asked] if asked in names else names or [name for name in self._corpora if asked in name]
        names = [name for name in names if set(self._corpora[name]) <= set(self._files)] or names
        names = [name for name in names if self._on_disk.get(file := self._corpora[name][0]) == file] or names
        remedy = f"set data.{split}_file" if split in _SPLIT_WORDS else "give --split"
        if len(names) > 1:
            raise DataError(f"{self.path}: {some(names)} could each be the split {split}; {remedy} to one of them.")
        if asked is not None and not names:
            others = some(self._corpora) or "its files"
            raise unrecognised(self.path, f"{self.path}: has no {asked}; {remedy} to one of {others}.")
        return self._corpus(names[0]) if names else None

    def only(self) -> Corpus | None:
        """The data's one corpus, if it is given as a file or not named as a split."""
        names = list(self._corpora)
        if (
            len(names) != 1
            or self._divided
            or (self.path.is_dir() and _is_named(names[0], "|".join(_SPLIT_WORDS.values())))
        ):
            return None
        return self._corpus(names[0])

    def missing(self, split: str) -> DataError:
        held = contents(self.path) if self.path.is_dir() else self.path.name
        return unrecognised(
            self.path,
            f"{self.path}: holds {held}, and no split {split}; {EXPECTED}. Rename the files or set data.{split}_file.",
        )

    def vocabulary(self, must_exist: bool = True, side: Side = "both") -> Path | None:
        """The file that is set, or the folder's own. A trained model has its tokens, so for it the file may be gone."""
        key, name = self._config.vocabulary_file(side)
        if name:
            return require_declared(self._folder, name, key) if must_exist else find_declared(self._folder, name)
        if not self.path.is_dir() or self._config.tokenizer == "sentencepiece":
            return None
        # SentencePiece leaves a .vocab beside its .model, which says nothing of the text.
        names = [n for n in self._files if _VOCABULARY.fullmatch(n) and f"{Path(n).stem}.model" not in self._files]
        if side != "both":
            names = self._for_side(names, side)
        if len(names) > 1 and must_exist:
            role = "the vocabulary, which both languages share" if side == "both" else f"the {side}'s vocabulary"
            raise DataError(
                f"{self.path}: {some(names)} could each be {role}; "
                f"set data.{key}, or data.tokenizer=sentencepiece to learn one from raw text."
            )
        return self._file(names[0]) if len(names) == 1 else None

    def _for_side(self, names: list[str], side: Side) -> list[str]:
        """Those that are named for this side alone, as vocab.en is; or else those that are not so for the other."""
        source, target = (
            {name for name in names if _is_named(name, "|".join((re.escape(language.lower()), *words)))}
            for language, words in zip(self.languages, (SOURCE_NAMES, TARGET_NAMES), strict=True)
        )
        own, other = (source, target) if side == "source" else (target, source)
        return sorted(own - other) or [name for name in names if name not in other - own]
