"""Finding duplicate and related samples, to keep them in one split and to warn of data leakage."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from readers.files import canonical
from readers.findings import MAX_EXAMPLES, Findings, Tally

NO_KEY = 0

_CHANGES = (
    "aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:_?(?:lr|ud|[hv]))?|mirror(?:ed)?|rot(?:ated?|ation|(?=[0-9]|_(?:90|180|270)$))|blur(?:red)?"
    "|nois[ey]|bright(?:ness|er)?|cropped|zoom(?:ed)?|resized|copy|副本"
)
MAY_BE_COPY = re.compile(r"\.rf\.|aug|flip|mirror|rot|blur|nois|bright|cropped|zoom|resized|copy|副本|g_[0-9a-f]{8}-")
# Roboflow's NAME_jpg.rf.HASH, Augmentor's NAME.jpg_UUID, and NAME_flip or NAME_aug3 as scripts write them.
_COPY_MARK = re.compile(
    r"(?:(?:_[a-z]{3,4})?\.rf\.[0-9a-f]{32}|\.(?:jpe?g|png)_[0-9a-f]{8}-[0-9a-f-]{27}"
    rf"|(?:[ _-]{{1,3}}(?:{_CHANGES})(?:[ _-]?\(?[0-9]+\)?)?){{1,6}})$"
)
_COPY_PREFIX = re.compile(rf"(?:^|(?<=/))(?:(?:{_CHANGES})[0-9]*[_-]|copy of )(?=[^/]+$)")


@dataclass(frozen=True)
class KeySet:
    """A hash for each sample of a split. Two samples have the same hash if `cause` holds for them."""

    cause: str  # the warning for an evaluated sample whose hash occurs in training; runs store the hashes under it
    values: np.ndarray  # uint64; NO_KEY matches nothing. With a second axis, any of a sample's hashes may match
    name: Callable[[int], str]
    min_share: float = 0.0  # where a few repeats are natural, as of lines in a text
    learned: np.ndarray | None = None  # the hashes to store if this is the training split, in place of `values`


Keys = Sequence[KeySet]
StoredKeys = Mapping[str, np.ndarray]  # the values by cause, as a run keeps them of its training split


def key_of(text: str) -> int:
    data = text.encode("utf-8", "surrogatepass")
    return zlib.crc32(data) << 32 | zlib.adler32(data)


def keys_of(texts: Iterable[str | None]) -> np.ndarray:
    return np.fromiter((NO_KEY if text is None else key_of(text) for text in texts), np.uint64)


def original_of(stem: str) -> tuple[str, bool]:
    """A file's stem without the marks that copying and offline augmentation add, and whether it had any."""
    if not MAY_BE_COPY.search(name := stem.lower()):
        return name, False
    original = _COPY_PREFIX.sub("", _COPY_MARK.sub("", name))
    return canonical(original), original != name


def related_groups(*keys: np.ndarray) -> np.ndarray:
    """For each sample, the first one that it is linked to through equal keys."""
    own = np.arange(len(keys[0]))
    firsts = []
    for values in keys:
        _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
        firsts.append(np.where(values == NO_KEY, own, first[inverse]))
    links = [first for first in firsts if (first != own).any()]
    if len(links) < 2:
        return links[0] if links else own
    from scipy.sparse import coo_matrix, csgraph

    ends = (np.tile(own, len(links)), np.concatenate(links))
    _, labels = csgraph.connected_components(coo_matrix((np.ones(len(ends[0]), bool), ends), (len(own),) * 2), False)
    return np.unique(labels, return_index=True)[1][labels]


def to_stored(keys: Keys) -> dict[str, np.ndarray]:
    numbers = {one.cause: one.values if one.learned is None else one.learned for one in keys}
    return {cause: np.sort(values[values != NO_KEY]) for cause, values in numbers.items()}


def warn_of_overlap(training: StoredKeys, keys: Keys, findings: Findings) -> None:
    """A sample is counted under the first cause that holds."""
    counted = np.zeros(0, bool)
    for one in keys:
        known = training.get(one.cause)
        if known is None or not len(known):
            continue
        is_known = known[np.searchsorted(known, one.values).clip(max=len(known) - 1)] == one.values
        is_known = is_known.any(axis=1) if is_known.ndim > 1 else is_known
        counted = counted if len(counted) == len(is_known) else np.zeros(len(is_known), bool)
        found = np.flatnonzero(is_known & ~counted)
        counted |= is_known
        if len(found) > one.min_share * np.count_nonzero(one.values if one.values.ndim == 1 else one.values[:, 0]):
            findings.warnings[one.cause] = Tally(len(found), list(map(one.name, found[:MAX_EXAMPLES].tolist())))
