"""What a calendar does to a timetable: it drops the slots that it excludes, or moves them."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

from batchjobs.common.spans import DAY, SECOND, first_reaching, reached, span_at, spans_over
from batchjobs.triggers.calendars.calendar import Calendar
from batchjobs.triggers.timetables import BACK, FORWARD, MOST_STEPS, NEVER, Timetable

OnExcluded = Literal["skip", "previous", "next"]

# A calendar may exclude every slot, and only a search shows it. These are where that ends.
_MOST_STRETCHES = 3660
_FURTHEST = 50 * 366 * DAY


def excluding(slots: Timetable, calendar: Calendar, zone: tzinfo, how: OnExcluded) -> Timetable:
    if calendar.excludes_everything:
        return NEVER
    if how == "skip":
        return _Skipping(slots, calendar, zone)
    towards = FORWARD if how == "next" else BACK
    # Hours first: leaving them may lead to an excluded day, but a change of day keeps the time.
    if calendar.hours:
        slots = _LeavingHours(slots, calendar, zone, towards)
    return _LeavingDays(slots, calendar, zone, towards)


@dataclass
class _Excluding(Timetable):
    _slots: Timetable
    _calendar: Calendar
    _zone: tzinfo
    _towards: int = FORWARD

    def _stretch(self, instant: int, *, hours_only: bool = False) -> tuple[bool, int, int]:
        """Whether `instant` is excluded, and a start and an end between which all are alike."""
        span = span_at(instant, self._zone)
        day, time = divmod(instant + span.offset, DAY)
        if not hours_only and self._calendar.excludes_day(day):
            excluded, start, end = True, 0, DAY
        else:
            edges = (0, *self._calendar.hour_edges, DAY)
            n = bisect_right(edges, time)
            excluded, start, end = n % 2 == 0, edges[n - 1], edges[n]
        midnight = instant - time
        return excluded, max(midnight + start, span.start), min(midnight + end, span.end)


class _Skipping(_Excluding):
    def seek(self, instant: int, way: int) -> int | None:
        first = slot = self._slots.seek(instant, way)
        for _ in range(_MOST_STRETCHES):
            if slot is None or first is None or abs(slot - first) > _FURTHEST:
                break
            excluded, start, end = self._stretch(slot)
            if not excluded:
                return slot
            slot = self._slots.seek(end if way == FORWARD else start - 1, way)
        return None

    def count(self, start: int, end: int) -> int | None:
        count = 0
        for _ in range(MOST_STEPS):
            slot = self._slots.seek(start, FORWARD)
            if slot is None or slot >= end:
                return count
            excluded, _, start = self._stretch(slot)
            count += 0 if excluded else self._slots.count(slot, min(start, end)) or 0
        return None


class _LeavingHours(_Excluding):
    """The slots in excluded hours become one: at their end, or in the last second before them."""

    def seek(self, instant: int, way: int) -> int | None:
        # Slots that lie behind `instant` may be moved past it.
        cursor = self._allowed(instant - way, -way) + way
        while (slot := self._slots.seek(cursor, way)) is not None:
            moved = self._allowed(slot, self._towards)
            if moved != slot:
                moved -= moved % SECOND
            if (moved - instant) * way >= 0:
                return moved
            cursor = self._allowed(slot + way, way)
        return None

    def _allowed(self, instant: int, way: int) -> int:
        while True:
            excluded, start, end = self._stretch(instant, hours_only=True)
            if not excluded:
                return instant
            instant = end if way == FORWARD else start - 1


class _LeavingDays(_Excluding):
    """The slots of an excluded day go to the nearest allowed one, at the same time of day."""

    def seek(self, instant: int, way: int) -> int | None:
        cursor: int | None = instant
        while cursor is not None:
            day, days = self._group((cursor + span_at(cursor, self._zone).offset) // DAY)
            if found := [*self._arrivals(day, days, instant, way)]:
                return min(found) if way == FORWARD else max(found)
            if way == FORWARD:
                beyond = max(cursor + 1, first_reaching(days.stop * DAY, self._zone))
            else:
                beyond = min(cursor, first_reaching(days.start * DAY, self._zone)) - 1
            cursor = self._slots.seek(beyond, way)
        return None

    def _group(self, day: int) -> tuple[int, range]:
        """The day that takes the slots of `day`, and all the days whose slots it takes."""
        excludes, towards = self._calendar.excludes_day, self._towards
        while excludes(day):
            day += towards
        furthest = day
        while excludes(furthest - towards):
            furthest -= towards
        return day, range(min(day, furthest), max(day, furthest) + 1)

    def _arrivals(self, day: int, days: range, instant: int, way: int) -> Iterator[int]:
        """From each of `days`, the slot that is nearest to `instant` once it is on `day`."""
        zone = self._zone
        wall = reached(instant - 1, zone) + 1 if way == FORWARD else reached(instant, zone)
        for source in days:
            midnight, shift = source * DAY, (day - source) * DAY
            for span in spans_over(midnight - DAY, midnight + 2 * DAY, zone):
                first = max(span.start, midnight - span.offset)
                last = min(span.end, midnight + DAY - span.offset) - 1
                limit = wall - shift - span.offset if shift else instant
                first = max(first, limit) if way == FORWARD else first
                last = last if way == FORWARD else min(last, limit)
                if first > last:
                    continue
                slot = self._slots.seek(first if way == FORWARD else last, way)
                if slot is not None and first <= slot <= last:
                    yield first_reaching(slot + span.offset + shift, zone) if shift else slot
