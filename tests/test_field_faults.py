"""Faults that users of other schedulers have reported, where no other test has the same input."""

import gc
import weakref
from datetime import UTC, datetime

import pytest

from batchjobs import Cron, Interval, job
from batchjobs.testing import ManualClock
from tests.support import batch_job, eventually, fail, minutes, recorder, seconds, states


def test_asked_in_the_repeated_hour_a_cron_never_answers_with_the_past():
    trigger = Cron("30 * * * *", time_zone="Europe/Helsinki")
    slot = trigger.next_after(datetime.fromisoformat("2017-10-29T03:45+02:00"))
    assert slot.astimezone(UTC) == datetime.fromisoformat("2017-10-29T04:30+02:00")


def test_a_weekly_slot_that_the_machine_slept_through_runs_once_on_waking(start):
    slots, clock = [], ManualClock("2030-01-05T23:00Z")
    scheduler = start(recorder(slots, Cron("0 3 * * SUN")), init={"clock": clock})
    clock.jump("8 hours")
    assert slots == [datetime(2030, 1, 6, 3, tzinfo=UTC)]
    assert scheduler.job("tick").next_run == datetime(2030, 1, 13, 3, tzinfo=UTC)


@pytest.mark.parametrize("misfire", ["fire-once", "skip"])
def test_a_slot_that_is_noticed_two_seconds_late_runs(start, clock, misfire):
    slots = []
    start(recorder(slots, Interval("1 minute", misfire=misfire)))
    clock.jump("62 seconds")
    assert seconds(slots) == [0, 60]


def test_eight_workers_give_one_run_a_minute(start, clock):
    slots = []
    for _ in range(8):
        start(recorder(slots, Interval("1 minute")))
    clock.advance("3 minutes")
    assert minutes(slots) == [0, 1, 2, 3]


@pytest.mark.parametrize("store_url", ["postgres"], indirect=True)
def test_a_connection_that_dies_in_the_commit_of_a_claim(start, clock, postgres, store_url):
    slots, schema = [], store_url.rpartition("%3D")[2]
    scheduler = start(recorder(slots, Interval("1 minute")))
    # A deferred trigger fires inside COMMIT.
    postgres.execute(
        f"""CREATE FUNCTION {schema}.hang_up() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER hang_up AFTER INSERT ON {schema}.batchjobs_runs
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {schema}.hang_up()"""
    )
    clock.advance("61 seconds")
    assert "Cannot use the store" in str(scheduler.health().problems)
    assert minutes(slots) == [0]

    postgres.execute(f"DROP FUNCTION {schema}.hang_up CASCADE")
    clock.advance("1 minute")
    eventually(scheduler.health)
    assert minutes(slots) == [0, 1, 2]


def test_a_running_node_leaves_alone_the_job_of_a_newer_release(start, clock):
    known, added = recorder([], Interval("1 minute"), key="known"), []
    old = start(known)
    with start(known, recorder(added, Interval("1 minute"), key="added")):
        clock.advance("1 minute")
    clock.advance("30 seconds")
    start(known).shutdown()  # nor does an old node that starts later
    clock.advance("1 minute")
    assert states(old, "added") == ["succeeded"] * 2
    assert old.health().ok

    start(known, recorder(added, Interval("1 minute"), key="added"))
    assert minutes(added) == [0, 1, 2]


@pytest.mark.parametrize("hook", ["fetch_all_batches", "process_batch", "commit_batch", "on_start"])
def test_what_a_failing_hook_built_is_freed(start, clock, hook):
    class Huge(list):
        pass

    references = []

    def hog(*_):
        huge = Huge(range(100_000))
        references.append(weakref.ref(huge))
        raise ValueError("too much")

    work = batch_job([1], schedule=Interval("1 minute"), **{hook: hog})
    scheduler = start(work, retries=0)
    clock.advance("2 minutes")
    assert states(scheduler, "work") == ["failed"] * 3
    gc.collect()
    assert [reference() is None for reference in references] == [True] * 3


def test_a_run_that_uses_up_its_retries_fails_alone(start, clock):
    errors = [OSError("down")] * 3
    flaky = job(lambda: errors and fail(errors.pop()), "flaky", Interval("1 minute"), retries=2)
    scheduler = start(flaky)
    clock.advance("2 minutes")
    assert states(scheduler, "flaky") == ["failed", "succeeded", "succeeded"]
