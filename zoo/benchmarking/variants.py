"""Which of a baseline's variants `--variant` asks for. A variant's name is its parts, joined by `+`."""

from collections.abc import Sequence

from zoo.errors import ConfigError

ALL = "all"
EAGER = "eager"
COMPILE = "compile"
FOLDED = "folded"
# Only some twins have a choice of these. The others ignore them, so that one flag serves a whole suite.
_OPTIONAL_PARTS = ("contiguous", "channels_last", FOLDED)


def is_compiled(variant: str) -> bool:
    return COMPILE in variant.split("+")


def select(names: Sequence[str], offered: Sequence[str]) -> list[str]:
    """Without names, the eager ones."""
    groups = {
        ALL: list(offered),
        EAGER: [variant for variant in offered if not is_compiled(variant)],
        COMPILE: [variant for variant in offered if is_compiled(variant)],
    }
    ignored = set(_OPTIONAL_PARTS) - {part for variant in offered for part in variant.split("+")}
    chosen = []
    for name in names or [EAGER]:
        own = "+".join(part for part in name.split("+") if part not in ignored) or EAGER
        matches = [own] if own in offered else groups.get(own)
        if not matches:
            choices = dict.fromkeys([*offered, *(group for group, members in groups.items() if members)])
            raise ConfigError(f"--variant is {name!r}; for this model, expected {' or '.join(choices)}.")
        chosen += matches
    return list(dict.fromkeys(chosen))


def spelt(variant: str) -> str:
    """For a table."""
    return variant.replace("channels_last", "channels last").replace("+", ", ")
