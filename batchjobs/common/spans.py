"""Time as whole numbers, and a zone as spans in which its offset from UTC does not change.

An instant is microseconds since 1970 in UTC. A wall time is an instant plus the offset.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_ORDINAL = EPOCH.toordinal()
TICK = timedelta.resolution

_ZERO = timedelta(0)
_CHUNK = 366 * DAY
# zoneinfo does not list a zone's changes, so we look for them. Since 1940 no two are this close.
_PROBE = 6 * DAY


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
    start, offset = first, _offset((first - _PROBE) // SECOND, zone) // TICK
    resumes, spans = start + offset, []
    for change, new_offset in _changes(first - _PROBE, end, zone):
        if change > first:
            spans.append(Span(start, change, offset, resumes))
        start, resumes, offset = max(change, first), change + offset, new_offset
        if change < first:
            resumes = max(resumes, first + offset)
    return (*spans, Span(start, end, offset, resumes))


def _changes(start: int, end: int, zone: tzinfo) -> Iterator[tuple[int, int]]:
    """Each change of offset after `start` and up to `end`, with the new offset."""
    if zone.utcoffset(None) is not None:
        return
    probes = range(start // SECOND, end // SECOND + 1, _PROBE // SECOND)
    for n, (old, new) in enumerate(pairwise([_offset(each, zone) for each in probes])):
        if old != new:
            yield _first_with(new, range(probes[n], probes[n + 1] + 1), zone) * SECOND, new // TICK


def _first_with(offset: timedelta, seconds: range, zone: tzinfo) -> int:
    return seconds[bisect_left(seconds, True, key=lambda each: _offset(each, zone) == offset)]


def _offset(second: int, zone: tzinfo) -> timedelta:
    try:
        return zone.utcoffset(datetime.fromtimestamp(second, zone)) or _ZERO
    except (OverflowError, OSError, ValueError):  # beyond the years that a datetime can hold
        return _ZERO
