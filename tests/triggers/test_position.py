from datetime import UTC, datetime, time, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchjobs.triggers import Due, Interval, Missed, Position, due, place

at = datetime.fromisoformat
START = at("2025-01-01T00:00Z")


def minute(n):
    return START + timedelta(minutes=n)


def walk(trigger, position, count):
    """Claim each slot on time."""
    slots = []
    for _ in range(count):
        result = due(trigger, position, position.next_slot, limit=1)
        slots += result.slots
        position = result.position
    return slots, position


def test_without_an_anchor_the_first_slot_is_now():
    assert place(Interval("1h"), START) == Position(START, None, START, 0)


def test_an_anchor_that_matches_now_is_the_first_slot():
    assert place(Interval("1h", anchor_time="00:00"), START).next_slot == START


def test_no_slot_starts_early():
    trigger = Interval("1h", anchor_time="00:05")
    position = place(trigger, START)
    just_before = minute(5) - timedelta.resolution
    assert due(trigger, position, just_before, limit=1) == Due([], False, None, position)


@pytest.mark.parametrize("misfire", ["fire-once", "skip", "fire-all"])
def test_slots_within_the_threshold_all_run(misfire):
    trigger = Interval("30s", misfire=misfire)
    assert due(trigger, place(trigger, START), minute(1), limit=10) == Due(
        [START, minute(0.5), minute(1)], False, None, Position(START, minute(1), minute(1.5), 3)
    )


@pytest.mark.parametrize(
    ("misfire", "limit", "run", "last_missed"),
    [
        ("fire-once", 10, [5], 4),
        ("skip", 10, [4, 5], 3),
        ("skip", 1, [5], 4),
        ("fire-all", 10, [0, 1, 2, 3, 4, 5], None),
        ("fire-all", 2, [4, 5], 3),
    ],
)
def test_misfires(misfire, limit, run, last_missed):
    trigger = Interval("1m", misfire=misfire)
    assert due(trigger, place(trigger, START), minute(5), limit=limit) == Due(
        [minute(n) for n in run],
        misfire == "fire-all",
        last_missed and Missed(START, minute(last_missed), last_missed + 1),
        Position(START, minute(5), minute(6), 6),
    )


def test_skip_may_run_nothing():
    trigger = Interval("1h", misfire="skip")
    assert due(trigger, place(trigger, START), minute(2), limit=5) == Due(
        [], False, Missed(START, START, 1), Position(START, START, minute(60), 1)
    )


def test_a_weekly_slot_slept_through_runs_on_waking():
    trigger = Interval("7 days", anchor_time="03:00")
    result = due(trigger, place(trigger, START), at("2025-01-01T07:00Z"), limit=100)
    assert (result.slots, result.missed) == ([at("2025-01-01T03:00Z")], None)


def test_years_of_milliseconds_are_counted_without_a_walk():
    trigger = Interval("1ms")
    now = START + timedelta(days=3650)
    result = due(trigger, place(trigger, START), now, limit=100)
    assert (result.slots, result.missed.count) == ([now], 3650 * 86_400_000)


def test_a_daily_job_keeps_its_local_time_all_year():
    trigger = Interval("24 hours", anchor_time="07:30:10", time_zone="Europe/London")
    slots, _ = walk(trigger, place(trigger, START), 365)
    local = [slot.astimezone(trigger.zone) for slot in slots]
    assert {slot.time() for slot in local} == {time(7, 30, 10)}
    assert [slot.timetuple().tm_yday for slot in local] == list(range(1, 366))


@pytest.mark.parametrize(
    ("zone", "anchor", "now", "expected"),
    [
        ("Europe/Zurich", "02:30", "2022-03-26T12Z", ["03-27 03:00", "03-29 02:30"]),
        ("America/Nuuk", "23:30", "2025-03-29T12Z", ["03-30 00:00", "03-31 23:30"]),
    ],
)
def test_a_first_slot_in_a_gap_does_not_shift_the_rest(zone, anchor, now, expected):
    trigger = Interval("2 days", anchor_time=anchor, time_zone=zone)
    slots, _ = walk(trigger, place(trigger, at(now)), 2)
    assert [f"{slot.astimezone(trigger.zone):%m-%d %H:%M}" for slot in slots] == expected


class TestChanges:
    was = Interval("1h", anchor_time="00:10")
    position = Position(minute(10), minute(70), minute(130), 2)

    def test_what_does_not_affect_timing_moves_nothing(self):
        trigger = Interval("60m", anchor_time="00:10", priority=9, time_zone="UTC", misfire="skip")
        assert place(trigger, minute(100), self.position, self.was) == self.position

    def test_a_new_interval_keeps_the_origin(self):
        trigger = Interval("25m", anchor_time="00:10")
        assert place(trigger, minute(100), self.position, self.was) == Position(
            minute(10), minute(70), minute(110), 2
        )

    @pytest.mark.parametrize(
        ("options", "first"),
        [
            ({"anchor_time": "02:00"}, 120),
            ({"anchor_time": "00:10", "time_zone": "America/New_York"}, 310),
            ({}, 100),
        ],
    )
    def test_a_new_anchor_or_zone_begins_again(self, options, first):
        assert place(Interval("1h", **options), minute(100), self.position, self.was) == Position(
            minute(first), minute(70), minute(first), 2
        )

    def test_a_new_zone_does_not_move_an_interval_with_no_anchor(self):
        trigger = Interval("1h", time_zone="Asia/Kathmandu")
        assert place(trigger, minute(100), self.position, Interval("1h")) == self.position

    def test_a_clock_set_back_repeats_no_slot(self):
        for trigger, expected in [
            (Interval("10m", anchor_time="00:10"), 80),
            (Interval("1h", anchor_time={"minute": 10}), 130),
        ]:
            assert place(trigger, minute(20), self.position, self.was).next_slot == minute(expected)

    def test_an_overdue_slot_is_still_owed(self):
        trigger = Interval("1 day", anchor_time="09:00")
        position = place(trigger, minute(200), self.position, self.was)
        assert due(trigger, position, minute(200), limit=5) == Due(
            [minute(130)], False, None, Position(minute(540), minute(130), minute(540), 3)
        )

    def test_a_trigger_that_is_back_does_not_catch_up(self):
        removed = self.position._replace(next_slot=None)
        assert place(self.was, minute(600), removed).next_slot == minute(610)
        moved = Interval("1h", anchor_time="12:00")
        assert place(moved, minute(600), removed).next_slot == minute(720)


triggers = st.builds(
    Interval,
    st.sampled_from(["7h", "24h", "25h", "3 days"]),
    anchor_time=st.sampled_from([None, "00:00", "01:30", "02:15", "23:30", {"minute": 45}]),
    time_zone=st.sampled_from(["UTC", "Europe/London", "Australia/Lord_Howe", "America/Nuuk"]),
    misfire=st.sampled_from(["fire-once", "skip", "fire-all"]),
)
near_dst = st.builds(
    lambda day, minutes: at(day).replace(tzinfo=UTC) + timedelta(minutes=minutes),
    st.sampled_from(["2025-03-28", "2025-04-04", "2025-10-03", "2025-10-24"]),
    st.integers(0, 4000),
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(triggers, near_dst, st.integers(0, 7000), st.integers(1, 4))
def test_catching_up_accounts_for_the_same_slots_as_a_walk(trigger, start, minutes, limit):
    position = place(trigger, start)
    now = position.next_slot + timedelta(minutes=minutes)
    every_slot, _ = walk(trigger, position, 20)
    expected = [slot for slot in every_slot if slot <= now]

    result = due(trigger, position, now.astimezone(trigger.zone), limit=limit)

    passed_over = expected[: len(expected) - len(result.slots)]
    assert passed_over + result.slots == expected
    assert result.missed == (
        Missed(passed_over[0], passed_over[-1], len(passed_over)) if passed_over else None
    )
    assert result.position == walk(trigger, position, len(expected))[1]


@settings(derandomize=True, deadline=None)
@given(near_dst, st.lists(st.tuples(triggers, st.integers(-3000, 3000)), min_size=2, max_size=8))
def test_slots_only_rise_whatever_changes_and_however_the_clock_moves(now, steps):
    slots, position, was = [], None, None
    for trigger, minutes in steps:
        position = place(trigger, now, position, was)
        now += timedelta(minutes=minutes)
        result = due(trigger, position, now, limit=100)
        assert result.position.next_slot > now
        slots += result.slots
        position, was = result.position, trigger
    assert all(one < other for one, other in pairwise(slots))
