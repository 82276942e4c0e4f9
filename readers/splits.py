"""The names of splits on disk, and taking a validation split from the training data if there is none."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from readers.errors import DataError, some
from readers.files import canonical
from readers.findings import Findings
from readers.overlap import keys_of, related_groups
from readers.settings import DataConfig

SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
SPLIT_OF = {name: split for split, names in SPLIT_NAMES.items() for name in names}
LIST_ENDINGS = (".txt", "_list.txt", ".csv", ".tsv")
SCORED_WHOLE = "This is not the data that the run took its validation split from, so all of it is scored."

SampleT = TypeVar("SampleT")

_MAX_COPIES = 20
_ALSO_VAL = ("dev", "eval", "evaluation", "minival")
_SPLIT_WORD = re.compile(rf"({'|'.join((*SPLIT_OF, *_ALSO_VAL))})(?:set|list|data|split|ids|annot)?")


def split_of_word(word: str) -> str | None:
    """The split that a field's value names, such as `Training` or `dev`."""
    word = word.strip().lower()
    return "val" if word in _ALSO_VAL else SPLIT_OF.get(word)


def split_of_name(name: str) -> str | None:
    """The one split that a file or folder is named after, as are anno_val.json, trainlist01.txt and TestSet."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    splits = {split_of_word(match[1]) for word in words if (match := _SPLIT_WORD.fullmatch(word))}
    return splits.pop() if len(splits) == 1 else None


def hold_out(
    samples: Sequence[SampleT],
    name: Callable[[SampleT], str],
    fraction: float,
    seed: int,
    stratum: Callable[[SampleT], Hashable] = lambda sample: None,
    spell: Callable[[str], str] = canonical,
) -> tuple[list[SampleT], list[SampleT]]:
    """A stratified training and validation split. It uses a seeded hash of the names, so every machine agrees.

    Samples with the same name stay in one split. Each stratum keeps at least one name for training.
    """

    def rank(text: str) -> bytes:
        return hashlib.blake2b(json.dumps([seed, spell(text)]).encode(), digest_size=8).digest()

    strata: dict[Hashable, set[str]] = {}
    for sample in samples:
        strata.setdefault(stratum(sample), set()).add(name(sample))
    held_out: set[str] = set()
    for names in strata.values():
        count = min(max(1, round(len(names) * fraction)), len(names) - 1)
        held_out.update(sorted(names, key=rank)[:count])
    return [s for s in samples if name(s) not in held_out], [s for s in samples if name(s) in held_out]


def hold_out_related(
    samples: Sequence[SampleT],
    name: Callable[[SampleT], str],
    relations: Sequence[Callable[[SampleT], str]],
    fraction: float,
    seed: int,
    stratum: Callable[[SampleT], Hashable] = lambda sample: None,
    spell: Callable[[str], str] = canonical,
) -> tuple[list[SampleT], list[SampleT]]:
    """As `hold_out`, but samples for which any of `relations` gives the same text stay in one split too.

    A group that is all of its stratum, or large and over half of it, is split like unrelated samples.
    One that is far more than the stratum's share stays in training, if smaller ones can be held out.
    """
    if not samples or not relations:
        return hold_out(samples, name, fraction, seed, stratum, spell)
    groups = related_groups(*(keys_of(map(relation, samples)) for relation in relations)).tolist()
    if groups == list(range(len(groups))):
        return hold_out(samples, name, fraction, seed, stratum, spell)
    strata = list(map(stratum, samples))
    sizes = Counter(groups)
    totals = Counter(strata)
    num_groups = Counter(own for own, _ in set(zip(strata, groups, strict=True)))
    names: dict[str, str] = {}
    for sample, group, own in zip(samples, groups, strata, strict=True):
        is_whole = num_groups[own] == 1 or sizes[group] > max(_MAX_COPIES, totals[own] / 2)
        names.setdefault(name(sample), name(sample if is_whole else samples[group]))
    counts = Counter(names[name(sample)] for sample in samples)
    is_large = [
        counts[names[name(s)]] > max(_MAX_COPIES, 2 * fraction * totals[own])
        for s, own in zip(samples, strata, strict=True)
    ]
    has_small = {own for own, large in zip(strata, is_large, strict=True) if not large}
    free = [s for s, own, large in zip(samples, strata, is_large, strict=True) if not (large and own in has_small)]
    held_out = set(map(name, hold_out(free, lambda sample: names[name(sample)], fraction, seed, stratum, spell)[1]))
    return [s for s in samples if name(s) not in held_out], [s for s in samples if name(s) in held_out]


def fingerprint(lines: Iterable[str]) -> str:
    """A hash of a split, from a line for each sample."""
    digest = hashlib.sha256()
    for line in lines:
        digest.update(f"{line}\n".encode("utf-8", "surrogatepass"))
    return digest.hexdigest()


def no_such_split(path: object, split: str, found: str = "train and val") -> DataError:
    return DataError(f"{path}: has no split {split!r}, only {found}; choose one with --split.")


def validation_source(config: DataConfig, sources: Collection[str]) -> str | None:
    """The split on disk that training is scored on. None: it is a part of `train`, or there is no validation."""
    return config.validate_on if config.validate_on in sources else None


def no_test_split(path: object, remedy: str = "add one") -> DataError:
    return DataError(f"{path}: has no test split, but data.validate_on is test; {remedy}, or set that to val or none.")


def source_of(path: Path, split: str, sources: Collection[str]) -> str:
    """The split on disk that is read for the wanted one, which may be a part of `train`."""
    if split in sources:
        return split
    if "train" in sources and "val" not in sources:
        return "train"
    raise no_such_split(path, split, some(sources))


def count_by_class(
    classes: Iterable[str], counts: Mapping[int, int], what: str, training: bool, findings: Findings
) -> dict[str, int]:
    """The counts by class name, with a warning for each class that has none of `what`."""
    named = {name: counts.get(index, 0) for index, name in enumerate(classes)}
    for name, count in named.items():
        if not count:
            findings.warn(f"class without {what} is {'never learned' if training else 'unscored'}", name)
    return named
