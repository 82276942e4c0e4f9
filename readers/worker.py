"""The program that a pool's worker runs: requests on standard input, replies on standard output.

The pickles here pass only between a process and its own children.
"""

import os
import pickle
import queue
import signal
import threading
import traceback
from typing import BinaryIO

from readers.errors import InputError
from readers.processes import die_with_parent

_LARGE_BYTES = 1 << 16


def pack(value: object) -> list[bytes | memoryview]:
    """A header and then the memory of each large array, uncopied. `unpack` in `readers.pool` reads it."""
    views: list[memoryview] = []

    def stays_in_header(buffer: pickle.PickleBuffer) -> bool:
        if len(view := buffer.raw()) < _LARGE_BYTES:
            return True
        views.append(view)
        return False

    frame = pickle.dumps(value, protocol=5, buffer_callback=stays_in_header)
    return [pickle.dumps((frame, [len(view) for view in views])), *views]


def _receive(requests: BinaryIO, inbox: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)  # the pipe closed, so the parent has finished or died; leave even in mid-job


def main() -> None:
    die_with_parent()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler signals a whole job, and the trainer still needs us
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a data set prints must stay out of the replies
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, inbox), daemon=True).start()
    payload = inbox.get()
    function = None
    while True:
        request = inbox.get()
        try:
            if function is None:
                function = pickle.loads(payload)
                payload = b""
            reply = pack((function(pickle.loads(request)), None))
        except Exception as error:
            message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            reply = pack((None, (isinstance(error, InputError), message, traceback.format_exc())))
        replies.writelines(reply)
        replies.flush()
        del reply  # so that the next batch can have its memory
