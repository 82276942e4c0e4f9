"""The entry point of a supervised rank. It reads its job from the parent as a pickle, and reports back in JSON."""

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
    parent, messages = pickle.load(sys.stdin.buffer)
    if os.getppid() != parent:
        return  # it died before the line above could take effect
    placement = Placement.from_environment()

    def send(**values: Any) -> None:
        os.write(messages, f"{json.dumps(values)}\n".encode())

    def report(error: BaseException) -> None:
        send(failure=failures.describe(error, placement.rank))

    try:
        launch.train_rank(pickle.load(sys.stdin.buffer), placement, lambda folder: send(folder=str(folder)), report)
    except BaseException as error:
        if not failures.is_expected(error):
            traceback.print_exc()
        report(error)
        status = exit_status(error)
    else:
        send(finished=True)
        status = 0
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # the parent has the message, or finds the stream broken itself
            stream.flush()
    os._exit(status)  # Paddle's own way out waits for the other ranks, which may be gone
