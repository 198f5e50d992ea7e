"""Triggers that are not looked at from minute 10 to 45, and the slots that they run after that."""

from datetime import timedelta

from batchjobs.triggers import Cron, Interval, Once
from tests.support import T0

LATE = T0 + timedelta(minutes=20)
UNTIL = 120


def ten_times(misfire, **options):
    return Interval("10 minutes", repeat=9, misfire=misfire, **options)


def cron(misfire):
    return Cron("*/10 * * * *", misfire=misfire)


def every_ten(first, last):
    return list(range(first, last + 1, 10))


CASES = [
    (ten_times("IGNORE_MISFIRE_POLICY"), every_ten(20, 90)),
    (ten_times("FIRE_NOW"), every_ten(45, 95)),
    (ten_times("RESCHEDULE_NOW_WITH_EXISTING_REPEAT_COUNT"), every_ten(45, 115)),
    (ten_times("RESCHEDULE_NOW_WITH_REMAINING_REPEAT_COUNT"), every_ten(45, 95)),
    (ten_times("RESCHEDULE_NEXT_WITH_REMAINING_COUNT"), every_ten(50, 90)),
    (ten_times("RESCHEDULE_NEXT_WITH_EXISTING_COUNT"), every_ten(50, 90)),
    (ten_times("SMART_POLICY"), every_ten(45, 115)),
    (ten_times("SMART_POLICY", end=LATE), []),
    (ten_times("fire-once"), every_ten(40, 90)),
    (Interval("10 minutes", misfire="SMART_POLICY"), every_ten(50, UNTIL)),
    (Interval("10 minutes", repeat=3, misfire="now-remaining"), [45]),
    (Once(LATE, misfire="FIRE_NOW"), [45]),
    (Once(LATE, misfire="SMART_POLICY"), [45]),
    (Once(LATE, misfire="next-remaining"), []),
    (Once(LATE, misfire="skip"), []),
    (Once(LATE), [20]),
    (cron("IGNORE_MISFIRE_POLICY"), every_ten(20, UNTIL)),
    (cron("FIRE_ONCE_NOW"), every_ten(40, UNTIL)),
    (cron("SMART_POLICY"), every_ten(40, UNTIL)),
    (cron("DO_NOTHING"), every_ten(50, UNTIL)),
]
IDS = [f"{type(trigger).__name__}-{trigger.misfire}" for trigger, _ in CASES]
