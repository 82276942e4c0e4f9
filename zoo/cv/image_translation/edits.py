"""What `predict` is asked to change, as vectors of attributes, and a change in words."""

import logging

import numpy as np

from readers.errors import some
from readers.image_translation import Attributes
from readers.image_translation.description import positions_of
from zoo.cv.image_translation.config import TranslateConfig
from zoo.errors import ConfigError

_log = logging.getLogger(__name__)


def requested_vectors(config: TranslateConfig, description: Attributes) -> tuple[np.ndarray, np.ndarray]:
    """The inputs' attributes and their target. NaN is a value that is not known, and that is to stay as it is."""
    names = description.classes
    added, removed = _changes(config, description)
    attributes = np.full(len(names), np.nan, np.float32)
    if config.source is not None:
        attributes[:] = 0
        attributes[positions_of(config.source, names, "translate.source", "the model")] = 1
        if description.are_domains and attributes.sum() != 1:
            raise ConfigError(f"translate.source: an image is in exactly one domain; name one of {some(names)}.")
    else:
        attributes[added] = 0
        attributes[removed] = 1
        if description.are_domains and (removed or len(names) == 2):
            attributes = description.changed(attributes, (removed or [1 - added[0]])[0], is_added=True)
    target = attributes
    for attribute in (*removed, *added):
        target = description.changed(target, attribute, attribute in added)
    return attributes, target


def _changes(config: TranslateConfig, description: Attributes) -> tuple[list[int], list[int]]:
    """The attributes to add and those to remove. For domains, exactly one is added."""
    names = description.classes
    is_pair = description.are_domains and len(names) == 2
    added = list(dict.fromkeys(positions_of(config.add, names, "translate.add", "the model")))
    removed = list(dict.fromkeys(positions_of(config.remove, names, "translate.remove", "the model")))
    if both := set(added) & set(removed):
        raise ConfigError(
            f"translate.add and translate.remove both name {names[min(both)]}; remove it from one of them."
        )
    for attribute in added:
        if rivals := [names[other] for other in description.rivals(attribute) if other in added]:
            raise ConfigError(f"translate.add: {names[attribute]} excludes {some(rivals)}; keep one of them.")
    if config.direction and not is_pair:
        raise ConfigError(f"translate.direction needs two domains, but the model has {some(names)}; set translate.add.")
    if config.direction:
        return [int(config.direction == "AtoB")], []
    if not (added or removed):
        added = [int(is_pair)]
        others = (
            "translate.direction=BtoA translates the other way"
            if is_pair
            else f"translate.add and translate.remove take {some(names)}"
        )
        _log.warning("No edit was requested, so the target is %s; -o %s.", names[added[0]], others)
    if description.are_domains and not added:
        if not (is_pair and len(removed) == 1):
            raise ConfigError(
                f"translate.remove does not determine the target domain; name one of {some(names)} in translate.add."
            )
        added = [1 - removed[0]]
    return added, removed


def in_words(attributes: np.ndarray, target: np.ndarray, description: Attributes) -> dict[str, str | list[str] | None]:
    """For a report: `from` and `to` of domains, or else the attributes that are `added` and `removed`."""
    names = np.array(description.classes, object)
    if description.are_domains:
        return {"from": next(iter(names[attributes == 1]), None), "to": names[target == 1][0]}
    return {
        "added": names[(target == 1) & (attributes == 0)].tolist(),
        "removed": names[(target == 0) & (attributes == 1)].tolist(),
    }


def edit_name(attribute: int, is_added: bool, description: Attributes) -> str:
    verb = "to" if description.are_domains else "add" if is_added else "remove"
    return f"{verb} {description.classes[attribute]}"
