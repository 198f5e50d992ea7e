import pytest
from sqlalchemy import select

from batchjobs import BatchResult, Interval, current_run, job
from batchjobs.store import Store, schema
from tests.support import T0, batch_job, recorder, states


@pytest.fixture
def stored(store_url):
    def stored(column):
        store = Store(store_url, "test")
        with store.read() as tx:
            values = [value for (value,) in tx.rows(select(column))]
        store.close()
        return values

    return stored


def test_succeeded_batches_go_when_the_run_ends(start, clock, stored):
    work = batch_job(range(2500), lambda self, batch: BatchResult.drop() if batch == 2497 else None)
    start(work, max_dropped=1).run_now(work).wait(30)
    clock.advance()
    assert "\n".join(stored(schema.chunks.c.texts)).split() == ["2498", "2499"]
    assert stored(schema.setbacks.c.text) == ["2497"]


def test_successes_cannot_push_out_failures(start, clock):
    def first_fails():
        assert current_run().scheduled_at != T0

    flaky = job(first_fails, schedule=Interval("1 minute"), retries=0)
    scheduler = start(flaky, framework={"history-runs": 3})
    clock.advance("630 seconds")
    assert states(scheduler, flaky) == ["failed", "succeeded", "succeeded", "succeeded"]


def test_old_runs_go_with_their_plans_but_the_last_and_the_unfinished_stay(start, clock, stored):
    mended = []
    work = batch_job(range(3), lambda self, batch: None if mended else BatchResult.drop())
    scheduler = start(work, recorder([], takes="90 days"), max_dropped=1)
    failed = scheduler.run_now(work).wait(10)
    clock.advance("31 days")
    mended.append(True)
    scheduler.run_now(work).wait(10)
    clock.advance("31 days")
    assert scheduler.retry(failed.id).wait(10).succeeded == 3  # age alone loses no work
    scheduler.run_now("tick")
    clock.advance("31 days")
    assert (states(scheduler, work), states(scheduler, "tick")) == (["succeeded"], ["running"])
    assert stored(schema.chunks.c.plan) == stored(schema.setbacks.c.plan) == []


def test_pruned_history_lets_no_slot_run_again(start, clock):
    slots = []
    tick = recorder(slots, Interval("1 minute"))
    with start(tick, framework={"history-runs": 1}):
        clock.advance("5 minutes")
    clock.jump("-5 minutes")
    start(tick)
    clock.advance("6 minutes")
    assert len(slots) == len(set(slots)) == 7


def test_a_run_is_kept_for_as_long_as_its_handle(start, clock):
    scheduler = start(recorder([], Interval("1 day")), framework={"history-runs": 2})
    handles = scheduler.backfill("tick", "2029-12-20", "2029-12-29")
    clock.advance("1 minute")
    assert [handle.wait(30).state for handle in handles] == ["succeeded"] * 10
    del handles
    clock.advance("2 hours")
    assert len(scheduler.runs("tick")) == 2
