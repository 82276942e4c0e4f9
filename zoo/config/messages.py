"""Pydantic's validation errors as sentences that name the key, its place and the nearest valid key."""

import typing
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from readers.errors import nearest
from zoo.errors import ConfigError

_MAX_PROBLEMS = 5
# What other toolkits call our keys.
_OTHER_NAMES = {"learning_rate": "lr", "num_workers": "workers", "img_size": "image_size", "imgsz": "image_size"}


def sections(annotation: Any) -> Iterator[type[BaseModel]]:
    """The config types that an annotation allows."""
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from sections(argument)


def valid_keys(config_type: type[BaseModel], values: Any, prefix: str = "") -> Iterator[str]:
    """Dotted keys. Where a section's `name` chooses between types, only those of the chosen one."""
    for name, field in config_type.model_fields.items():
        yield prefix + name
        inner = values.get(name) if isinstance(values, dict) else None
        options = list(sections(field.annotation))
        chosen = inner.get("name") if isinstance(inner, dict) else None
        named = [o for o in options if "name" in o.model_fields and o.model_fields["name"].default == chosen]
        for option in named or options:
            yield from valid_keys(option, inner, f"{prefix}{name}.")


def _key_of(location: tuple[int | str, ...], values: Any, missing: bool) -> str:
    """Pydantic's location, without the union members and list positions that it mixes in."""
    parts = []
    for position, part in enumerate(location):
        if isinstance(values, dict) and part in values:
            parts.append(str(part))
            values = values[part]
        elif missing and isinstance(values, dict) and position == len(location) - 1:
            parts.append(str(part))
    return ".".join(parts)


def _suggestion(key: str, valid: list[str], value: Any) -> str:
    """A key that is spelt nearly so, here or in another section. A loose likeness would only mislead."""
    section, _, leaf = key.rpartition(".")
    siblings = {other.rpartition(".")[2]: other for other in valid if other.rpartition(".")[0] == section}
    is_section = isinstance(value, dict)
    parents = {other.rpartition(".")[0] for other in valid}
    fitting = [other for other in valid if (other in parents) == is_section and not key.startswith(f"{other}.")]
    anywhere = {other.rpartition(".")[2]: other for other in reversed(fitting)}
    words = set(leaf.split("_"))
    for guess in (
        siblings.get(nearest(leaf, siblings, 0.8) or ""),
        anywhere.get(nearest(_OTHER_NAMES.get(leaf, leaf), anywhere, 0.9) or ""),
        siblings.get(nearest(leaf, [name for name in siblings if words & set(name.split("_"))], 0.6) or ""),
        next(
            (
                anywhere[name]
                for name in anywhere
                if is_section and any(f"{anywhere[name]}.{k}" in valid for k in value)
            ),
            None,
        ),
    ):
        if guess:
            return f"did you mean {guess}?"
    return f"the keys here are {', '.join(siblings)}."


def _expectation(problem: Mapping[str, Any]) -> str:
    if problem["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return "expected a section of keys"
    if problem["type"] == "tuple_type":
        return "expected a list"
    if problem["type"] == "missing":
        return "expected a longer list"
    message = str(problem["msg"]).removeprefix("Value error, ").replace("Tuple", "the list")
    return (
        message.replace("Input should be", "expected")
        .replace("expected greater", "expected a value greater")
        .replace("expected less", "expected a value less")
    )


def explain(
    error: ValidationError, config_type: type[BaseModel], values: dict[str, Any], places: Mapping[str, str], source: str
) -> ConfigError:
    valid = [*dict.fromkeys(valid_keys(config_type, values)), "base", "demo"]
    by_key: dict[str, list[Any]] = {}
    for problem in error.errors():
        by_key.setdefault(_key_of(problem["loc"], values, problem["type"] == "missing"), []).append(problem)
    lines: list[str] = []
    for key, problems in by_key.items():
        where = places.get(key, source)
        first = problems[0]
        if first["type"] == "extra_forbidden":
            lines.insert(0, f"{where}: unknown key {key}; {_suggestion(key, valid, first['input'])}")
        elif first["type"] == "missing" and isinstance(first["input"], dict):
            lines.append(f"{where}: {key} is missing; set it, or inherit a recipe with `base: NAME`.")
        elif isinstance(first["input"], dict) and first["type"] in ("value_error", "unknown_model"):
            lines.append(f"{where}: {_expectation(first)}.")
        else:
            expected = ", or ".join(dict.fromkeys(_expectation(p) for p in problems)).replace("or expected", "or")
            lines.append(f"{where}: {key} is {repr(first['input'])[:80]}; {expected}.")
    return ConfigError("\n".join(lines[:_MAX_PROBLEMS]))
