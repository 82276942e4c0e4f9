"""What a generator remembers of its data, and what it means to change one attribute."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from readers.dataset import ClassDescription
from readers.errors import DataError, nearest, some
from readers.files import canonical
from readers.settings import FromList

_MAX_LISTED = 40  # CelebA's


class Attributes(ClassDescription):
    """`classes` are the attributes' names. An image has a vector with a 0 or 1 for each of them."""

    are_domains: bool = False  # each image has exactly one
    columns: Annotated[tuple[str, ...], FromList] = ()  # of the table that they came from. Empty for folders
    exclusive: Annotated[tuple[Annotated[tuple[int, ...], FromList], ...], FromList] = ()

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "are_domains": self.are_domains}

    def rivals(self, attribute: int) -> list[int]:
        """The attributes that an image with this one cannot have."""
        groups = [range(len(self.classes))] if self.are_domains else self.exclusive
        return sorted({other for group in groups if attribute in group for other in group} - {attribute})

    def changed(self, vector: np.ndarray, attribute: int, is_added: bool) -> np.ndarray:
        """A copy of an image's vector with the attribute added or removed."""
        result = vector.copy()
        if is_added:
            result[self.rivals(attribute)] = 0
        result[attribute] = is_added
        return result


def find_name(name: str, names: Sequence[str]) -> int | None:
    """Its position. Letter case counts only between names that differ in nothing else."""
    name = canonical(name)
    if name in names:
        return names.index(name)
    alike = [position for position, other in enumerate(names) if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def positions_of(wanted: Sequence[str], names: Sequence[str], key: str, owner: object) -> list[int]:
    """`key` is the setting that gave the `wanted` names, and `owner` what has the others."""
    found = []
    for name in wanted:
        position = find_name(name, names)
        if position is None:
            guess = f" (did you mean {close}?)" if (close := nearest(name, names)) else ""
            raise DataError(f"{key}: {owner} has no {name!r}{guess}; choose from {some(names, _MAX_LISTED)}.")
        found.append(position)
    return found
