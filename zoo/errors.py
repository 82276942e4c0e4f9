"""How a run can end badly, apart from bad data (`readers.errors`)."""

import signal

from readers.errors import InputError


class ConfigError(InputError):
    """A setting is unknown or has a value that cannot work."""


class CheckpointError(InputError):
    """A run folder, checkpoint or weights file cannot be used as asked."""


class SetupError(InputError):
    """This machine lacks what was asked for: Paddle, a GPU, memory or disk space."""


class Diverged(RuntimeError):
    """Training stopped because its numbers are no longer finite. Commands exit with status 3."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after the run was saved. Commands exit with 128 + its number."""

    def __init__(self, number: int, advice: str) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}. {advice}")
        self.number = number
