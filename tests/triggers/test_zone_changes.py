"""A change of zone repeats no wall time."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
import tzlocal
from hypothesis import given, settings
from hypothesis import strategies as st

from batchjobs.triggers import Cron, Interval, Once, due, place
from tests.support import recorder

EAST, WEST = "Pacific/Auckland", "America/Los_Angeles"
BEGINNING = datetime(2030, 2, 28, tzinfo=UTC)


class Mover:
    """Runs a trigger through changes, and notes the wall time of each slot."""

    def __init__(self, trigger, zone):
        self.now, self.trigger, self.position, self.walls = BEGINNING, None, None, []
        self.change(trigger, zone)

    def change(self, trigger, zone):
        was, self.trigger = self.trigger, trigger.resolved(zone, {})
        self.position = place(self.trigger, self.now, self.position, was)

    def run(self, slots):
        for _ in range(slots):
            if self.position.next_slot:
                self.now = max(self.now, self.position.next_slot)
                result = due(self.trigger, self.position, self.now, limit=100)
                zone, self.position = self.trigger.zone, result.position
                self.walls += [f"{slot.astimezone(zone):%m-%d %H:%M}" for slot in result.slots]


TRIGGERS = [
    Cron("0 2 1 * *", misfire="fire-all"),
    Cron("0 2 * * *", misfire="fire-all"),
    Cron("*/30 2 1 * *", misfire="fire-all"),
    Cron("0 */6 * * *", start="2030-03-01", repeat=4, misfire="fire-all"),
    Interval("1 day", anchor_time="02:00", misfire="fire-all"),
    Interval("1 day", start="2030-03-01 02:00", repeat=2, misfire="fire-all"),
    Interval("3 hours", start="2030-03-01 02:00", end="2030-03-01 09:00", misfire="fire-all"),
    Once("2030-03-01 02:00"),
]


@pytest.mark.parametrize("trigger", TRIGGERS, ids=lambda trigger: trigger.describe())
@pytest.mark.parametrize("zones", [[WEST], ["UTC", WEST], [WEST, "UTC"], [WEST, EAST]])
@pytest.mark.parametrize("before", [1, 3])
def test_a_move_west_gives_the_wall_times_of_no_move(trigger, zones, before):
    still, moved = Mover(trigger, EAST), Mover(trigger, EAST)
    still.run(6)
    moved.run(before)
    for zone in zones:
        moved.change(trigger, zone)
    moved.run(6 - before)
    assert moved.walls == still.walls


@pytest.mark.parametrize("trigger", TRIGGERS, ids=lambda trigger: trigger.describe())
@pytest.mark.parametrize("hours_late", [1, 22])
def test_an_overdue_slot_runs_once(trigger, hours_late):
    still, moved = Mover(trigger, EAST), Mover(trigger, EAST)
    still.run(4)
    moved.now = moved.position.next_slot + timedelta(hours=hours_late)
    moved.change(trigger, WEST)
    moved.run(4)
    assert moved.walls[:4] == still.walls


def test_a_later_edit_does_not_bring_the_time_back():
    mover = Mover(Cron("0 2 1 * *"), EAST)
    mover.run(1)
    mover.change(Cron("0 2 1 * *"), WEST)
    mover.change(Cron("0 2,3 1 * *", end="2031-01-01"), WEST)
    mover.run(2)
    assert mover.walls == ["03-01 02:00", "03-01 03:00", "04-01 02:00"]


@pytest.mark.parametrize("trigger", [Cron("*/5 * * * *"), Interval("5m"), Interval("6h")])
def test_what_runs_around_the_clock_does_not_wait(trigger):
    mover = Mover(trigger, EAST)
    mover.run(2)
    upcoming = mover.position.next_slot
    mover.change(trigger, WEST)
    assert mover.position.next_slot == upcoming


def test_another_single_time_in_another_zone_runs():
    mover = Mover(Once("2030-03-01 02:00"), EAST)
    mover.run(1)
    mover.change(Once("2030-02-28 09:00"), WEST)
    mover.run(1)
    assert mover.walls == ["03-01 02:00", "02-28 09:00"]


ZONES = st.sampled_from([EAST, WEST, "UTC", "Asia/Kathmandu", "Pacific/Kiritimati", "Etc/GMT+12"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(TRIGGERS), ZONES, st.lists(st.tuples(ZONES, st.integers(0, 2)), max_size=6))
def test_wall_times_only_rise(trigger, first, steps):
    mover = Mover(trigger, first)
    for zone, slots in steps:
        mover.change(trigger, zone)
        mover.run(min(slots, 9 - len(mover.walls)))
    assert all(one < other for one, other in pairwise(mover.walls)), mover.walls


@pytest.fixture
def set_machine_zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        tzlocal.reload_localzone()

    yield set_zone
    monkeypatch.undo()
    tzlocal.reload_localzone()


@pytest.mark.parametrize("way", ["trigger", "setting", "machine", "replaced", "removed", "unnamed"])
def test_a_scheduler_that_moves(start, clock, set_machine_zone, way):
    slots = []
    for zone in EAST, WEST:
        set_machine_zone(zone)
        own = {"setting": None, "unnamed": None, "machine": "local"}.get(way, zone)
        monthly = Cron("0 2 2 * *", time_zone=own, name=None if way == "unnamed" else "monthly")
        is_added = way in ("replaced", "removed", "unnamed")
        framework = {"time-zone": "UTC" if own else zone}
        scheduler = start(recorder(slots, None if is_added else monthly), framework=framework)
        if is_added:
            scheduler.add_trigger("tick", monthly, replace=True)
        clock.advance("14 hours" if zone == EAST else "33 days")
        if way == "removed":
            scheduler.remove_trigger("tick", "monthly")
        scheduler.shutdown()
    assert [f"{slot:%m-%d %H:%M%z}" for slot in slots] == ["01-02 02:00+1300", "02-02 02:00-0800"]


@pytest.mark.parametrize("is_local", [False, True])
def test_a_job_defined_as_data_that_moves(start, clock, set_machine_zone, is_local):
    slots = []
    tick = recorder(slots)
    for zone in EAST, WEST:
        set_machine_zone(zone)
        scheduler = start(tick)
        monthly = Cron("0 2 2 * *", time_zone="local" if is_local else zone)
        scheduler.add_job("tick", monthly, key="copy", replace=not is_local)
        clock.advance("14 hours" if zone == EAST else "33 days")
        scheduler.shutdown()
    assert [f"{slot:%m-%d %H:%M}" for slot in slots] == ["01-02 02:00", "02-02 02:00"]
