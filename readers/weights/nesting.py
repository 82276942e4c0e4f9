"""Finding the weights in a training checkpoint, which keeps them beside an optimiser's state and other things."""

import re
from collections import deque
from typing import Any

from readers.errors import DataError, some
from readers.pickles import as_text
from readers.weights import paddle_format
from readers.weights.tensors import StoredTensor

_USUAL_KEYS = ("state_dict", "model", "model_state_dict", "model_state", "model.state_dict", "net", "weights", "params")
_NO_WEIGHTS = re.compile(r"opt|.*(optim|scaler|schedul|rng|random|callbacks|loops|hyper_?param).*", re.IGNORECASE)
_MAX_DEPTH = 3

Tensors = dict[str, StoredTensor]


def _sets_of_tensors(loaded: Any) -> dict[str, Tensors]:
    """By dotted path. That of the outermost dict is empty."""
    found = {}
    waiting = deque([("", loaded, 0)] if isinstance(loaded, dict) else [])
    seen = set()
    while waiting:
        path, entries, depth = waiting.popleft()
        if id(entries) in seen:
            continue
        seen.add(id(entries))
        named = {as_text(key): value for key, value in entries.items() if isinstance(key, str | bytes)}
        tensors = paddle_format.tensors_in(named) | {k: v for k, v in named.items() if isinstance(v, StoredTensor)}
        if any(tensor.shape for tensor in tensors.values()):
            found[path] = tensors
        for key, value in named.items():
            if isinstance(value, dict) and depth < _MAX_DEPTH and not _NO_WEIGHTS.fullmatch(key):
                waiting.append((f"{path}.{key}" if path else key, value, depth + 1))
    return found


def choose_tensors(loaded: Any, source: str, key: str | None) -> tuple[Tensors, str | None]:
    """The model's tensors, and a sentence on where they were if they were nested. `key` is the user's choice."""
    found = _sets_of_tensors(loaded)
    if not found:
        raise DataError(f"{source}: holds no dict of named tensors; save the model's state_dict() in it.")
    nested = [path for path in found if path]
    usual = [path for path in _USUAL_KEYS if path in nested]
    if key is None and not usual and max(found, key=lambda path: len(found[path])) == "":
        return found[""], None
    if len(nested) == 1:
        usual = nested
    if key is None and not usual:
        raise DataError(f"{source}: holds weights under {some(nested)}; choose one, as in {source}#{nested[0]}.")
    chosen = usual[0] if key is None else key
    if chosen not in nested:
        remedy = f"choose {some(nested)}" if nested else f"it holds only one state dict, so remove #{key}"
        raise DataError(f"{source}: holds no weights under {chosen!r}; {remedy}.")
    others = [path for path in nested if path != chosen]
    aside = (
        f" It also holds {some(others)}; to use that instead, add #{others[0]} to the file's name." if others else ""
    )
    return found[chosen], f"The file is a training checkpoint, and its `{chosen}` is used.{aside}"
