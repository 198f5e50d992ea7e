"""How far a trigger has got, and where it begins or goes on after a change.

After a change of zone it goes on by the wall clock, and repeats no time.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from batchjobs.common.spans import TICK
from batchjobs.common.zones import in_utc, instant_of, wall_time
from batchjobs.triggers.base import Trigger
from batchjobs.triggers.kinds import OWN_FIELDS

_WIDEST_CHANGE = timedelta(hours=26)


class Position(NamedTuple):
    """What the store keeps of a trigger. Times are in UTC."""

    first_slot: datetime | None
    """The origin that the other slots are counted from."""
    last_slot: datetime | None
    """The latest slot that was claimed or skipped."""
    next_slot: datetime | None
    fired: int
    """How many slots were claimed or skipped. `repeat` is held against it."""


def place(
    trigger: Trigger,
    now: datetime,
    earlier: Position | None = None,
    was: Trigger | None = None,
    removed: Trigger | None = None,
) -> Position:
    """Where a new trigger begins, or where one goes on that `was` different at `earlier`.

    For one that comes back, `was` is None and `removed` is what it had been.
    No slot is given twice, even by another zone's clock, and an overdue one is still owed.
    """
    now = in_utc(now)
    if earlier is None:
        origin, next_slot = trigger.begin(trigger.opening(now))
        return Position(origin, None, next_slot, 0)
    if was and _pattern(was) == _pattern(trigger) and _limits(was) == _limits(trigger):
        return earlier

    # The last slot is ahead of `now` when the clock was set back, or is another node's clock.
    last = earlier.last_slot
    before = was or removed
    handled = handled_until(last, earlier.next_slot, before, trigger) if last and before else last
    free = max(now, handled + TICK) if handled else now
    new_start = _has_new_start(trigger, was, now)
    same = was is not None and not new_start and _pattern(was) == _pattern(trigger)
    goes_on = bool(last and was and _is_same_series_elsewhere(trigger, was))
    if goes_on and earlier.next_slot is None:
        return earlier
    if not (same or goes_on) and _is_as_new(trigger, earlier, was, new_start=new_start):
        origin, next_slot = trigger.begin(trigger.opening(free))
        if next_slot and (handled is None or next_slot > handled):
            return Position(origin, last, next_slot, 0)

    if earlier.first_slot and not new_start and trigger.keeps_origin(earlier.first_slot, was):
        origin = earlier.first_slot
    else:
        origin = trigger.first_slot(trigger.opening(free))
    timetable = trigger.timetable(origin)
    next_slot, owed = timetable.first_from(free), earlier.next_slot
    if owed and owed <= now:
        if was and same and was.zone == trigger.zone:
            next_slot = timetable.first_from(owed)  # unless a new end or calendar rules it out
        else:
            if was and follows_wall_clock(was, trigger):  # or the new zone would give it again
                owed = max(owed, same_wall_time(owed, was, trigger))
            if (trigger.starts_at or owed) <= owed <= (trigger.ends_at or owed):
                next_slot = min(owed, next_slot or owed)

    fired = earlier.fired
    if (most := trigger.most_slots) is not None:
        # A series that had ended, and comes back with a start that it has passed, stays ended.
        start = trigger.starts_at
        has_ended = was is None and fired >= most and bool(last and start and start <= last)
        fired = fired if has_ended or (was and (same or goes_on) and was.most_slots) else 0
        next_slot = next_slot if fired < most else None
    return Position(origin, last, next_slot, fired)


def slots_between(
    trigger: Trigger, position: Position, start: datetime, end: datetime
) -> Iterator[datetime]:
    """The slots from `start` to `end`, both included, as if the trigger had always been there."""
    start, end = in_utc(start), in_utc(end)
    origin = position.first_slot or trigger.first_slot(trigger.opening(start))
    timetable = trigger.timetable(origin, backwards=True)
    slot = timetable.first_from(start)
    while slot and slot <= end:
        yield slot
        slot = timetable.after(slot)


def _has_new_start(trigger: Trigger, was: Trigger | None, now: datetime) -> bool:
    start, old = trigger.starts_at, was.starts_at if was else None
    # Taking away a start that has passed changes nothing.
    return start != old and bool(start or (old and old > now))


def _is_same_series_elsewhere(trigger: Trigger, was: Trigger) -> bool:
    """Whether its times, written without an offset, have only moved to another zone."""
    end = was.ends_at and same_wall_time(was.ends_at, was, trigger)
    return (
        moved_with_zone(was, trigger)
        and (trigger.most_slots == 1 or _pattern(was) == _pattern(trigger))
        and (was.most_slots, end) == (trigger.most_slots, trigger.ends_at)
    )


def _is_as_new(
    trigger: Trigger, earlier: Position, was: Trigger | None, *, new_start: bool
) -> bool:
    """Whether a changed trigger begins as a new one would, provided that repeats no slot."""
    if trigger.most_slots == 1 or (was and new_start):
        return True
    is_finite = trigger.most_slots is not None or trigger.end is not None
    # With no start and nothing run, the origin is all that there is to keep.
    return is_finite and earlier.next_slot is None and bool(new_start or earlier.last_slot)


def _pattern(trigger: Trigger) -> dict[str, object]:
    return {field: getattr(trigger, field) for field in OWN_FIELDS[trigger.kind]}


def _limits(t: Trigger) -> tuple[object, ...]:
    return t.zone, t.starts_at, t.ends_at, t.repeat, t.calendar, t.on_excluded


def same_wall_time(instant: datetime, was: Trigger, trigger: Trigger) -> datetime:
    """When the clock of `trigger` shows what that of `was` does at `instant`."""
    if was.zone == trigger.zone:
        return instant
    return instant_of(wall_time(instant, was.zone), trigger.zone)


def moved_with_zone(was: Trigger, trigger: Trigger) -> bool:
    """Whether its `start` or `at` is another instant only because it is read in another zone."""
    old, new = was.given_origin, trigger.given_origin
    return bool(old and old != new and same_wall_time(old, was, trigger) == new)


def follows_wall_clock(was: Trigger, trigger: Trigger) -> bool:
    """An hourly trigger does not: it would stand still for up to a day."""
    return (trigger.names_times_of_day or moved_with_zone(was, trigger)) and not trigger.is_hourly


def handled_until(
    last_slot: datetime, next_slot: datetime | None, was: Trigger, trigger: Trigger
) -> datetime:
    """The instant up to which `trigger` could only repeat what `was` has done."""
    if not follows_wall_clock(was, trigger):
        return last_slot
    handled = last_slot
    # After an earlier change, `last_slot` is by an older clock. The slot that it stood for is not.
    passed_over = next_slot and was.wall_slot_before(next_slot)
    if passed_over and passed_over <= last_slot + _WIDEST_CHANGE:
        handled = max(handled, passed_over)
    return max(last_slot, same_wall_time(handled, was, trigger))
