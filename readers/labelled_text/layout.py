"""Which table, or which rows of one table, is which split."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from readers.errors import DataError, some
from readers.files import contents, data_folder, list_folder, require_declared
from readers.formats import unrecognised
from readers.labelled_text.examples import Example, Examples, read_examples
from readers.labelled_text.overlap import hold_out, identity
from readers.labelled_text.settings import TextTableConfig
from readers.reading import Reading
from readers.side_files import DOCUMENTATION, suffix_of, without_packed_copies
from readers.splits import SCORED_WHOLE, SPLIT_NAMES, no_such_split, no_test_split, split_of_name
from readers.subwords.files import SETTINGS_FILE, VOCABULARY_FILES
from readers.text.class_search import CLASS_LISTS
from readers.text.rows import TABLE_SUFFIXES

EXPECTED = "expected a TSV, CSV or JSON Lines table, or a folder with train.tsv and optionally dev.tsv and test.tsv"
OWN_SPLIT = "give --data its folder, and name it in data.val_file"
_NO_TABLES = (*VOCABULARY_FILES, SETTINGS_FILE, *CLASS_LISTS, "label.txt")

Stratum = Callable[[Example], Hashable]


class TextLayout:
    """`like` and `has_label` are as in `find_columns`. The first table that is read sets `like` for the others."""

    def __init__(
        self, path: Path, reading: Reading[TextTableConfig], like: Sequence[str] = (), has_label: bool | None = True
    ) -> None:
        self.path = path
        self.folder = data_folder(path, f"does not exist; {EXPECTED}")
        self._reading = reading
        self._like = tuple(like)
        self._has_label = has_label
        names = without_packed_copies(list_folder(path)[1]) if path.is_dir() else []
        names = [name for name in names if not DOCUMENTATION.search(name) and name.lower() not in _NO_TABLES]
        self._names = [name for name in names if suffix_of(name) in (*TABLE_SUFFIXES, ".txt")]
        self._read: dict[Path, Examples] = {}

    def _candidates(self, split: str) -> list[Path]:
        if self.path.is_dir() and (name := getattr(self._reading.config, f"{split}_file")):
            return [require_declared(self.folder, name, f"{split}_file")]
        return [self.path / name for name in self._names if split_of_name(name) == split]

    def _file(self, split: str) -> Path | None:
        files = self._candidates(split)
        if len(files) > 1:
            names = some(file.name for file in files)
            raise DataError(f"{self.path}: {names} could each be the split {split}; set data.{split}_file.")
        return files[0] if files else None

    def _main_file(self) -> Path:
        """The training table, or else the only table."""
        if not self.path.is_dir():
            return self.path
        if file := self._file("train"):
            return file
        others = {file.name for split in SPLIT_NAMES for file in self._candidates(split)}
        names = [name for name in self._names if name not in others]
        names = [name for name in names if suffix_of(name) != ".txt"] or names
        if len(names) != 1:
            message = f"{self.path}: holds {contents(self.path)}; {EXPECTED}. Rename the files or set data.train_file."
            raise unrecognised(self.path, message, ["JSON Lines"])
        return self.path / names[0]

    def _examples(self, file: Path, reading: Reading[TextTableConfig] | None = None) -> Examples:
        if file not in self._read:
            self._read[file] = read_examples(file, reading or self._reading, self._like, self._has_label)
            self._like = self._like or self._read[file].columns
        return self._read[file]

    def find(self, split: str, reading: Reading[TextTableConfig] | None = None) -> Examples | None:
        """A split as the user has made it: a file of its own, or the rows that a column of the main table gives it."""
        if split not in SPLIT_NAMES:
            raise no_such_split(self.path, split, some(SPLIT_NAMES))
        if split != "train" and (file := self._file(split)):
            return self._examples(file, reading)
        main = self._examples(self._main_file())
        stated = {row.split for row in main.rows}
        if len(stated) == 1:
            return main if split == "train" else None
        for other in ("val", "test") if split == "train" else ():
            if other in stated and (files := self._candidates(other)):
                self._reading.warn(
                    f"the rows of {main.source.name} that are marked {other} are not used, because {files[0].name} is "
                    f"the {other} split."
                )
        rows = [row for row in main.rows if row.split == split]
        return main.part(rows, has_findings=split == "train") if rows else None

    def has(self, split: str) -> bool:
        return bool(self._candidates(split)) or self.find(split) is not None

    def for_training(self, stratum: Stratum) -> tuple[dict[str, Examples], str | None]:
        """`train`, and `val` unless none is wanted; and the fingerprint of the rows that were cut, if they were."""
        config = self._reading.config
        train = self.find("train")
        if train is None:
            raise DataError(f"{self._main_file()}: no row has `train` in the split column; mark the training rows.")
        val = None if config.validate_on == "none" else self.find(config.validate_on)
        if config.drop_leaked:
            train = self._without_leaks(train)
        if val is not None:
            return {"train": train, "val": val}, None
        if config.validate_on == "test":
            raise no_test_split(self.path)
        if config.validate_on == "none":
            return {"train": train}, None
        kept, val = hold_out(train, config, stratum)
        if not val.rows and not self._has_label:
            raise DataError(
                f"{train.source}: has too few different rows to take a validation split from; add rows, or set "
                "data.validate_on=none."
            )
        if not val.rows:
            raise DataError(
                f"{train.source}: no label has two different texts, so no row can be held out for validation; add "
                "rows, or set data.labels=numbers for regression."
            )
        self._reading.note(
            f"There is no validation split, so {len(val.rows):,} of {len(train.rows):,} rows are held out for "
            "validation; duplicates stay in the same split (data.val_fraction, data.split_seed)."
        )
        return {"train": kept, "val": val}, train.fingerprint

    def _without_leaks(self, train: Examples) -> Examples:
        """The other splits need no labels for this."""
        scored = set()
        aside = replace(self._reading.trial(), fields=Counter())
        for split in ("val", "test"):
            files = self._candidates(split)
            others = [read_examples(file, aside, train.columns[: train.num_texts], False) for file in files]
            others += [] if files else filter(None, [self.find(split)])
            scored |= {identity(row) for other in others for row in other.rows}
        rows = [row for row in train.rows if identity(row) not in scored]
        if not rows:
            raise DataError(
                f"{train.source}: all of its rows are also in val or test, so data.drop_leaked leaves none for "
                "training; use different rows for val and test."
            )
        num_dropped = len(train.rows) - len(rows)
        self._reading.note(
            f"{num_dropped:,} training rows are left out because they are also in val or test (data.drop_leaked)."
        )
        return train.part(rows)

    def for_scoring(self, split: str, held_out_from: str | None, stratum: Stratum) -> Examples:
        """If a run took its validation split from this data, the same rows are chosen again."""
        if split != "train" and (own := self.find(split)):
            return own
        train = self.find("train")
        if train is not None and self._reading.config.drop_leaked:
            train = self._without_leaks(train)
        is_own = train is not None and train.fingerprint == held_out_from
        if train is not None and is_own and split != "test":
            return hold_out(train, self._reading.config, stratum)[split == "val"]
        is_unsplit = not any(map(self.has, ("val", "test"))) and not self._candidates("train")
        if train is None or (split != "train" and (is_own or not is_unsplit)):
            found = [name for name in SPLIT_NAMES if self.has(name) or (is_own and name == "val")]
            raise no_such_split(self.path, split, some(found))
        if split != "train":
            self._reading.note(SCORED_WHOLE)
        return train
