from datetime import timedelta

import pytest

from batchjobs.triggers import Cron, Interval, Once
from tests.support import T0, minutes, recorder, seconds, states
from tests.triggers.misfire_cases import CASES, IDS, UNTIL


@pytest.mark.parametrize(("trigger", "expected"), CASES, ids=IDS)
def test_each_instruction_after_a_stop(start, clock, trigger, expected):
    slots = []
    tick = recorder(slots, trigger)
    with start(tick):
        clock.advance("10 minutes")
    clock.advance("35 minutes")
    slots.clear()
    start(tick)
    clock.advance(timedelta(minutes=UNTIL - 45))
    assert minutes(slots) == expected


def test_a_start_long_past_with_the_smart_policy_runs_every_repeat(start, clock):
    slots = []
    tick = recorder(slots, Interval("250ms", start="2023-11-14", repeat=2, misfire="smart-policy"))
    with start(tick):
        clock.advance("1 minute")
    assert states(start(tick), "tick") == ["succeeded"] * 3
    assert seconds(slots) == [0, 0.25, 0.5]


def test_a_cron_with_a_past_start_meets_its_rule(start):
    slots = []
    start(recorder(slots, Cron("30 * * * *", start="2020-01-01")))
    assert minutes(slots) == [-30]


def test_a_single_time_in_the_past_runs_once_and_lets_the_program_start_again(start):
    slots = []
    for priority in (5, 5, 9):
        start(recorder(slots, Once(T0 - timedelta(hours=1), priority=priority))).shutdown()
    assert minutes(slots) == [-60]
