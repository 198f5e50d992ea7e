import pytest

from batchjobs import Interval, job
from tests.support import minutes, recorder, states


def slow(slots, strategy, **settings):
    every_minute = Interval("1 minute")
    return recorder(slots, every_minute, takes=150, job_dedup_strategy=strategy, **settings)


def test_drop(start, clock):
    slots = []
    scheduler = start(slow(slots, "drop"))
    clock.advance("3 minutes")
    assert minutes(slots) == [0, 3]
    assert states(scheduler, "tick") == ["succeeded", "skipped", "running"]
    assert scheduler.runs("tick")[1].slots == 2


def test_enqueue_keeps_order_up_to_max_queued(start, clock):
    slots = []
    scheduler = start(slow(slots, "enqueue", max_queued=2))
    clock.advance("460 seconds")
    assert minutes(slots) == [0, 1, 2, 3]
    skipped = [run for run in scheduler.runs("tick") if run.state == "skipped"]
    assert {run.reason for run in skipped} == {"max-queued was reached"}


def test_run_concurrent(start, clock):
    scheduler = start(slow([], "run-concurrent"))
    clock.advance("2 minutes")
    assert states(scheduler, "tick") == ["running"] * 3


def test_replace(start, clock):
    slots = []
    scheduler = start(slow(slots, "replace"))
    clock.advance("2 minutes")
    assert minutes(slots) == [0, 1, 2]
    assert states(scheduler, "tick") == ["cancelled", "cancelled", "running"]


def test_replace_waits_for_the_old_run_to_end(start, clock, hang):
    scheduler = start(job(hang, key="stuck", job_dedup_strategy="replace"))
    scheduler.run_now("stuck")
    hang.reached()
    scheduler.run_now("stuck")
    last = scheduler.run_now("stuck")
    clock.advance()
    assert states(scheduler, "stuck") == ["running", "cancelled", "queued"]
    hang.release.set()
    assert last.wait(10).state == "succeeded"
    assert states(scheduler, "stuck")[0] == "cancelled"


def test_it_holds_across_nodes_and_for_runs_on_demand(start):
    tick = slow([], "drop")
    start(tick)
    refused = start(tick).run_now("tick").wait(10)
    assert (refused.state, refused.reason) == ("skipped", "an earlier run was unfinished")


def test_fire_all_catches_up_in_order_whatever_the_strategy(start, clock):
    slots = []
    tick = recorder(slots, Interval("1 minute", misfire="fire-all"), takes=25)
    with start(tick):
        clock.advance("30 seconds")
    clock.advance("3 minutes")
    start(tick)
    clock.advance("160 seconds")
    assert minutes(slots) == [0, 1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("strategy", ["drop", "replace"])
def test_fire_all_loses_no_slot_to_a_stall_within_the_threshold(start, clock, strategy):
    slots = []
    tick = recorder(slots, Interval("15 seconds", misfire="fire-all"))
    start(tick, tables={"tick": {"schedule": {"job-dedup-strategy": strategy}}})
    clock.jump("45 seconds")
    assert minutes(slots) == [0, 0.25, 0.5, 0.75]
