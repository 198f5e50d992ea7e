"""Cron, one-shots and calendars, from settings to runs."""

from datetime import UTC, datetime, timedelta

import pytest

from batchjobs.errors import SettingsError
from batchjobs.settings import Declared, JobSettings, load_settings
from batchjobs.testing import ManualClock
from batchjobs.triggers import Cron, Interval, Once
from tests.support import recorder, seconds


def triggers(sources, *in_code):
    return (
        load_settings("app", [Declared("tick", JobSettings, in_code)], sources)
        .jobs["tick"]
        .triggers
    )


def test_a_time_that_dst_skips_runs_once(start):
    slots, clock = [], ManualClock(datetime(2022, 3, 26, 12, tzinfo=UTC))
    start(recorder(slots, Cron("30 2 * * *", time_zone="Europe/Zurich")), init={"clock": clock})
    clock.advance("2 days")
    assert [f"{slot:%d %H:%M%z}" for slot in slots] == ["27 03:00+0200", "28 02:30+0200"]


def test_a_clock_set_back_repeats_no_slot(start, clock):
    slots = []
    start(recorder(slots, Cron("*/10 * * * * *")))
    clock.advance("30 seconds")
    clock.jump(timedelta(minutes=-2))
    clock.advance("140 seconds")
    assert seconds(slots) == [0, 10, 20, 30, 40, 50]


def test_a_calendar_from_the_settings(start, clock):
    slots = []
    schedule = {"cron": "0 9 * * *", "calendar": "Days_Off", "end": "2030-01-07"}
    calendars = {"days-off": {"weekdays": ["sat", "sun"], "holidays": "US"}}
    start(recorder(slots), tables={"tick": {"schedule": schedule}, "calendars": calendars})
    clock.advance("10 days")
    assert [slot.day for slot in slots] == [2, 3, 4, 7]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "s.toml",
            "[scheduledjobs.tick.schedule]\nat = 2030-01-02T09:00:00\n"
            "start = 2030-01-01T10:00:00+01:00\nend = 2030-01-03",
        ),
        (
            "s.yaml",
            "scheduledjobs:\n tick:\n  schedule:\n   at: 2030-01-02 09:00:00\n"
            "   start: 2030-01-01T10:00:00+01:00\n   end: 2030-01-03",
        ),
    ],
)
def test_times_as_files_write_them(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    once = triggers([tmp_path / name, {"settings": {"time-zone": "Asia/Tokyo"}}])["schedule"]
    times = [f"{time:%d %H:%M%z}" for time in (once.at, once.start, once.end)]
    assert times == ["02 00:00+0000", "01 09:00+0000", "03 14:59+0000"]


def test_another_kind_replaces_the_one_below_and_keeps_the_rest():
    interval = {"tick": {"schedule": {"schedule-interval": "1h", "anchor-time": "07:00"}}}
    cron = {"tick": {"schedule": {"cron": "@daily"}}}
    assert triggers([interval, cron], Once("2030-01-01", priority=9)) == {
        "schedule": Cron("@daily", priority=9, name="schedule", time_zone="UTC")
    }
    assert isinstance(triggers([cron, interval])["schedule"], Interval)


def test_a_default_goes_only_to_the_kind_that_has_it():
    defaults = {"defaults": {"schedule": {"anchor-time": "07:00", "cron-dialect": "unix"}}}
    found = triggers(defaults, Cron("@daily"), Interval("1h"))
    assert (found["schedule"].cron_dialect, found["schedule-2"].anchor_time.hour) == ("unix", 7)


def test_triggers_are_known_by_group_and_name():
    named = {"eu/close": {"priority": 9}, "open": {"cron": "@daily", "group": "US"}}
    found = triggers({"tick": {"triggers": named}}, Cron("@daily", name="Close", group="EU"))
    assert {key: (t.key, t.priority) for key, t in found.items()} == {
        "eu/close": ("eu/close", 9),
        "us/open": ("us/open", 5),
    }


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"cron": "0 25 * * *"}, "tick.schedule.cron: '25' in the hour field"),
        ({"cron": "0 0 30 2 *"}, "tick.schedule.cron: .* can never fire"),
        ({"cron": "@daily", "schedule-interval": "1h"}, "cron: cannot be used with schedule-inte"),
        ({"cron": "@daily", "anchor-time": "07:00"}, "anchor-time: cannot be used with cron"),
        ({"cron": "@daily", "calendar": "holyday"}, "schedule.calendar: .* did you mean 'holiday'"),
    ],
)
def test_a_bad_schedule_is_refused(schedule, message):
    with pytest.raises(SettingsError, match=message):
        triggers({"tick": {"schedule": schedule}, "calendars": {"holiday": {"weekdays": "sun"}}})


def test_a_bad_calendar_is_refused():
    with pytest.raises(SettingsError, match=r"scheduledjobs\.calendars\.off\.weekdays: should be"):
        triggers({"calendars": {"off": {"weekdays": ["caturday"]}}})


def test_a_hash_follows_the_jobs_key_however_the_trigger_arrives(start):
    hashed, scheduler = Cron("H H(0-7) * * *"), start(recorder([]))
    for _ in range(2):
        scheduler.add_trigger("tick", hashed)
    entry = {"name": "a", "jobName": "copy", "jobGroup": "", "cronExpression": "0 H H ? * *"}
    copy = {"name": "copy", "group": "", "jobClass": "tick"}
    scheduler.load({"jobs": [copy], "cronTriggers": [entry]})
    expected = [hashed.for_job("tick").cron, Cron("0 H H ? * *").for_job("copy").cron]
    document = scheduler.export()
    assert sorted(each["cronExpression"] for each in document["cronTriggers"]) == sorted(expected)
    due = [scheduler.job(key).next_run for key in ("tick", "copy")]
    scheduler.shutdown()
    scheduler = start(recorder([]))
    scheduler.load(document)
    assert [scheduler.job(key).next_run for key in ("tick", "copy")] == due
