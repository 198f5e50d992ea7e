"""Ends a child that user code forked, when it comes back out of that code."""

import contextlib
import os
import sys
import traceback
from typing import NoReturn


class ChildEndsHere:
    """Put it around each call of user code, or the child would go on with its parent's run."""

    __slots__ = ("_pid",)

    def __init__(self) -> None:
        self._pid = os.getpid()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if os.getpid() != self._pid:
            end_child(error)


def end_child(error: BaseException | None) -> NoReturn:
    """With the status and the message that a program would end with."""
    status = 1
    try:
        if error is not None and not isinstance(error, SystemExit):
            traceback.print_exception(error)
        elif isinstance(code := error and error.code, int | None):
            status = (code or 0) & 0xFF
        else:
            print(code, file=sys.stderr)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
    finally:
        os._exit(status)
