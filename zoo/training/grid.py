"""A sweep's runs: every combination of the values of `--over`, for each seed."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from zoo.config import flattened, parse_overrides
from zoo.errors import ConfigError
from zoo.reporting.comparison_page import as_text

Over = Mapping[str, Sequence[Any]] | Sequence[str]  # {"optimizer.lr": [0.1, 0.01]} or ["optimizer.lr=0.1,0.01"]
Values = dict[str, Any]  # by dotted key, as overrides

_MAX_RUNS = 10_000
_MAX_VALUE = 32
_MAX_NAME = 120
# A quote opens a text only at the start of a value, as in YAML.
_TOKEN = re.compile(r"""(?:^|(?<=[,\[{:]))\s*(?:"(?:\\.|[^"\\])*"|'(?:''|[^'])*')|.""", re.DOTALL)


def split_values(text: str) -> list[str]:
    """At the commas that stand outside brackets and quotes."""
    values = [""]
    depth = 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += token
    return values


def _axes(over: Over) -> Iterator[tuple[str, list[Values]]]:
    if isinstance(over, Mapping):
        for key, values in over.items():
            if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
                raise ConfigError(f"over: {key} is {values!r}; expected a list of one value or more.")
            yield key, [flattened({key: value}) for value in values]
        return
    for pair in [over] if isinstance(over, str) else over:
        key, _, text = (part.strip() for part in pair.partition("="))
        texts = split_values(text)
        if not key or not all(one.strip() for one in texts):
            raise ConfigError(f"--over {pair}: expected key=a,b without spaces, such as optimizer.lr=0.1,0.01.")
        yield key, [parse_overrides([f"{key}={one}"]) for one in texts]


def combinations(over: Over, fixed: Values, num_seeds: int) -> list[Values]:
    """The last key changes fastest. `fixed` has the overrides that all runs share."""
    if type(num_seeds) is not int or num_seeds < 1:
        raise ConfigError(f"--seeds is {num_seeds!r}; expected a number of seeds, 1 or more.")
    axes: dict[str, list[Values]] = {}
    for key, choices in _axes(over):
        if key in axes:
            raise ConfigError(f"--over has {key} twice; list all its values once, as in {key}=a,b.")
        if key in fixed:
            raise ConfigError(f"{key} is given both with --over and with -o or --data; keep one.")
        axes[key] = choices
    if "seed" in axes and num_seeds > 1:
        raise ConfigError("The seeds are given both with --over and with --seeds; keep one.")
    if (count := num_seeds * math.prod(map(len, axes.values()))) > _MAX_RUNS:
        raise ConfigError(f"This sweep has {count:,} runs, and the most is {_MAX_RUNS:,}; give fewer values or seeds.")
    return [
        {key: value for choice in row for key, value in choice.items()} for row in itertools.product(*axes.values())
    ]


def in_words(values: Values) -> str:
    return " ".join(f"{key}={as_text(value)}" for key, value in values.items())


def folder_name(values: Values) -> str:
    """Such as `optimizer.lr=0.1_seed=0`. It needs no quotes in a shell, and any file system takes it."""
    parts = [f"{_plain(key)}={_plain(as_text(value))[-_MAX_VALUE:]}" for key, value in values.items()]
    name = "_".join(parts)
    if len(name) <= _MAX_NAME:
        return name
    return f"{name[: _MAX_NAME - 40]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}_{parts[-1]}"


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]+", "-", text.strip("[]{}")).strip(".") or "empty"
