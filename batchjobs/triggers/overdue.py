"""Which of a trigger's slots are due, and what becomes of those that are late."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from batchjobs.common.spans import from_micros, micros
from batchjobs.common.zones import in_utc
from batchjobs.triggers.base import Trigger
from batchjobs.triggers.position import Position
from batchjobs.triggers.timetables import BACK, Timetable


class Missed(NamedTuple):
    """An unbroken series of slots that were due and will not run."""

    first: datetime
    last: datetime
    count: int | None  # type: ignore[assignment]  # hides tuple.count
    """None if a calendar would have to be walked through months to tell."""


class Due(NamedTuple):
    slots: list[datetime]
    """The slots to run, in UTC and oldest first."""
    catching_up: bool
    """Whether they are `fire-all`'s missed slots, which run in order under any dedup strategy."""
    missed: Missed | None
    position: Position


def due(trigger: Trigger, position: Position, now: datetime, *, limit: int) -> Due:
    """What to do about the slots up to `now`: at most `limit` run, and those are the latest."""
    origin, _, oldest, fired = position
    if origin is None or oldest is None or oldest > now:
        return Due([], False, None, position)

    timetable, most = trigger.timetable(origin), trigger.most_slots
    if now - oldest <= trigger.misfire_threshold:
        following = timetable.after(oldest) if most is None or fired + 1 < most else None
        if following is None or following > now:
            return Due([oldest], False, None, Position(origin, oldest, following, fired + 1))
        return _Backlog(timetable, position, now, most).run(limit)

    backlog = _Backlog(timetable, position, now, most)
    match rule := trigger.misfire_rule:
        case "fire-once":
            return backlog.run(1)
        case "fire-all":
            return backlog.run(limit)._replace(catching_up=True)
        case "skip":
            return backlog.run(limit, since=in_utc(now) - trigger.misfire_threshold)
        case "next":
            return backlog.run(0)

    # Quartz's "now" rules: the trigger begins again, with one of its late slots as the first.
    restart = trigger.next_allowed(in_utc(now))
    if restart is None or (rule != "now" and restart > (trigger.ends_at or restart)):
        return backlog.run(0)
    missed, last = None, position.last_slot
    if rule == "now-remaining":
        _, _, missed, moved_on = backlog.run(1)
        fired, last = moved_on.fired - 1, missed.last if missed else last
    again = due(trigger, Position(restart, last, restart, fired), now, limit=limit)
    return again._replace(missed=missed)


class _Backlog:
    """The slots from the position's next one to `now`, as far as `repeat` allows."""

    def __init__(self, timetable: Timetable, at: Position, now: datetime, most: int | None) -> None:
        oldest = at.next_slot or now
        self._timetable, self._position, self._oldest = timetable, at, oldest
        # `oldest` is kept apart: a slot owed from before a change is not in this timetable.
        self._start, self._end = micros(oldest) + 1, micros(now) + 1
        self._next_slot = timetable.after(now)
        if most is None:
            self._others = timetable.count(self._start, self._end)
        else:
            left = most - at.fired - 1
            self._others, self._end = timetable.take(self._start, self._end, left)
            self._next_slot = self._next_slot if self._others < left else None

    def run(self, limit: int, since: datetime | None = None) -> Due:
        """Run the latest `limit` slots that are no older than `since`, and miss the rest."""
        slots: list[datetime] = []
        missed, count = None, None if self._others is None else self._others + 1
        for slot in self._latest_first():
            if len(slots) >= limit or (since and slot < since):
                missed = Missed(self._oldest, slot, count and count - len(slots))
                break
            slots.append(slot)
        origin, _, _, fired = self._position
        latest = missed.last if missed and not slots else slots[0]
        fired += count or len(slots) + bool(missed)
        return Due(slots[::-1], False, missed, Position(origin, latest, self._next_slot, fired))

    def _latest_first(self) -> Iterator[datetime]:
        slot = self._timetable.seek(self._end - 1, BACK)
        while slot is not None and slot >= self._start:
            yield from_micros(slot)
            slot = self._timetable.seek(slot - 1, BACK)
        yield self._oldest
