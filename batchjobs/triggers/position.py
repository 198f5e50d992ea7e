"""How far a trigger has got, and the two pure functions that move it on."""

from datetime import datetime, timedelta
from itertools import chain, takewhile
from typing import NamedTuple

from batchjobs.triggers.base import Trigger
from batchjobs.triggers.zones import in_utc


class Position(NamedTuple):
    """What the store keeps of a trigger. Times are in UTC."""

    first_slot: datetime | None
    """The origin that the other slots are counted from."""
    last_slot: datetime | None
    """The latest slot that was claimed or skipped."""
    next_slot: datetime | None
    fired: int
    """How many slots were claimed or skipped."""


class Missed(NamedTuple):
    """An unbroken series of slots that were due and will not run."""

    first: datetime
    last: datetime
    count: int  # type: ignore[assignment]  # hides tuple.count


class Due(NamedTuple):
    slots: list[datetime]
    """The slots to run, in UTC and oldest first."""
    catching_up: bool
    """Whether they are `fire-all`'s missed slots, which run in order under any dedup strategy."""
    missed: Missed | None
    position: Position


def place(
    trigger: Trigger, now: datetime, earlier: Position | None = None, was: Trigger | None = None
) -> Position:
    """Where a new trigger begins, or where one goes on that `was` different at `earlier`.

    No slot is given twice, and one that is already overdue is still owed.
    """
    now = in_utc(now)
    if earlier is None:
        origin = trigger.first_slot(now)
        return Position(origin, None, origin, 0)
    if was and earlier.next_slot and _timing(was) == _timing(trigger):
        return earlier

    # The last slot is ahead of `now` when the clock was set back, or is another node's clock.
    handled = max(now, earlier.last_slot or now)
    if earlier.first_slot and trigger.keeps_origin(earlier.first_slot, was):
        origin = earlier.first_slot
        next_slot = trigger.timetable(origin).after(handled)
    else:
        is_free = earlier.last_slot is None or earlier.last_slot < now
        origin = next_slot = trigger.first_slot(now if is_free else handled + timedelta.resolution)

    if earlier.next_slot is not None and earlier.next_slot <= now:
        next_slot = earlier.next_slot
    return Position(origin or earlier.first_slot, earlier.last_slot, next_slot, earlier.fired)


def due(trigger: Trigger, position: Position, now: datetime, *, limit: int) -> Due:
    """What to do about the slots up to `now`: at most `limit` run, and those are the latest."""
    origin, _, oldest, fired = position
    if origin is None or oldest is None or oldest > now:
        return Due([], False, None, position)

    timetable = trigger.timetable(origin)
    next_slot = timetable.after(now)
    misfired = now - oldest > trigger.misfire_threshold
    count = 1 + timetable.count(oldest, now)
    if count == 1 and not misfired:
        return Due([oldest], False, None, Position(origin, oldest, next_slot, fired + 1))

    if misfired and trigger.misfire == "fire-once":
        limit = 1
    only_on_time = misfired and trigger.misfire == "skip"
    slots: list[datetime] = []
    missed = None
    # `oldest` is added by hand: a slot owed from before a change is not in this timetable.
    for slot in chain(takewhile(oldest.__lt__, timetable.back_from(now)), [oldest]):
        if len(slots) >= limit or (only_on_time and now - slot > trigger.misfire_threshold):
            missed = Missed(oldest, slot, count - len(slots))
            break
        slots.append(slot)

    latest = missed.last if missed and not slots else slots[0]
    catching_up = misfired and trigger.misfire == "fire-all"
    return Due(slots[::-1], catching_up, missed, Position(origin, latest, next_slot, fired + count))


def _timing(trigger: Trigger) -> dict[str, object]:
    own_fields = type(trigger).model_fields.keys() - Trigger.model_fields.keys()
    return {"zone": trigger.zone, **{field: getattr(trigger, field) for field in own_fields}}
