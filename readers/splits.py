"""What splits are called on disk, which samples are held out if there is no validation split, and which is scored."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from readers.errors import DataError, some
from readers.files import canonical
from readers.findings import Findings

SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
LIST_ENDINGS = (".txt", "_list.txt", ".csv", ".tsv")
SCORED_WHOLE = "This is not data that the run split for itself, so all of it is scored."


def hold_out(names: Collection[str], fraction: float, seed: int, spell: Callable[[str], str] = canonical) -> list[str]:
    """A cut by a seeded hash of the names, so it is the same on every machine. One name is always left."""

    def rank(name: str) -> bytes:
        return hashlib.blake2b(json.dumps([seed, spell(name)]).encode(), digest_size=8).digest()

    count = min(max(1, round(len(names) * fraction)), len(names) - 1)
    return sorted(names, key=rank)[:count]


def fingerprint(lines: Iterable[str]) -> str:
    """Of a split, from a line for each sample."""
    digest = hashlib.sha256()
    for line in lines:
        digest.update(f"{line}\n".encode("utf-8", "surrogatepass"))
    return digest.hexdigest()


def no_such_split(path: Path, split: str, found: str = "train and val") -> DataError:
    return DataError(f"{path}: has no split {split!r}, only {found}; choose one with --split.")


def source_of(path: Path, split: str, sources: Collection[str], is_unsplit: bool) -> str:
    """The split on disk that is read for the wanted one. Validation may have been cut from training."""
    if split in sources:
        return split
    if "train" in sources and (split == "val" or is_unsplit):
        return "train"
    raise no_such_split(path, split, some(sources))


def repeats_cut(path: Path, split: str, is_own: bool, detected: list[str]) -> bool:
    """Whether data without a validation split is cut as in training. `is_own` says that the run was trained on it."""
    if not is_own:
        detected.append(SCORED_WHOLE)
    elif split not in ("train", "val"):
        raise no_such_split(path, split)
    return is_own


def warn_of_overlap(training: Iterable[str], validation: Iterable[tuple[str, str]], findings: Findings) -> None:
    """From the digests of training's samples, and the digest and name of each of validation's."""
    known = set(training)
    for digest, name in validation:
        if digest in known:
            findings.warn("also in training, so the score is inflated", name)


def count_by_class(
    classes: Iterable[str], counts: Mapping[int, int], what: str, training: bool, findings: Findings
) -> dict[str, int]:
    """By name, with a warning for each class that has none of `what`."""
    named = {name: counts.get(index, 0) for index, name in enumerate(classes)}
    for name, count in named.items():
        if not count:
            findings.warn(f"class without {what} is {'never learned' if training else 'unscored'}", name)
    return named
