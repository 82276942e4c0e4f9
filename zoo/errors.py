"""The errors that commands report without a traceback. Those about data are in `readers.errors`."""

import signal

from readers.errors import InputError


class ConfigError(InputError):
    """A setting is unknown or has a value that cannot work."""


class CheckpointError(InputError):
    """A run folder, checkpoint or weights file cannot be used as asked."""


class ExportError(InputError):
    """A model cannot be exported as asked, or an export cannot be run."""


class SetupError(InputError):
    """This machine lacks what was asked for: Paddle, a GPU, memory or disk space."""


class Diverged(RuntimeError):
    """Training stopped because the loss or gradient exploded or is not finite. Commands exit with status 3."""


class RankLost(RuntimeError):
    """A process of a distributed run died or stalled. Commands exit with status 4."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after the run was saved. Commands exit with 128 + its number."""

    def __init__(self, number: int, advice: str) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}. {advice}".rstrip())
        self.number = number
        self.advice = advice

    def __reduce__(self) -> tuple[type["Interrupted"], tuple[int, str]]:
        return Interrupted, (self.number, self.advice)


def output_error(error: OSError) -> SetupError:
    return SetupError(f"Could not write the output ({error.strerror}); free some space, or send it elsewhere.")


def exit_status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return 128 + (error.number if isinstance(error, Interrupted) else signal.SIGINT)
    statuses = ((InputError, 2), (Diverged, 3), (RankLost, 4))
    return next((status for kind, status in statuses if isinstance(error, kind)), 1)
