"""Time arithmetic: when a job's slots fall, and which are due. Nothing here reads a clock."""

from batchjobs.triggers.anchor import AnchorTime
from batchjobs.triggers.base import Misfire, Trigger
from batchjobs.triggers.durations import Duration, format_duration, parse_duration
from batchjobs.triggers.interval import Interval
from batchjobs.triggers.kinds import KINDS, trigger_from_json
from batchjobs.triggers.position import Due, Missed, Position, due, place
from batchjobs.triggers.zones import zone_named

__all__ = [
    "KINDS",
    "AnchorTime",
    "Due",
    "Duration",
    "Interval",
    "Misfire",
    "Missed",
    "Position",
    "Trigger",
    "due",
    "format_duration",
    "parse_duration",
    "place",
    "trigger_from_json",
    "zone_named",
]
