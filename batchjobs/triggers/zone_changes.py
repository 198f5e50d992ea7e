"""What a change of zone means for a trigger: it goes on by the wall clock, and repeats no time."""

from datetime import datetime, timedelta

from batchjobs.common.zones import instant_of, wall_time
from batchjobs.triggers.base import Trigger

_WIDEST_CHANGE = timedelta(hours=26)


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
