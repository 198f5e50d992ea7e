"""A write whose answer comes late, when the lease has run out."""

import threading

import pytest

from batchjobs.jobs.live_run import LiveRun
from batchjobs.store.ledger import StoreLedger
from batchjobs.supervisor.lease import Lease
from tests.support import batch_job, eventually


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

    def stall(ledger, progress, setbacks, *rest):
        # After crashes, the last write before a batch is the record of its attempt.
        if done == [0] and not stalled and (setbacks or not after_crashes):
            stalled.append(overdue.set())
        return write(ledger, progress, setbacks, *rest)

    def start_run(run):
        run.careful = after_crashes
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
