import pickle
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from batchjobs.errors import ScheduleError
from batchjobs.triggers import Interval, trigger_from_json

at = datetime.fromisoformat


def slots_after(trigger, start, count):
    slots = [at(start)]
    for _ in range(count):
        slots.append(trigger.next_after(slots[-1]))
    return [slot.isoformat() for slot in slots[1:]]


@pytest.mark.parametrize(
    ("anchor", "first"),
    [
        ("07:30:10", "2025-02-01T07:30:10Z"),
        ("7:30", "2025-02-01T07:30Z"),
        (time(17, 30), "2025-01-31T17:30Z"),
        ({"hour": 13}, "2025-01-31T13:00Z"),
        ({"Hour": "13", "second": 5}, "2025-01-31T13:00:05Z"),
        ({"minute": 10}, "2025-01-31T13:10Z"),
        ({"second": 15}, "2025-01-31T12:21:15Z"),
        ({"second": 0}, "2025-01-31T12:21:00Z"),
        ({"day": 30}, "2025-03-30T00:00Z"),
    ],
)
def test_the_anchor_gives_the_next_time_that_matches(anchor, first):
    assert Interval("1 day", anchor_time=anchor).next_after(at("2025-01-31T12:20:30Z")) == at(first)


def test_an_anchor_minute_is_the_local_one():
    trigger = Interval("1 hour", anchor_time={"minute": 0}, time_zone="Asia/Kathmandu")
    assert slots_after(trigger, "2025-01-01T00:00Z", 1) == ["2025-01-01T06:00:00+05:45"]


def test_each_slot_leads_to_the_next():
    assert slots_after(Interval("20m", anchor_time="07:30"), "2025-01-01T03:00Z", 3) == [
        "2025-01-01T07:30:00+00:00",
        "2025-01-01T07:50:00+00:00",
        "2025-01-01T08:10:00+00:00",
    ]
    assert slots_after(Interval("7 days", anchor_time="07:30"), "2025-01-01T03:00Z", 2) == [
        "2025-01-01T07:30:00+00:00",
        "2025-01-08T07:30:00+00:00",
    ]


def test_a_known_first_slot_fixes_the_grid():
    slot = Interval("5 hours").next_after(at("2025-01-02T00:00Z"), first_slot=at("2025-01-01T00Z"))
    assert slot == at("2025-01-02T01:00Z")


def test_a_time_that_dst_skips_runs_when_the_gap_ends():
    trigger = Interval("1 day", anchor_time="02:30", time_zone="Europe/Zurich")
    assert slots_after(trigger, "2022-03-26T00:00Z", 3) == [
        "2022-03-26T02:30:00+01:00",
        "2022-03-27T03:00:00+02:00",
        "2022-03-28T02:30:00+02:00",
    ]


def test_a_time_that_dst_repeats_runs_in_the_first_pass():
    trigger = Interval("24 hours", anchor_time="02:30", time_zone="Europe/Zurich")
    assert slots_after(trigger, "2022-10-29T12:00Z", 2) == [
        "2022-10-30T02:30:00+02:00",
        "2022-10-31T02:30:00+01:00",
    ]
    assert slots_after(trigger, "2022-10-30T02:15+01:00", 1) == ["2022-10-31T02:30:00+01:00"]


def test_hours_are_elapsed_time():
    trigger = Interval("1 hour", anchor_time={"minute": 30}, time_zone="Europe/Helsinki")
    assert slots_after(trigger, "2017-10-29T03:00+03:00", 3) == [
        "2017-10-29T03:30:00+03:00",
        "2017-10-29T03:30:00+02:00",
        "2017-10-29T04:30:00+02:00",
    ]
    assert slots_after(trigger, "2017-10-29T03:45+02:00", 1) == ["2017-10-29T04:30:00+02:00"]


def test_there_is_no_slot_after_the_end_of_time():
    assert Interval("2 days").next_after(at("9999-12-31T00:00Z")) is None


def test_a_naive_instant_is_refused():
    with pytest.raises(ScheduleError, match="has no time zone"):
        Interval("1s").next_after(datetime(2025, 1, 1))


def test_zones(monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone", lambda: ZoneInfo("Asia/Tokyo"))
    assert Interval("1s").zone is UTC
    assert Interval("1s", time_zone="Local").zone == ZoneInfo("Asia/Tokyo")
    assert Interval("1s", time_zone="america/new york").time_zone == "America/New_York"
    assert Interval("1s", time_zone=ZoneInfo("Asia/Tokyo")).time_zone == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"schedule_interval": 5}, "schedule_interval: '5' has no unit"),
        ({"schedule_interval": "0s"}, "at least 1 millisecond"),
        ({"anchor_time": "25:00"}, "anchor_time.hour: should be less than or equal to 23"),
        ({"anchor_time": 1050}, 'in quotes, such as "07:30"'),
        ({"anchor_time": {}}, "anchor_time: is empty"),
        ({"anchor_time": {"hours": 1}}, "anchor_time.hours: is not a known key"),
        ({"time_zone": "London"}, "did you mean 'Europe/London'"),
        ({"time_zone": "Europe/Lndon"}, "did you mean 'Europe/London'"),
        ({"timezone": "UTC"}, "did you mean 'time_zone'"),
        ({"misfire": "never"}, "'fire-once', 'skip' or 'fire-all', not 'never'"),
        ({"data": {"when": object()}}, "data.when: should be text, a number"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ScheduleError, match=message) as caught:
        Interval(**{"schedule_interval": "1s", **arguments})
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("trigger", "words"),
    [
        (Interval("500ms"), "every 500 milliseconds"),
        (Interval("90m"), "every 1 hour 30 minutes"),
        (Interval("1h", anchor_time={"minute": 5}), "every hour from 05:00 past the hour (UTC)"),
        (
            Interval("24 hours", anchor_time="07:30:10", time_zone="Europe/London"),
            "every day at 07:30:10 (Europe/London)",
        ),
    ],
)
def test_describe(trigger, words):
    assert trigger.describe() == words


def test_the_stored_form_is_fixed_and_holds_no_data():
    trigger = Interval("24h", anchor_time="7:30", time_zone="Europe/London", data={"key": "s3cret"})
    text = (
        '{"anchor_time":{"hour":7,"minute":30,"second":0},"schedule_interval":"1 day",'
        '"time_zone":"Europe/London"}'
    )
    assert trigger.to_json() == text
    assert trigger_from_json(text) == trigger.model_copy(update={"data": {}})
    assert "s3cret" not in repr(trigger)


@pytest.mark.parametrize("anchor", [{"second": 0}, {"minute": 0}, {"hour": 0}, {"day": 1}])
def test_every_field_survives_the_store(anchor):
    trigger = Interval(
        "1.5ms",
        anchor_time=anchor,
        name="early",
        misfire="skip",
        misfire_threshold="0",
        priority=-1,
        description="é",
    )
    assert trigger_from_json(trigger.to_json()) == trigger
    assert pickle.loads(pickle.dumps(trigger)) == trigger


def test_equal_triggers_have_equal_text_and_hash():
    one = Interval("PT24H", anchor_time={"hour": 7}, misfire="fire-once", priority=5)
    other = Interval(timedelta(days=1), anchor_time="07:00:00")
    assert one.to_json() == other.to_json()
    assert len({one, other}) == 1


@pytest.mark.parametrize("text", ["", "[]", '{"phase":"full moon"}', '{"schedule_interval":1}'])
def test_an_unreadable_stored_trigger_is_refused(text):
    with pytest.raises(ScheduleError):
        trigger_from_json(text)
