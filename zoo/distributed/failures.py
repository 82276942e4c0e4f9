"""An error as plain values, so that another process can end for the same reason."""

from typing import Any

from readers.errors import DataError, InputError
from zoo.errors import CheckpointError, ConfigError, Diverged, Interrupted, RankLost, SetupError

Failure = dict[str, Any]
_KINDS = (DataError, CheckpointError, ConfigError, SetupError, InputError, Diverged, RankLost)


def is_expected(error: BaseException) -> bool:
    """Whether its message says all, where a fault in the code needs a traceback."""
    return isinstance(error, (*_KINDS, Interrupted))


def describe(error: BaseException, rank: int) -> Failure:
    if isinstance(error, Interrupted):
        return {"signal": error.number, "message": error.advice}
    for kind in _KINDS:
        if isinstance(error, kind):
            return {"kind": kind.__name__, "message": str(error)}
    return describe(RankLost(f"Rank {rank} failed with {type(error).__name__}: {str(error).strip()[:500]}"), rank)


def revive(failure: Failure) -> BaseException:
    if "signal" in failure:
        return Interrupted(failure["signal"], failure["message"])
    return next(kind for kind in _KINDS if kind.__name__ == failure["kind"])(failure["message"])
