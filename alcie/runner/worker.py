"""A worker process: calls arrive on standard input, and their results leave on standard output."""

import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress

from alcie.base.logs import log_to_stderr


def serve() -> None:
    """Work until the parent closes the pipe or dies. A run under way then saves its checkpoint, and stops."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A strategy's prints must not end up among the replies.
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                calls.put(pickle.load(requests))
        os.kill(os.getpid(), signal.SIGTERM)

    log_to_stderr()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=listen, daemon=True).start()
    while True:
        result = pickle.loads(calls.get())()
        sys.stdout.flush()
        pickle.dump(result, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
