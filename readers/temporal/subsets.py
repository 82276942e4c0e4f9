"""Which videos make which split."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from readers.errors import DataError, some
from readers.overlap import original_of
from readers.reading import Reading
from readers.settings import DataConfig
from readers.side_files import text_files
from readers.splits import hold_out_related, no_test_split, split_of_name
from readers.temporal.annotations import VideoRecord, subset_key
from readers.temporal.settings import TemporalDataConfig
from readers.text.split_files import SampleNames, read_entries, splits_in_names, stated_splits

_VAL_FRACTION = 0.2
_MANY_UNLABELLED = 0.15
_FOLD = re.compile(r"(?i)(?:split|fold)[_-]?([0-9]{1,3})(?![0-9])")


def _files_of_fold(ids: Sequence[str], reading: Reading[TemporalDataConfig]) -> tuple[str, ...]:
    """The lists of data.fold, or of the first of several folds. Empty if there is nothing to choose."""
    videos = SampleNames(ids)
    folds: dict[int, list[str]] = {}
    for path in text_files(reading.folder, reading.files):
        numbered = _FOLD.search(reading.short(path))
        is_list = split_of_name(path.name) and not reading.has_used(path)
        if numbered and is_list and any(videos.find(cells) for cells, _ in read_entries(path, reading.trial())):
            folds.setdefault(int(numbered[1]), []).append(reading.short(path))
    fold = reading.config.fold
    if fold is None and len(folds) < 2:
        return ()
    if fold is not None and fold not in folds:
        found = f"the folds are {some(sorted(folds))}" if folds else "no list is named like splits/train.split1.bundle"
        raise DataError(f"{reading.folder}: data.fold is {fold}, but {found}; correct or remove it.")
    fold = min(folds) if fold is None else fold
    reading.note(f"Fold {fold} of {len(folds)} (data.fold); papers report the mean over all folds.")
    reading.use(reading.folder / name for other in folds.keys() - {fold} for name in folds[other])
    return tuple(folds[fold])


def follow_split_files(entries: Sequence[VideoRecord], reading: Reading[TemporalDataConfig]) -> None:
    """Give the videos the subsets that files beside them state, unless the annotations divide them already."""
    declared = reading.config.split_files
    if reading.config.fold is not None or (declared is None and any(entry.num_frames for entry in entries)):
        declared = _files_of_fold([entry.id for entry in entries], reading) or declared
    if declared or {subset_key(entry.subset) for entry in entries} <= {"", "train"}:
        ids = [entry.id for entry in entries]
        by_id = {} if any(entry.subset for entry in entries) else splits_in_names(ids, str)
        stated = stated_splits(ids, declared, reading, by_name=by_id)
        for entry in entries if stated else ():
            entry.subset = stated.get(entry.id, "unlisted")


class Subsets:
    def __init__(self, entries: Sequence[VideoRecord], source: Path, config: TemporalDataConfig) -> None:
        self._source = source
        self._config = config
        self._groups: dict[str, list[VideoRecord]] = {}
        for entry in entries:
            self._groups.setdefault(subset_key(entry.subset), []).append(entry)
        if "" in self._groups and len(self._groups) > 1:
            raise DataError(f"{self._groups[''][0].place}: has no subset, though other videos do; give it one.")
        has_labelled_test = any(entry.marks for entry in self._groups.get("test", ()))
        # THUMOS14 has no untrimmed training videos: everyone trains on `validation` and scores `test`.
        is_thumos = set(self._groups) == {"val", "test"} and has_labelled_test and config.val_subset is None
        usual = "" if "" in self._groups else "train"
        self._train = subset_key(config.train_subset or ("val" if is_thumos else usual))
        labelled = ("val", "test") if has_labelled_test else ("val",)
        spare = [key for key in labelled if key in self._groups and key != self._train]
        self._val = subset_key(config.val_subset) if config.val_subset else next(iter(spare), None)

    @property
    def holds_out(self) -> bool:
        """Whether validation is cut from the training videos."""
        is_wanted = self._val is None or self._config.val_fraction is not None
        return self._config.validate_on == "val" and self._train in self._groups and is_wanted

    def for_training(self, reading: Reading[DataConfig]) -> dict[str, list[VideoRecord]]:
        """The splits `train` and, unless `data.validate_on` is none, `val`."""
        splits = {"train": self.split("train", reading)}
        if self._config.validate_on == "val":
            splits["val"] = self.split("val", reading)
        elif self._config.validate_on == "test":
            splits["val"] = self._groups.get("test", [])
            if self._train == "test" or not any(entry.marks for entry in splits["val"]):
                raise no_test_split(
                    self._source, "put annotated videos that are not used for training into the subset test"
                )
        return splits

    def named(self, name: str, setting: str) -> list[VideoRecord]:
        if subset_key(name) not in self._groups:
            found = some(f"{group[0].subset or 'none'} ({len(group):,})" for group in self._groups.values())
            raise DataError(f"{self._source}: no video is in the subset {name!r}; found {found}. Set {setting}.")
        return self._groups[subset_key(name)]

    def training(self) -> list[VideoRecord]:
        """With the videos that may be held out."""
        return self.named(self._config.train_subset or self._train, "data.train_subset")

    def unused(self) -> dict[str, list[VideoRecord]]:
        """The subsets that training does not use. Listing them reveals a misspelt subset name."""
        scored = {"val": None if self.holds_out else self._val, "test": "test", "none": None}
        used = (self._train, scored[self._config.validate_on])
        return {key: group for key, group in self._groups.items() if key not in used}

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(sorted(entry.id for entry in self.training())).encode()).hexdigest()

    def split(self, name: str, reading: Reading[DataConfig], may_hold_out: bool = True) -> list[VideoRecord]:
        """`train`, `val`, or a subset by its own name."""
        if name in ("train", "val") and self.holds_out and may_hold_out:
            return self._hold_out(name, reading)
        if "" in self._groups and not may_hold_out:
            reading.note("The videos have no subsets, so all of them are scored.")
            return self._groups[""]
        if name == "train":
            entries = self.training()
        elif name == "val":
            entries = self.named(self._config.val_subset or self._val or name, "data.val_subset or --split")
            if self._val == self._train:
                raise DataError(f"{self._source}: {self._val!r} would be in two splits; change data.val_subset.")
        else:
            return self.named(name, "--split")
        if subset_key(entries[0].subset) != name:
            reading.note(f"The split {name} is the subset {entries[0].subset} (data.{name}_subset).")
        return entries

    def _hold_out(self, name: str, reading: Reading[DataConfig]) -> list[VideoRecord]:
        entries = self.training()
        share = self._config.val_fraction or _VAL_FRACTION
        if len(entries) < 2:
            raise DataError(f"{self._source}: has one video, so none is left for validation; add videos.")
        relations = [] if self._config.has_first_rules else [lambda entry: original_of(entry.id)[0]]
        seed = self._config.split_seed
        train, val = hold_out_related(entries, lambda entry: entry.id, relations, share, seed, spell=str)
        unlabelled = [entry.id for entry in entries if not entry.marks]
        if "" in self._groups and len(unlabelled) > max(1, _MANY_UNLABELLED * len(entries)):
            reading.warn(
                f"{len(unlabelled):,} of the {len(entries):,} videos have no segments ({some(unlabelled, 3)}), and "
                "are trained on as background; if they are a test set, give the subsets in data.video_info or "
                "data.split_files."
            )
        if name == "train":
            return train
        reading.note(
            f"{len(val):,} training videos are used for validation instead (data.val_fraction, data.split_seed)."
        )
        return val
