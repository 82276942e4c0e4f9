"""The images of each split with their attributes, before any of them is opened."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from readers.classification.listing import LabelListing, list_class_folders, resolve_rows
from readers.errors import DataError, some
from readers.files import PathResolver, walk
from readers.image_translation.description import Attributes, positions_of
from readers.image_translation.layout import EXPECTED, Layout, image_root
from readers.image_translation.settings import ImageTranslationDataConfig
from readers.image_translation.tables import AttributeRows, AttributeTable, describe
from readers.reading import Reading

_Reading = Reading[ImageTranslationDataConfig]


def list_training(layout: Layout, in_pairs: bool, reading: _Reading) -> tuple[LabelListing, Attributes]:
    """The training split, and the attributes that it defines. A model that is trained `in_pairs` needs two domains."""
    listing, attributes = (_training_table if layout.kind == "table" else _training_folders)(layout, in_pairs, reading)
    names = attributes.classes
    if attributes.are_domains and len(names) < 2:
        raise DataError(f"{listing.source}: {some(names)!r} is the only domain, and two are needed; {EXPECTED}.")
    if in_pairs and not (attributes.are_domains and len(names) == 2):
        choice = "one column that has two values" if layout.kind == "table" else "two of them"
        example = attributes.columns[0] if layout.kind == "table" else f"[{names[0]},{names[1]}]"
        raise DataError(
            f"{listing.source}: gives {some(names, 40)}, but this model translates between two domains; choose {choice}"
            f", as in -o data.attributes={example}, or train stargan or stgan."
        )
    return listing, attributes


def list_split(layout: Layout, split: str, known: Attributes, reading: _Reading) -> LabelListing:
    """A split, labelled with the attributes of the training split or of a trained model."""
    if layout.kind != "table":
        listing = _folders(layout, split, reading)
        return listing if reading.config.attributes is None else _only_classes(listing, known.classes)
    table = AttributeTable(layout.sources[split][0], reading)
    if not known.columns:
        raise DataError(
            f"{table.source}: is a table, but the model was trained on the folders {some(known.classes)}; give --data "
            "a directory with those folders."
        )
    columns = table.find_columns(known.columns, "The model's attributes")
    pairs = list(zip(columns, known.columns, strict=True))
    found = table.read(columns, [own for own, name in pairs if name not in known.classes])
    spellings = dict(pairs)
    for own, values in found.values.items():
        spellings |= {f"{own}={value}": f"{spellings[own]}={value}" for value in values}
    labels = [tuple(spellings[label] for label in own) for own in found.labels]
    return _resolved(table.source, found._replace(labels=labels), known, layout.root, reading)


def _training_table(layout: Layout, in_pairs: bool, reading: _Reading) -> tuple[LabelListing, Attributes]:
    table = AttributeTable(layout.sources["train"][0], reading)
    columns = table.chosen_columns()
    found = table.read(columns, [column for column in columns if not table.is_flags(column)])
    attributes = describe(columns, found.values, reading.config.exclusive)
    if in_pairs and len(columns) == 1 and not found.values:
        attributes = attributes.model_copy(update={"classes": (f"no_{columns[0]}", columns[0]), "are_domains": True})
    return _resolved(table.source, found, attributes, layout.root, reading), attributes


def _resolved(
    source: Path, found: AttributeRows, attributes: Attributes, root: Path, reading: _Reading
) -> LabelListing:
    """Where one column of flags makes two domains, the first is that of the rows without the flag."""
    start = image_root(source, [row.path for row in found.rows], root, reading)
    labels = [own or attributes.classes[:1] for own in found.labels] if attributes.are_domains else found.labels
    listing = LabelListing(source, start, list(attributes.classes), multi_label=True)
    return resolve_rows(listing, found.rows, labels, PathResolver(start), reading.config)


def _training_folders(layout: Layout, in_pairs: bool, reading: _Reading) -> tuple[LabelListing, Attributes]:
    listing = _folders(layout, "train", reading)
    if (wanted := reading.config.attributes) is not None:
        chosen = positions_of(wanted, listing.classes, "data.attributes", layout.root)
        listing = _only_classes(listing, [listing.classes[position] for position in chosen])
    return listing, Attributes(classes=tuple(listing.classes), are_domains=True)


def _folders(layout: Layout, split: str, reading: _Reading) -> LabelListing:
    folders = layout.sources[split]
    if layout.kind == "class folders":
        return list_class_folders(folders[0], reading.config.recursive, multi_label=False)
    domains = [folder.name[-1].upper() for folder in folders]
    listing = LabelListing(folders[0], layout.root, sorted(set(domains)))
    for folder, domain in zip(folders, domains, strict=True):
        for inner in walk(folder):
            listing.add(f"{folder.name}/{inner}", (domain,))
    return listing


def _only_classes(listing: LabelListing, classes: Sequence[str]) -> LabelListing:
    chosen = replace(listing, classes=list(classes), names=[], labels=[], listed_classes=set())
    for name, labels in zip(listing.names, listing.labels, strict=True):
        if labels[0] in classes:
            chosen.add(name, labels)
    return chosen
