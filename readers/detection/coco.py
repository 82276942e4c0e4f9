"""A COCO file's images, categories and annotations, joined by their ids, and its categories as a model's classes."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from readers.account import NOT_USED, count_unused_fields
from readers.dataset import ClassDescription
from readers.detection.flags import Flags
from readers.detection.settings import DetectionDataConfig
from readers.detection.truth import Id, id_order
from readers.errors import DataError, nearest, some
from readers.files import canonical
from readers.findings import Findings
from readers.formats import DETECTION_FORMATS, other_format
from readers.reading import Reading
from readers.settings import FromList
from readers.splits import split_of_word
from readers.text.json_files import load_json, shown
from readers.text.split_files import SPLIT_FIELDS

Record = dict[str, Any]

_IMAGE_FIELDS = frozenset({"id", "file_name", "width", "height"})
_ANNOTATION_FIELDS = frozenset({"id", "image_id", "category_id", "bbox", "area", "segmentation"})


@dataclass
class ListedImage:
    id: Id
    name: str
    stated_size: tuple[int, int] | None  # (height, width)
    # COCO's records, in which `id` is a label for messages, `iscrowd` a bool, and `category_id` the category's own
    # id, or None for a crowd that stands for every class. `turn` is the box's rotation in degrees, if it has one.
    annotations: list[Record] = field(default_factory=list)
    subset: str | None = None  # the split that its record names
    embedded: Path | None = None  # a copy of it inside its LabelMe file, as the decoder takes it


@dataclass
class ObjectListing:
    source: Path
    images: list[ListedImage]
    categories: dict[Id, str]  # in the order of the classes
    findings: Findings
    format: Literal["coco", "labelme", "voc", "yolo", "masks"] = "coco"
    box_format: str | None = None  # if its reader has settled that
    states_sizes: bool = True

    @property
    def has_own_ids(self) -> bool:
        """Whether the files give category ids. Other formats only name their classes, and the reader numbers them."""
        return self.format in ("coco", "yolo")

    @property
    def scores_skipped_objects(self) -> bool:
        """Whether skipped objects still count in a score, as they do in the format's official evaluator."""
        return self.format in ("coco", "voc")


def as_id(value: Any) -> Id | None:
    """Ids are compared as text, since exporters write 7, 7.0 and "7" for one thing."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) in (int, str) and value != "" else None


def class_name(text: str) -> str:
    return canonical(" ".join(text.split()))


def stated_size(height: Any, width: Any) -> tuple[int, int] | None:
    try:
        size = round(float(height)), round(float(width))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


def records(document: Record, key: str, path: Path) -> list[Record]:
    if not isinstance(found := document.get(key), list):
        guess = nearest(key, document.keys() - {key})
        what = f"found {shown(found)}" if key in document else f"found the keys {some(document) or 'none'}"
        raise DataError(f"{path}: expected a list {key!r}, {what}; {f'rename {guess!r}' if guess else 'add it'}.")
    for position, record in enumerate(found):
        if not isinstance(record, dict):
            raise DataError(f"{path}: {key}[{position}] is {shown(record)}, not an object; correct or remove it.")
    return found


def _by_id(document: Record, key: str, name_key: str, path: Path) -> dict[str, tuple[Id, str, Record]]:
    found: dict[str, tuple[Id, str, Record]] = {}
    for position, record in enumerate(records(document, key, path)):
        own = as_id(record.get("id"))
        name = as_id(record.get(name_key))
        if name is None and isinstance(address := record.get("coco_url"), str):  # LVIS has no file names
            name = "/".join(address.split("/")[-2:])
        if own is None or name is None or not str(name).strip():
            raise DataError(f"{path}: {key}[{position}] needs an id and a {name_key}, found {shown(record)}; add them.")
        if str(own) in found:
            raise DataError(
                f"{path}: the id {own!r} is repeated in {key}, for {found[str(own)][1]!r} and {name!r}; "
                "give each its own id."
            )
        found[str(own)] = own, str(name), record
    return found


def _document(path: Path, reading: Reading[DetectionDataConfig]) -> Record:
    document = load_json(path, reading)
    is_other = not isinstance(document, dict) or "images" not in document
    if is_other and (known := other_format(path, DETECTION_FORMATS)):
        raise DataError(known)
    if not isinstance(document, dict):
        raise DataError(
            f"{path}: holds {shown(document)}, not COCO's object of images, annotations and categories; give the "
            "annotation file, not a results file."
        )
    if "shapes" in document and "images" not in document:
        raise DataError(f"{path}: is one image's LabelMe file; give the folder that holds all the LabelMe files.")
    return document


def _images(document: Record, path: Path, reading: Reading[DetectionDataConfig]) -> dict[str, ListedImage]:
    found = _by_id(document, "images", "file_name", path)
    images = {}
    for key, (own, name, record) in found.items():
        images[key] = ListedImage(own, name.replace("\\", "/"), stated_size(record.get("height"), record.get("width")))
        if field_name := next((word for word in SPLIT_FIELDS if record.get(word)), None):
            images[key].subset = split_of_word(str(record[field_name]))
            reading.count_field(path, f"{field_name}={record[field_name]}", NOT_USED)
    count_unused_fields((record for *_, record in found.values()), _IMAGE_FIELDS.union(SPLIT_FIELDS), path, reading)
    return images


def read_coco(path: Path, reading: Reading[DetectionDataConfig]) -> ObjectListing:
    document = _document(path, reading)
    images = _images(document, path, reading)
    flags = Flags(path, _ANNOTATION_FIELDS, reading)
    categories = _by_id(document, "categories", "name", path)
    is_unlabelled = document.get("annotations") is None and not nearest("annotations", set(document) - {"annotations"})
    annotations = [] if is_unlabelled else records(document, "annotations", path)
    findings = Findings()
    seen = set()
    undeclared: dict[str, str] = {}
    for position, record in enumerate(annotations):
        own = as_id(record.get("id"))
        category = categories.get(str(as_id(record.get("category_id"))))
        label = f"annotations[{position}]" if own is None or own in seen else f"annotation {own}"
        if own is None or own in seen:
            findings.repair("annotation id absent or repeated, so renumbered", label)
        seen.add(own)
        if category is None:
            undeclared.setdefault(shown(record.get("category_id")), label)
        elif (image := images.get(str(as_id(record.get("image_id"))))) is None:
            findings.skip("annotation for an unknown image", f"{label} ({shown(record.get('image_id'))})", sample=False)
        else:
            is_crowd, turn = flags.read(record)
            record.update(id=label, category_id=category[0], iscrowd=is_crowd, turn=turn)
            image.annotations.append(record)
    if undeclared:
        raise DataError(
            f"{path}: category_id {some(f'{key} ({label})' for key, label in undeclared.items())} is not among the "
            f"declared {some(categories) or 'categories'}; add it to `categories` or correct the annotations."
        )
    flags.finish()
    ordered = sorted(categories.values(), key=lambda entry: id_order(entry[0]))
    return ObjectListing(path, list(images.values()), {own: class_name(name) for own, name, _ in ordered}, findings)


class ObjectClasses(ClassDescription):
    category_ids: Annotated[tuple[Id, ...], FromList]  # in the training file


def _used(listing: ObjectListing) -> set[Id]:
    return {record["category_id"] for image in listing.images for record in image.annotations} - {None}


def _distinct_names(listing: ObjectListing) -> dict[Id, str]:
    """Categories that share a name get their ids added, except one that alone of them has objects."""
    used = _used(listing)
    categories = listing.categories
    declared = Counter(categories.values())
    in_use = Counter(categories[own] for own in used)
    return {
        own: name if declared[name] == 1 or (own in used and in_use[name] == 1) else f"{name} (id {own})"
        for own, name in categories.items()
    }


def classes_of(listing: ObjectListing, num_classes: int | None) -> ObjectClasses:
    names = _distinct_names(listing)
    if not names:
        raise DataError(f"{listing.source}: has no categories; annotate some objects.")
    if num_classes not in (None, len(names)):
        raise DataError(
            f"{listing.source}: has {len(names)} categories, but model.num_classes is {num_classes}; "
            "set model.num_classes=null to take the count from the data."
        )
    return ObjectClasses(classes=tuple(names.values()), category_ids=tuple(names))


def match_categories(listing: ObjectListing, known: ObjectClasses) -> tuple[dict[Id, int], tuple[Id | None, ...]]:
    """The class of each category that has one, by name; and each class's id in this file's results."""
    numbers = {name: index for index, name in enumerate(known.classes)}
    used = _used(listing)
    labels: dict[Id, int] = {}
    for own, distinct in _distinct_names(listing).items():
        name = listing.categories[own]
        index = numbers.get(distinct, numbers.get(f"{name} (id {own})"))
        if index is None and name in numbers and str(known.category_ids[numbers[name]]) == str(own):
            index = numbers[name]
        if index is not None:
            labels[own] = index
            if str(known.category_ids[index]) != str(own) and listing.has_own_ids:
                example = f"{name} ({own}, not {known.category_ids[index]})"
                listing.findings.repair("category numbered otherwise than in training, matched by name", example)
    if unknown := [f"{name!r} (id {own})" for own, name in listing.categories.items() if own in used - labels.keys()]:
        raise DataError(
            f"{listing.source}: the category {some(unknown)} is not one of the training classes "
            f"({some(known.classes)}); rename it or remove its objects."
        )
    if not listing.has_own_ids:
        return labels, known.category_ids
    taken = set(map(str, listing.categories))
    ids = [None if str(own) in taken else own for own in known.category_ids]
    for own in sorted(labels, key=used.__contains__):
        ids[labels[own]] = own
    return labels, tuple(ids)
