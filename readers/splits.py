"""What splits are called on disk, which samples are held out if there is no validation split, and which is scored."""

import hashlib
import json
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from readers.errors import DataError, some
from readers.files import canonical
from readers.findings import Findings
from readers.settings import DataConfig

SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
SPLIT_OF = {name: split for split, names in SPLIT_NAMES.items() for name in names}
LIST_ENDINGS = (".txt", "_list.txt", ".csv", ".tsv")
SCORED_WHOLE = "This is not data that the run split for itself, so all of it is scored."

SampleT = TypeVar("SampleT")


def hold_out(
    samples: Sequence[SampleT],
    name: Callable[[SampleT], str],
    fraction: float,
    seed: int,
    stratum: Callable[[SampleT], Hashable] = lambda sample: None,
    spell: Callable[[str], str] = canonical,
) -> tuple[list[SampleT], list[SampleT]]:
    """Training and validation, cut by a seeded hash of the names, so that the cut is the same on every machine.

    Samples of one name stay on one side. Each stratum gives its share, and keeps a name for training.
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


def fingerprint(lines: Iterable[str]) -> str:
    """Of a split, from a line for each sample."""
    digest = hashlib.sha256()
    for line in lines:
        digest.update(f"{line}\n".encode("utf-8", "surrogatepass"))
    return digest.hexdigest()


def no_such_split(path: Path, split: str, found: str = "train and val") -> DataError:
    return DataError(f"{path}: has no split {split!r}, only {found}; choose one with --split.")


def validation_source(path: Path, config: DataConfig, sources: Collection[str]) -> str | None:
    """The split on disk that training is scored on. None: it holds some of `train` out, or has no validation."""
    if config.validate_on == "test" and "test" not in sources:
        raise no_test_split(path)
    return config.validate_on if config.validate_on in sources else None


def no_test_split(path: object, remedy: str = "add one") -> DataError:
    return DataError(f"{path}: has no test split, but data.validate_on is test; {remedy}, or set that to val or none.")


def source_of(path: Path, split: str, sources: Collection[str], is_unsplit: bool) -> str:
    """The split on disk that is read for the wanted one. Validation may have been cut from training."""
    if split in sources:
        return split
    if "train" in sources and (split == "val" or is_unsplit):
        return "train"
    raise no_such_split(path, split, some(sources))


def count_by_class(
    classes: Iterable[str], counts: Mapping[int, int], what: str, training: bool, findings: Findings
) -> dict[str, int]:
    """By name, with a warning for each class that has none of `what`."""
    named = {name: counts.get(index, 0) for index, name in enumerate(classes)}
    for name, count in named.items():
        if not count:
            findings.warn(f"class without {what} is {'never learned' if training else 'unscored'}", name)
    return named
