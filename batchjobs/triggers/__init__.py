"""Time arithmetic: when a job's slots fall, and which are due. Nothing here reads a clock."""

from batchjobs.common.durations import Duration, format_duration, parse_duration
from batchjobs.common.zones import zone_named
from batchjobs.triggers.anchor import AnchorTime
from batchjobs.triggers.base import Trigger
from batchjobs.triggers.calendars.calendar import Calendar
from batchjobs.triggers.cron.trigger import Cron
from batchjobs.triggers.interval import Interval
from batchjobs.triggers.kinds import (
    KINDS,
    is_stored_as,
    is_stored_elsewhere,
    trigger_from_json,
    trigger_from_table,
    trigger_to_json,
)
from batchjobs.triggers.misfire import Misfire
from batchjobs.triggers.once import Once
from batchjobs.triggers.overdue import Due, Missed, due
from batchjobs.triggers.position import Position, place, slots_between

__all__ = [
    "KINDS",
    "AnchorTime",
    "Calendar",
    "Cron",
    "Due",
    "Duration",
    "Interval",
    "Misfire",
    "Missed",
    "Once",
    "Position",
    "Trigger",
    "due",
    "format_duration",
    "is_stored_as",
    "is_stored_elsewhere",
    "parse_duration",
    "place",
    "slots_between",
    "trigger_from_json",
    "trigger_from_table",
    "trigger_to_json",
    "zone_named",
]
