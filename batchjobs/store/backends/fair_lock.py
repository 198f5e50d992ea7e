"""A lock that threads get in the order in which they asked for it.

A thread that releases a `threading.Lock` usually takes it straight back, so a long series of
transactions would keep out the renewal of the lease.
"""

import collections
import contextlib
import threading
from collections.abc import Iterator


class FairLock:
    """The first in line holds it. No mutex guards the line, as a fork could leave that locked."""

    def __init__(self) -> None:
        self.line: collections.deque[threading.Lock] = collections.deque()

    @contextlib.contextmanager
    def held(self, timeout: float = -1) -> Iterator[bool]:
        """Yields False if the time ran out."""
        turn = threading.Lock()
        turn.acquire()
        self.line.append(turn)
        try:
            yield self.line[0] is turn or turn.acquire(timeout=timeout)
        finally:
            self.line.remove(turn)
            if self.line:
                # The first may have left meanwhile, or have been woken already.
                with contextlib.suppress(IndexError, RuntimeError):
                    self.line[0].release()
