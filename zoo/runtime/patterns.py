"""Choosing a model's parameters by patterns for their paths, such as `backbone.*`."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from readers.errors import some
from zoo.errors import ConfigError


def matching(patterns: Iterable[str], paths: Collection[str], key: str, kind: str = "parameter") -> set[str]:
    """The paths that match any pattern of the setting `key`. A pattern that matches none is an error."""
    found: set[str] = set()
    for pattern in patterns:
        matches = [path for path in paths if fnmatchcase(path, pattern)]
        if not matches:
            raise ConfigError(f"{key}: `{pattern}` matches no {kind}; {_remedy(pattern, paths)}.")
        found.update(matches)
    return found


def _remedy(pattern: str, paths: Collection[str]) -> str:
    if not paths:
        return "the model has none, so remove it"
    for wider in (f"{pattern}.*", f"*.{pattern}", f"*.{pattern}.*"):
        if any(fnmatchcase(path, wider) for path in paths):
            return f"a pattern must match a whole path, so write `{wider}`"
    tops = dict.fromkeys(path.partition(".")[0] for path in paths)
    return f"the paths look like {some(list(paths), 3)} and start with {some(list(tops), 12)}; `*` matches any text"
