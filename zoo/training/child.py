"""The program of a supervised rank. Its orders come pickled from its own parent, and its news go back as JSON."""

import json
import os
import pickle
import sys
import traceback
from contextlib import suppress
from typing import Any

from readers.processes import die_with_parent
from zoo.distributed import failures
from zoo.distributed.placement import Placement
from zoo.errors import exit_status
from zoo.training import launch


def main() -> None:
    die_with_parent()
    parent, news = pickle.load(sys.stdin.buffer)
    if os.getppid() != parent:
        return  # it died before the line above could take effect
    placement = Placement.from_environment()

    def tell(**values: Any) -> None:
        os.write(news, f"{json.dumps(values)}\n".encode())

    def report(error: BaseException) -> None:
        tell(failure=failures.describe(error, placement.rank))

    try:
        launch.train_rank(pickle.load(sys.stdin.buffer), placement, lambda folder: tell(folder=str(folder)), report)
    except BaseException as error:
        if not failures.is_expected(error):
            traceback.print_exc()
        report(error)
        status = exit_status(error)
    else:
        tell(finished=True)
        status = 0
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # the parent has been told, or finds the stream broken itself
            stream.flush()
    os._exit(status)  # Paddle's own way out waits for the other ranks, which may be gone
