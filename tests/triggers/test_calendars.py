import sys
from datetime import date, datetime, timedelta

import pytest

from batchjobs.errors import ScheduleError
from batchjobs.triggers import Calendar, Cron, Interval, Once, due, place, trigger_from_json

at = datetime.fromisoformat
WEEKEND = Calendar("weekend", weekdays=["Sunday", "sat"])


def slots_after(trigger, start, count):
    slots = [at(start)]
    for _ in range(count):
        slots.append(trigger.next_after(slots[-1]))
    return [f"{slot:%m-%d %H:%M}" for slot in slots[1:]]


def test_the_last_business_day_never_misses_a_month():
    calendar = Calendar(weekdays="sat,sun", holidays="GB-ENG")
    trigger = Cron("0 18 L * *", calendar=calendar, on_excluded="previous")
    days = [slot[3:5] for slot in slots_after(trigger, "2021-01-01T00:00Z", 12)]
    assert " ".join(days) == "29 26 31 30 28 30 30 31 30 29 30 31"


@pytest.mark.parametrize("how", ["skip", "previous", "next"])
def test_no_instant_comes_twice(how):
    trigger = Interval("1 day", start="2025-01-01 09:00", calendar=WEEKEND, on_excluded=how)
    expected = ["01-03 09:00", "01-06 09:00", "01-07 09:00"]
    assert slots_after(trigger, "2025-01-03T00:00Z", 3) == expected


def test_a_slot_that_was_moved_on_is_found_after_its_own_time():
    trigger = Cron("0 9 1 * *", calendar=WEEKEND, on_excluded="next")
    assert place(trigger, at("2025-02-02T12:00Z")).next_slot == at("2025-02-03T09:00Z")


def test_a_single_time_moves_too():
    trigger = Once("2025-02-01 09:00", calendar=WEEKEND, on_excluded="previous")
    assert place(trigger, at("2025-01-01T00:00Z")).next_slot == at("2025-01-31T09:00Z")


def test_hours_may_span_midnight_and_are_the_triggers_own():
    trigger = Cron("0 */2 * * *", time_zone="Asia/Tokyo", calendar=Calendar(hours="22:00-6:00"))
    assert slots_after(trigger, "2025-01-01T19:00+09:00", 2) == ["01-01 20:00", "01-02 06:00"]


def test_an_interval_does_not_begin_where_it_could_never_fire():
    saturday = at("2025-01-04T01:00Z")
    weekly = Interval("7 days", anchor_time="07:30", calendar=WEEKEND)
    assert place(weekly, saturday).next_slot == at("2025-01-06T07:30Z")
    weekly.check_can_fire()


def test_repeat_counts_only_slots():
    trigger = Interval("1s", start="2025-01-03", repeat=86_400 * 400, calendar=WEEKEND)
    now = at("2035-01-01T00:00Z")
    result = due(trigger, place(trigger, now), now, limit=1)
    assert result.slots == [at("2025-01-03T00:00Z") + timedelta(weeks=80)]
    assert (result.missed.count, result.position.next_slot) == (86_400 * 400, None)


@pytest.mark.parametrize("how", ["skip", "previous", "next"])
def test_years_of_a_calendar_are_not_counted(how):
    trigger = Cron("* * * * * *", calendar=WEEKEND, on_excluded=how)
    now = at("2035-01-02T12:00Z")
    result = due(trigger, place(trigger, at("2025-01-01T00:00Z")), now, limit=1)
    assert (result.slots, result.missed.count) == ([now], None)


@pytest.mark.parametrize(
    "trigger",
    [
        Cron("0 9 * * SAT", calendar=WEEKEND),
        Cron("0 9 25 12 *", calendar=Calendar(holidays="US")),
        Cron(
            "* * * * *", calendar=Calendar(hours=["0:00-13:00", "12:00-24:00"]), on_excluded="next"
        ),
        Interval("1ms", calendar=Calendar(weekdays="mon,tue,wed,thu,fri,sat,sun")),
        Interval("1 day", anchor_time="03:00", calendar=Calendar(hours="02:00-04:00")),
        Once("2030-01-05", calendar=WEEKEND),
    ],
)
def test_a_calendar_may_leave_no_slot(trigger):
    assert trigger.next_after(at("2025-01-01T00:00Z")) is None
    with pytest.raises(ScheduleError, match="can never fire: its calendar excludes every slot"):
        trigger.check_can_fire()


def test_a_name_is_looked_up_and_then_stored_in_full():
    named = Cron("0 9 * * *", calendar="WeekEnd")
    stored = trigger_from_json(named.resolved("Asia/Tokyo", {"weekend": WEEKEND}).to_json())
    assert (stored.calendar, stored.time_zone) == (WEEKEND, "Asia/Tokyo")
    assert stored.resolved("UTC", {}) == stored
    newer = Calendar("weekend", weekdays="fri")
    assert stored.resolved("UTC", {"weekend": newer}).calendar == newer
    with pytest.raises(ScheduleError, match="did you mean 'weekends'"):
        named.resolved("UTC", {"weekends": WEEKEND})
    with pytest.raises(ScheduleError, match="only a name"):
        named.next_after(at("2025-01-01T00:00Z"))


def test_a_new_calendar_rules_out_an_overdue_slot():
    was = Cron("0 9 * * *")
    trigger = Cron("0 9 * * *", calendar=Calendar(dates=date(2025, 1, 1)))
    position = place(trigger, at("2025-01-01T10:00Z"), place(was, at("2025-01-01T00:00Z")), was)
    assert position.next_slot == at("2025-01-02T09:00Z")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dates": ["2025-02-30"]}, "dates: should be dates such as"),
        ({"dates": ["2025-01-01"] * 10_001}, "at most 10,000"),
        ({"weekdays": [6]}, "weekdays: should be names"),
        ({"hours": "09:00-25:00"}, "hours: should be two different times"),
        ({"holidays": "XX"}, "holidays: 'XX' is not a known country"),
        ({"holidays": "US-XX"}, "holidays: 'US-XX' is not a known country"),
        ({"holidays": "MON"}, "holidays: 'MON' is not a known country"),
        ({"weekday": "sat"}, "did you mean 'weekdays'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ScheduleError, match=message):
        Calendar(**arguments)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "holidays", None)
    with pytest.raises(ScheduleError, match=r'pip install "\.\[holidays\]"'):
        Calendar(holidays="IS")
