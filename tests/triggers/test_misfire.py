from datetime import timedelta

import pytest

from batchjobs.errors import ScheduleError
from batchjobs.triggers import Calendar, Cron, Interval, Missed, Once, due, place
from tests.support import T0, minutes
from tests.triggers.misfire_cases import CASES, IDS, UNTIL, cron, ten_times


def minute(n):
    return T0 + timedelta(minutes=n)


def look(trigger, times):
    position, results = place(trigger, T0), []
    for n in times:
        results.append(due(trigger, position, minute(n), limit=100))
        position = results[-1].position
    return results


@pytest.mark.parametrize(("trigger", "expected"), CASES, ids=IDS)
def test_each_instruction(trigger, expected):
    results = look(trigger, [0, 10, *range(45, UNTIL + 1)])
    assert minutes(slot for result in results[2:] for slot in result.slots) == expected


def test_only_slots_that_are_lost_count_as_missed():
    assert look(ten_times("now-existing"), [0, 10, 45])[-1].missed is None
    missed = look(ten_times("now-remaining"), [0, 10, 45])[-1].missed
    assert missed == Missed(minute(20), minute(30), 2)


def test_next_passes_over_even_a_slot_that_is_on_time():
    assert look(ten_times("next-remaining"), [0, 10, 40.5])[-1].slots == []


def test_now_waits_for_the_calendar():
    trigger = ten_times("now-existing", calendar=Calendar(hours="00:42-00:47"))
    late = look(trigger, [0, 10, 45])[-1]
    assert (late.slots, late.position.next_slot) == ([], minute(47))


@pytest.mark.parametrize(
    ("build", "given", "name"),
    [
        (ten_times, "Misfire-Instruction-Fire_Now", "FIRE_NOW"),
        (ten_times, "ignore", "IGNORE_MISFIRE_POLICY"),
        (ten_times, "now-existing", "RESCHEDULE_NOW_WITH_EXISTING_REPEAT_COUNT"),
        (ten_times, "now-remaining", "RESCHEDULE_NOW_WITH_REMAINING_REPEAT_COUNT"),
        (ten_times, "next-existing", "RESCHEDULE_NEXT_WITH_EXISTING_COUNT"),
        (ten_times, "next-remaining", "RESCHEDULE_NEXT_WITH_REMAINING_COUNT"),
        (cron, "fire-and-proceed", "FIRE_ONCE_NOW"),
        (cron, "smart-policy", "SMART_POLICY"),
        (cron, "FIRE_ALL", None),
    ],
)
def test_names(build, given, name):
    assert build(given).quartz_misfire == (name and f"MISFIRE_INSTRUCTION_{name}")


def test_an_instruction_for_another_kind_is_refused():
    with pytest.raises(ScheduleError, match="misfire: 'FIRE_NOW' is only for an interval"):
        cron("FIRE_NOW")
    with pytest.raises(ScheduleError, match="is only for a cron trigger"):
        Once(T0, misfire="do-nothing")


def test_years_of_seconds_are_counted_without_a_walk():
    trigger = Cron("* * * * * *", time_zone="Europe/London")
    now = T0 + timedelta(days=3650)
    result = due(trigger, place(trigger, T0), now, limit=100)
    assert (result.slots, result.missed.count) == ([now], 3650 * 86_400)


def test_catching_up_stops_at_the_last_repeat():
    trigger = Interval("1ms", repeat=120_000, start=T0)
    result = due(trigger, place(trigger, T0), T0 + timedelta(days=3650), limit=100)
    assert (result.slots, result.position.next_slot) == ([minute(2)], None)
