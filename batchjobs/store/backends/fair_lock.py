"""A lock that threads get in the order in which they asked for it.

A thread that releases a `threading.Lock` usually takes it straight back, so a long series of
transactions would keep out the renewal of the lease.
"""

import collections
import contextlib
import threading


class FairLock:
    """The first in line holds it. No mutex guards the line, as a fork could leave that locked."""

    def __init__(self) -> None:
        self.line: collections.deque[threading.Lock] = collections.deque()

    def held(self, timeout: float = -1) -> "_Turn":
        """Entering it gives False if the time ran out."""
        return _Turn(self.line, timeout)


class _Turn:
    """Not a generator, which would cost a checkpoint a twentieth of its time."""

    __slots__ = ("_bell", "_line", "_timeout")

    def __init__(self, line: "collections.deque[threading.Lock]", timeout: float) -> None:
        self._line, self._timeout, self._bell = line, timeout, threading.Lock()

    def __enter__(self) -> bool:
        self._bell.acquire()
        self._line.append(self._bell)
        try:
            return self._line[0] is self._bell or self._bell.acquire(timeout=self._timeout)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._line.remove(self._bell)
        if self._line:
            # The first may have left meanwhile, or have been woken already.
            with contextlib.suppress(IndexError, RuntimeError):
                self._line[0].release()
