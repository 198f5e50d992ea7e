"""Time as whole numbers, and a zone as spans in which its offset from UTC does not change.

An instant is microseconds since 1970 in UTC. A wall time is an instant plus the offset.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_ORDINAL = EPOCH.toordinal()
TICK = timedelta.resolution

_CHUNK = 366 * DAY
# zoneinfo does not list a zone's changes, so we look for them. No two are as close as this.
_PROBE = 3 * DAY


class Span(NamedTuple):
    start: int
    end: int
    offset: int
    resumes: int
    """The earliest wall time that the clock had not reached before `start`."""


def micros(instant: datetime) -> int:
    return (instant - EPOCH) // TICK


def from_micros(instant: int) -> datetime:
    return EPOCH + TICK * instant


def span_at(instant: int, zone: tzinfo) -> Span:
    for span in _spans_in(zone, instant // _CHUNK):
        if instant < span.end:
            break
    return span


def spans_over(start: int, end: int, zone: tzinfo) -> Iterator[Span]:
    while start < end:
        span = span_at(start, zone)
        yield span
        start = span.end


def first_reaching(wall: int, zone: tzinfo) -> int:
    """When the clock first reaches `wall`: a repeated hour's first pass, a skipped hour's end."""
    span = span_at(wall - DAY, zone)
    while wall - span.offset >= span.end:
        span = span_at(span.end, zone)
    return max(wall - span.offset, span.start)


def reached(instant: int, zone: tzinfo) -> int:
    """The latest wall time that the clock has reached, which stands still in a second pass."""
    span = span_at(instant, zone)
    return max(instant + span.offset, span.resumes - 1)


@lru_cache(maxsize=8192)
def _spans_in(zone: tzinfo, chunk: int) -> tuple[Span, ...]:
    first, end = chunk * _CHUNK, (chunk + 1) * _CHUNK
    # From before the chunk, in case it begins in a repeated hour.
    start = first - _PROBE
    offset = _offset(start, zone)
    resumes, spans = start + offset, []
    for probe in range(first, end + 1, _PROBE):
        if (new_offset := _offset(probe, zone)) != offset:
            change = _change_before(probe, new_offset, zone)
            spans.append(Span(start, change, offset, resumes))
            start, offset, resumes = change, new_offset, change + offset
    spans.append(Span(start, end, offset, resumes))
    return tuple(
        span._replace(start=first, resumes=max(span.resumes, first + span.offset))
        if span.start < first
        else span
        for span in spans
        if span.end > first
    )


def _change_before(probe: int, offset: int, zone: tzinfo) -> int:
    seconds = range(probe - _PROBE, probe + 1, SECOND)
    return seconds[bisect_left(seconds, True, key=lambda each: _offset(each, zone) == offset)]


def _offset(instant: int, zone: tzinfo) -> int:
    try:
        return (from_micros(instant).astimezone(zone).utcoffset() or timedelta()) // TICK
    except OverflowError:  # beyond the years that a datetime can hold
        return 0
