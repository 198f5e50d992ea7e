"""How our child processes begin and end. None outlives its parent."""

import multiprocessing
import multiprocessing.util  # its exit hook joins children, so it must be older than ours
import os
import signal
import sys
import threading

SPAWN = multiprocessing.get_context("spawn")
"""Never forked: a fork would copy our locks and connections in mid-use."""

GUARD_ADVICE = 'If the main module calls init, it must do so under `if __name__ == "__main__":`'


def answer_only_to_parent() -> None:
    """For a child's main thread to call first."""
    _die_with_parent()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Sent to the whole group, they are the parent's to act on: the batch in flight finishes.
        signal.signal(number, lambda *_: None)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "linux":
        import fcntl

        # The kernel then kills us when the parent's end of this pipe closes. A thread could not
        # while a job's C code holds the GIL.
        leads_group = os.getpgrp() == os.getpid()
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid() if leads_group else os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
