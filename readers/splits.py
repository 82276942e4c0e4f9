"""What splits are called on disk, and which samples are held out when there is no validation split."""

import hashlib
import json
from collections.abc import Collection

from readers.files import canonical

SPLIT_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
LIST_ENDINGS = (".txt", "_list.txt", ".csv", ".tsv")


def hold_out(names: Collection[str], fraction: float, seed: int) -> list[str]:
    """A cut by a seeded hash of the names, so it is the same on every machine. One name is always left."""

    def rank(name: str) -> bytes:
        return hashlib.blake2b(json.dumps([seed, canonical(name)]).encode(), digest_size=8).digest()

    count = min(max(1, round(len(names) * fraction)), len(names) - 1)
    return sorted(names, key=rank)[:count]
