"""Giving names to the classes of weights that came without data."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from readers.errors import DataError

Names = Sequence[str] | str | None  # the names; a known data set, such as "coco"; or nothing


def choose_names(
    count: int, given: Names, known: Mapping[str, Sequence[Sequence[str]]], say: Callable[[str], None]
) -> tuple[str, ...]:
    """`known` has the class lists of the data sets that a task knows. With nothing given, one that fits is assumed."""
    fitting = {
        title.lower(): (title, names) for title, lists in known.items() for names in lists if len(names) == count
    }
    if given is None and fitting:
        title, given = next(iter(fitting.values()))
        say(
            f"The {count:,} classes of the weights are assumed to be those of {title}; use `convert --classes` to "
            "name them differently."
        )
    elif given is None:
        say(f"The weights' {count:,} classes are numbered from 0; use `convert --classes FILE` to name them.")
        given = [str(index) for index in range(count)]
    elif isinstance(given, str):
        if given.lower() not in fitting:
            raise DataError(
                f"--classes: {given} is not a file, and no known data set of {count:,} classes has that name; give a "
                "file."
            )
        _, given = fitting[given.lower()]
    if len(given) == count + 1 and given[0].strip("_").lower() in ("background", "bg"):
        given = given[1:]
    if len(given) != count:
        raise DataError(
            f"The weights have {count:,} classes, but {len(given):,} are named; give --classes a file with one name a "
            "line."
        )
    uses = Counter(given)
    return tuple(f"{name} (class {index})" if uses[name] > 1 else name for index, name in enumerate(given))
