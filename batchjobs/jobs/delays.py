"""Delays as jobs give them, and `Wait`."""

import contextlib
import email.utils
import re
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

from batchjobs.errors import DelayError, ScheduleError
from batchjobs.triggers import parse_duration

Delay = timedelta | str | float
"""A duration such as "5 seconds", a number of seconds, or the text of a Retry-After header."""

LONGEST_RETRY_AFTER = timedelta(days=1)
_LONGEST_SECONDS = 36_500 * 86_400
_SECONDS = re.compile(r"\s*-?[0-9]+(\.[0-9]+)?\s*")

time_now: ContextVar[Callable[[], datetime]] = ContextVar("batchjobs_time_now")
"""In a hook, the scheduler's clock."""


class Wait(Exception):
    """Raise it to hold the whole run for `delay`, and then be called again. It costs no attempt.

    With None, as from a Retry-After header that is missing, the run waits for a second.
    """

    def __init__(self, delay: Delay | None = None) -> None:
        self.delay = as_delay(delay or 0)
        super().__init__(self.delay)


def as_delay(value: Delay) -> timedelta:
    """In code a number is seconds, as in `time.sleep`; a delay already past is none."""
    try:
        if isinstance(value, int | float):
            value = timedelta(seconds=max(0, min(value, _LONGEST_SECONDS)))
        elif isinstance(value, str) and (given := retry_after(value)) is not None:
            return given
        return parse_duration(max(value, timedelta(0)) if isinstance(value, timedelta) else value)
    except ScheduleError as error:
        raise DelayError(f"the delay cannot be read: {error}") from None


def retry_after(header: str) -> timedelta | None:
    """Of either form, seconds or a date; None if it is neither."""
    seconds = float(header) if _SECONDS.fullmatch(header) else _seconds_until(header)
    if seconds is None:
        return None
    return timedelta(seconds=max(0, min(seconds, LONGEST_RETRY_AFTER.total_seconds())))


def _seconds_until(date: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        instant, now = (
            email.utils.parsedate_to_datetime(date),
            time_now.get(lambda: datetime.now(UTC)),
        )
        return (instant.replace(tzinfo=instant.tzinfo or UTC) - now()).total_seconds()
    return None
