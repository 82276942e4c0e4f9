"""The last step of every reader: list the unused files, splits and fields, and check splits for data leakage."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from readers.dataset import ClassDescription, Data, DescriptionT, Split
from readers.errors import DataError, some
from readers.findings import Findings
from readers.overlap import Keys, to_stored, warn_of_overlap
from readers.plausibility import question_class_names
from readers.reading import ConfigT_co, Reading
from readers.settings import DataConfig
from readers.side_files import DOCUMENTATION, collapse
from readers.splits import split_of_name

NOT_USED = "not used"

_MAX_LISTED = 12
_NO_DATA = re.compile(r"(?i)\.(?:py|sh|ipynb|log|md|ya?ml|zip|tar|tgz|html)\b|result|pred|score")
# Fields that say where a record is from, and cannot change what it means.
_BOOKKEEPING = frozenset(
    {"license", "coco_url", "flickr_url", "url", "date_captured", "resolution", "version", "supercategory", "imageData"}
)


def stated_fields(record: Mapping[str, Any], known: Collection[str] = ()) -> list[str]:
    """The record's fields that have a value and are not `known`. A nested one is named like `attributes.occluded`."""
    found = []
    for key, value in record.items():
        if key not in known and key not in _BOOKKEEPING:
            inner = {f"{key}.{name}": own for name, own in value.items()} if isinstance(value, dict) else {key: value}
            found += [name for name, own in inner.items() if own and str(own)[:6].lower() not in ("0", "0.0", "false")]
    return found


def count_unused_fields(
    records: Iterable[Mapping[str, Any]], known: frozenset[str], source: Path, reading: Reading[DataConfig]
) -> None:
    """Count every field of a JSON file's records that the reader does not know."""
    plain = known | _BOOKKEEPING
    others = (record for record in records if not plain.issuperset(record))
    for name, count in Counter(name for record in others for name in stated_fields(record, known)).items():
        if name not in known:
            reading.count_field(source, name, NOT_USED, count)


def leave_split(
    name: str,
    read_keys: Callable[[Reading[ConfigT_co]], Keys],
    training: Keys,
    reading: Reading[ConfigT_co],
    unit: str = "samples",
) -> None:
    """Report a split that training does not use. It may be evaluated later, so it is checked for overlap now."""
    findings = Findings()
    try:
        keys = read_keys(replace(reading, notes=[], fields=Counter()))
    except DataError as error:  # as when its labels are withheld
        reading.unused_splits[name] = {"error": str(error)}
        cause = str(error).splitlines()[-1].partition("; ")[0].rstrip(".")
        reading.note(f"The split {name} is not used in training, and cannot be scored as it is: {cause}.")
        return
    warn_of_overlap(to_stored(training), keys, findings)
    count = len(keys[0].values)
    reading.unused_splits[name] = {unit: count, **findings.to_json()}
    reading.note(f"The split {name} ({count:,} {unit}) is not used in training; `eval --split {name}` scores it.")
    for line in findings.lines():
        reading.warn(f"in {name}, {line.removeprefix('warning: ')}")


def training_result(
    description: DescriptionT, splits: Mapping[str, Split], reading: Reading[DataConfig], val_remedy: str | None = None
) -> Data[DescriptionT]:
    """Pass `val_remedy` if validation was taken from the training data. It tells users how to use their own split."""
    if "val" in splits:
        warn_of_overlap(to_stored(splits["train"].keys), splits["val"].keys, splits["val"].findings)
    if isinstance(description, ClassDescription):
        question_class_names(description.classes, splits["train"].findings)
    unread = collapse(reading.unread_files())
    data = split_result(description, splits, reading)
    if unread:
        reading.note(f"Not read: {some(unread, _MAX_LISTED)}.")
    own = list(filter(_may_be_validation, unread))
    if val_remedy and own:
        reading.warn(
            f"the validation split is taken from the training data, but {some(own, 3)} may be your validation data; "
            f"if so, {val_remedy}."
        )
    return replace(data, account={**data.account, "unread_files": unread, "unused_splits": reading.unused_splits})


def _may_be_validation(name: str) -> bool:
    is_named = "val" in map(split_of_name, name.split("/")) or "split" in name.lower()
    return is_named and not _NO_DATA.search(name) and not DOCUMENTATION.search(name.rpartition("/")[2])


def split_result(
    description: DescriptionT, splits: Mapping[str, Split], reading: Reading[DataConfig]
) -> Data[DescriptionT]:
    """The result of reading for evaluation. Unread files are not listed, since most files are not needed."""
    return Data(description, splits, reading.notes, {"fields": tell_fields(reading)})


def tell_fields(reading: Reading[DataConfig]) -> list[dict[str, Any]]:
    """Add a note on the counted fields, and return them for JSON."""
    groups: dict[tuple[str, str], list[str]] = {}
    for (source, name, treatment), count in reading.fields.items():
        groups.setdefault((source, treatment), []).append(f"{name[:60]} ({count:,})")
    for (source, treatment), names in groups.items():
        rest = " The rest of each record is read." if treatment == NOT_USED else ""
        reading.note(f"In {source}, {some(names, _MAX_LISTED)}: {treatment}.{rest}")
    keys = ("source", "name", "treatment", "count")
    return [dict(zip(keys, (*entry, count), strict=True)) for entry, count in reading.fields.items()]
