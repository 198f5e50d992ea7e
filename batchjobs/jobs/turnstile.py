"""`rate-limit`: lets a run's workers start their attempts evenly spaced."""

import threading
from collections import deque
from datetime import timedelta

from batchjobs.clock import Signal, Uptime

_CATCH_UP = timedelta(milliseconds=20)
_UNTIL_WOKEN = timedelta(days=1)


class Turnstile:
    """Only the first in line watches the clock. No turn is booked ahead, so the rate can change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: deque[Signal] = deque()
        self._last: Uptime | None = None
        self._carried = 0.0

    def try_pass(self, signal: Signal, now: Uptime, per_second: float) -> Uptime | None:
        """None if the caller has passed; else when to try again, unless it is woken sooner."""
        with self._lock:
            if signal not in self._line:
                self._line.append(signal)
            if self._line[0] is not signal:
                return now + _UNTIL_WOKEN
            # A timedelta is whole microseconds, which at high rates would be off by percents.
            whole, fraction = divmod(1e6 / per_second + self._carried, 1)
            turn = now if self._last is None else self._last + timedelta(microseconds=whole)
            if turn > now:
                return turn
            # Keeping to the grid makes up for late wake-ups, but must not turn a lull into a burst.
            self._last, self._carried = turn if now - turn <= _CATCH_UP else now, fraction
        self.leave(signal)
        return None

    def leave(self, signal: Signal) -> None:
        if self._line:
            with self._lock:
                if signal in self._line:
                    self._line.remove(signal)
                    if self._line:
                        self._line[0].set()
