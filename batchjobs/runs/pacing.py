"""How long to wait before an attempt: the backoff, and `rate-limit`."""

import zlib
from datetime import timedelta
from typing import Protocol

from batchjobs.clock import Uptime
from batchjobs.settings import JobSettings

_JITTER = 0.2
_CATCH_UP = timedelta(milliseconds=20)
_UNTIL_WOKEN = timedelta(days=1)


def backoff(settings: JobSettings, attempts: int, seed: str) -> timedelta:
    """The delay after `attempts` failures: doubled each time, capped, less up to a fifth.

    The jitter comes from the seed, so that a wait can be worked out anew when settings change.
    """
    doubled = settings.retry_delay.total_seconds() * 2 ** min(attempts - 1, 64)
    ceiling = max(settings.retry_max_delay, settings.retry_delay).total_seconds()
    share = zlib.crc32(f"{seed}/{attempts}".encode()) / 2**32
    return timedelta(seconds=min(doubled, ceiling) * (1 - _JITTER * share))


class Sleeper(Protocol):
    def wake(self) -> None: ...


class RateLimiter:
    """Only the first in line watches the clock. No turn is booked ahead, so the rate can change."""

    def __init__(self) -> None:
        self._line: dict[Sleeper, None] = {}
        self._last: Uptime | None = None
        self._carried = 0.0

    def try_pass(self, lane: Sleeper, now: Uptime, per_second: float) -> Uptime | None:
        """None if the lane has passed; else when to try again, unless it is woken sooner."""
        self._line.setdefault(lane)
        if next(iter(self._line)) is not lane:
            return now + _UNTIL_WOKEN
        # A timedelta is whole microseconds, which at high rates would be off by percents.
        whole, fraction = divmod(1e6 / per_second + self._carried, 1)
        turn = now if self._last is None else self._last + timedelta(microseconds=whole)
        if turn > now:
            return turn
        # Keeping to the grid makes up for late wake-ups, but must not turn a lull into a burst.
        self._last, self._carried = turn if now - turn <= _CATCH_UP else now, fraction
        self.leave(lane)
        return None

    def leave(self, lane: Sleeper) -> None:
        if lane in self._line:
            del self._line[lane]
            if self._line:
                next(iter(self._line)).wake()
