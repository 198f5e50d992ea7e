"""Writes that outlast the lease, or whose answer never comes."""

import threading
from datetime import timedelta

import pytest

from batchjobs import Once, StoreError
from batchjobs.executors.live_run import LiveRun
from batchjobs.model.lease import Lease
from batchjobs.store import Store
from batchjobs.store.ledger import StoreLedger
from batchjobs.supervisor.cluster import takeover
from batchjobs.supervisor.dispatch.claim_cycle import ClaimCycle
from tests.support import T0, batch_job, eventually, fail, minutes, recorder, states


@pytest.fixture
def overdue(monkeypatch):
    overdue = threading.Event()
    monkeypatch.setattr(Lease, "overdue", property(lambda _: overdue.is_set()))
    return overdue


@pytest.mark.parametrize("after_crashes", [False, True])
def test_no_batch_follows_a_write_that_outlasted_the_lease(
    start, monkeypatch, overdue, after_crashes
):
    done, stalled, write, begin = [], [], StoreLedger.write, LiveRun.start

    def stall(ledger, checkpoint):
        # After crashes, the last write before a batch is the record of its attempt.
        if done == [0] and not stalled and (checkpoint.setbacks or not after_crashes):
            stalled.append(overdue.set())
        return write(ledger, checkpoint)

    def start_run(run):
        run.state.is_suspect = after_crashes
        begin(run)

    monkeypatch.setattr(StoreLedger, "write", stall)
    monkeypatch.setattr(LiveRun, "start", start_run)
    work = batch_job(range(2), lambda self, batch: done.append(batch))
    scheduler = start(work, checkpoint_interval=0)
    handle = scheduler.run_now(work)
    eventually(lambda: 1 in done or [a.doing for a in scheduler.job(work).actors] == ["on hold"])
    assert done == [0]
    overdue.clear()
    assert (handle.wait(10).state, done) == ("succeeded", [0, 1])


def test_a_node_whose_lease_runs_out_on_its_way_into_a_transaction_starts_no_run(
    start, clock, monkeypatch, overdue
):
    """The others may have forgotten it by then, and would not free the run if it died."""
    scheduler, write = start(recorder([], Once(T0 + timedelta(minutes=1)))), Store.write

    def stall(store, **options):
        if threading.current_thread().name == "batchjobs-dispatcher":
            overdue.set()
        return write(store, **options)

    monkeypatch.setattr(Store, "write", stall)
    clock.advance("1 minute")
    assert overdue.is_set()
    assert states(scheduler, "tick") == []


@pytest.mark.parametrize("further_errors", [0, 2])
def test_a_shutdown_hands_over_a_run_whose_claim_was_never_answered(
    start, clock, monkeypatch, further_errors
):
    slots, claimed, visit = [], threading.Event(), ClaimCycle.commit
    errors, free = [StoreError("and again")] * further_errors, takeover.leave
    tick = recorder(slots, Once(T0 + timedelta(minutes=1)), recover="no")
    first = start(tick)

    def lose_the_answer(*arguments):
        visit(*arguments)
        claimed.set()
        raise StoreError("the connection was cut")

    def fail_at_first(*arguments):
        return fail(errors.pop()) if errors else free(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ClaimCycle, "commit", lose_the_answer)
        patch.setattr(takeover, "leave", fail_at_first)
        clock.advance("1 minute")
        assert claimed.wait(10)
        first.shutdown()
    assert states(first, "tick") == ["interrupted"]
    assert (states(start(tick), "tick"), minutes(slots)) == (["succeeded"], [1])
