"""YAML as plain data, with each key's line.

PyYAML alone accepts a repeated key, reads `1e-3` as text and `off` as false, and expands aliases without
limit. So this takes its node tree and gives scalars their YAML 1.2 meaning.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from zoo.errors import ConfigError

MAX_BYTES = 1 << 20
MAX_DEPTH = 50

_WORDS = {"": None, "~": None, "null": None, "none": None, "true": True, "false": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(_[0-9]{3})*")
_FLOAT = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NON_FINITE = re.compile(r"[+-]?\.(inf|nan)", re.IGNORECASE)
_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")}


@dataclass
class Document:
    value: Any = None
    lines: dict[str, int] = field(default_factory=dict)  # by dotted key


def scalar(text: str) -> Any:
    """What unquoted text means."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _NON_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return float(text) if len(text) < 100 and _FLOAT.fullmatch(text) else text


def parse(text: str, source: str) -> Document:
    try:
        _check_depth(text, source)
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise ConfigError(f"{source}{where}: not valid YAML ({problem}); check indents, quotes and brackets.") from None
    builder = _Builder(source)
    return Document(None if root is None else builder.build(root, "", 0), builder.lines)


def dump(value: Any) -> str:
    """YAML that `parse` reads back as the same value."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str) and (scalar(data) != data or not data.isprintable()):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        if isinstance(data, list | tuple):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        return super().represent_data(data)


def _too_deep(source: str) -> ConfigError:
    return ConfigError(f"{source}: nested more than {MAX_DEPTH} levels deep (aliases expanded); flatten it.")


def _check_depth(text: str, source: str) -> None:
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _too_deep(source)


class _Builder:
    def __init__(self, source: str) -> None:
        self._source = source
        self._bytes_left = MAX_BYTES
        self.lines: dict[str, int] = {}

    def build(self, node: yaml.Node, key: str, depth: int) -> Any:
        self._bytes_left -= 2 + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if self._bytes_left < 0:
            raise ConfigError(f"{self._source}: over {MAX_BYTES:,} bytes with its aliases expanded; shorten it.")
        if depth > MAX_DEPTH:
            raise _too_deep(self._source)
        if node.tag not in _PLAIN_TAGS:
            raise self._error(node, f"the tag {node.tag} is not allowed; a config is plain data")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, key, depth + 1) for item in node.value]
        return self._mapping(node, key, depth)

    def _mapping(self, node: yaml.Node, key: str, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise self._error(name_node, "a key must be a word")
            name = name_node.value
            if name == "<<":
                merged = self.build(value_node, key, depth + 1)
                parts = merged if isinstance(merged, list) else [merged]
                for part in parts:
                    if not isinstance(part, dict):
                        raise self._error(value_node, "`<<` takes a section, or a list of them")
                    inherited = {**part, **inherited}
                continue
            dotted = f"{key}.{name}" if key else name
            if name in own:
                raise self._error(name_node, f"{dotted} is repeated from line {self.lines[dotted]}; keep one")
            self._bytes_left -= len(name)
            self.lines[dotted] = name_node.start_mark.line + 1
            own[name] = self.build(value_node, dotted, depth + 1)
        return {**inherited, **own}

    def _error(self, node: yaml.Node, message: str) -> ConfigError:
        return ConfigError(f"{self._source}, line {node.start_mark.line + 1}: {message}.")
