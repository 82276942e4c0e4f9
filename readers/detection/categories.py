"""From a file's categories to a model's classes."""

from collections import Counter
from typing import Annotated

from readers.dataset import ClassDescription
from readers.detection.coco import ObjectListing
from readers.detection.truth import Id
from readers.errors import DataError, some
from readers.settings import FromList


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
            if str(known.category_ids[index]) != str(own) and not listing.is_labelme:
                example = f"{name} ({own}, not {known.category_ids[index]})"
                listing.findings.repair("category numbered otherwise than in training, matched by name", example)
    if unknown := [f"{name!r} (id {own})" for own, name in listing.categories.items() if own in used - labels.keys()]:
        raise DataError(
            f"{listing.source}: the category {some(unknown)} is not one of training's, which are "
            f"{some(known.classes)}; rename it or remove its objects."
        )
    if listing.is_labelme:
        return labels, known.category_ids
    taken = set(map(str, listing.categories))
    ids = [None if str(own) in taken else own for own in known.category_ids]
    for own in sorted(labels, key=used.__contains__):
        ids[labels[own]] = own
    return labels, tuple(ids)
