"""File locks that do not stop the work on a drive which has none, as network and cloud mounts often do."""

import errno
from pathlib import Path

from filelock import FileLock

# How a file system says that it lacks an operation.
UNSUPPORTED = frozenset({errno.EINVAL, errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP})


class Lock:
    """In a `with`, it blocks until the lock is free."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path)

    def acquire(self, timeout_s: float = -1) -> bool:
        """False if the drive cannot lock. Raises `filelock.Timeout` while another process holds it."""
        try:
            self._lock.acquire(timeout=timeout_s)
        except NotImplementedError:  # older versions of filelock, for ENOSYS
            return False
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *raised: object) -> None:
        self.release()
