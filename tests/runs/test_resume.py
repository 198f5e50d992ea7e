import threading

import pytest

from batchjobs import BatchResult, NotFoundError, OperationError, current_run, job
from tests.support import batch_job, eventually, fail, seconds, states


def test_a_shutdown_resumes_with_the_same_plan_ids_and_attempts(start, clock):
    calls, fetches = [], []

    def process(self, batch):
        calls.append((batch, self.run.attempt, self.run.batch_id))
        self.run.count("calls")
        return BatchResult.retry() if batch == 0 and self.run.attempt == 1 else None

    work = batch_job(lambda self: fetches.append(1) or range(4), process)
    with start(work, batch_interval="1s") as first:
        run_id = first.run_now(work).id
        clock.advance(1)
    assert first.run(run_id).state == "interrupted"
    second = start(work)
    clock.advance(10)
    info = second.run(run_id)
    assert (info.state, info.counts, fetches) == ("succeeded", {"calls": 5}, [1])
    assert [call[:2] for call in calls] == [(0, 1), (1, 1), (2, 1), (3, 1), (0, 2)]
    assert calls[0][2] == calls[4][2]


def test_a_wait_outlasts_a_restart(start, clock):
    times = []

    def process(self, batch):
        times.append(clock.now())
        return BatchResult.wait("1 hour") if len(times) == 1 else None

    work = batch_job([1], process)
    with start(work) as first:
        first.run_now(work)
        clock.advance(60)
    start(work)
    clock.advance("2 hours")
    assert seconds(times) == [0, 3600]


def test_a_pending_commit_resumes_without_the_batch(start, clock):
    log = []

    def commit(self, batch, result):
        log.append("commit")
        assert self.run.attempt > 1

    work = batch_job([1], lambda self, batch: log.append("process"), commit_batch=commit)
    with start(work) as first:
        first.run_now(work)
        clock.advance()
    second = start(work)
    clock.advance(10)
    assert (log, states(second, work)) == (["process", "commit", "commit"], ["succeeded"])


def test_a_hook_that_returns_early_on_cancelled_has_not_finished(start, clock):
    finished = []

    def process(self, batch):
        self.run.sleep(10)
        if not self.run.cancelled:
            finished.append(batch)

    work = batch_job([1, 2], process)
    with start(work) as first:
        first.run_now(work)
        clock.advance(15)
    start(work)
    clock.advance(10)
    assert finished == [1, 2]


def test_a_run_that_cannot_resume_goes_on_through_a_shutdown(start, hang):
    done = []
    work = batch_job([(1,), (2,)], lambda self, batch: hang() or done.append(batch))
    scheduler = start(work)
    scheduler.run_now(work)
    hang.reached()
    stopping = threading.Thread(target=scheduler.shutdown)
    stopping.start()
    eventually(lambda: not scheduler.health().ok)
    hang.release.set()
    stopping.join()
    assert (done, states(scheduler, work)) == ([(1,), (2,)], ["succeeded"])


def test_a_hung_batch_is_abandoned_at_the_deadline_and_alone_repeated(start, hang):
    calls = []
    work = batch_job(
        range(3), lambda self, b: calls.append(b) or (hang() if calls == [0, 1] else None)
    )
    first = start(work, checkpoint_interval="1 hour")
    first.run_now(work)
    hang.reached()
    first.shutdown(timeout=1)
    assert states(first, work) == ["interrupted"]
    second = start(work)
    eventually(lambda: states(second, work) == ["succeeded"])
    assert calls == [0, 1, 1, 2]


def test_a_clean_stop_hands_the_run_to_another_node(start, clock):
    work = batch_job(range(3))
    first = start(work, batch_interval="1 hour")
    run_id = first.run_now(work).id
    clock.advance()
    second = start(work)
    first.shutdown()
    clock.advance()
    assert second.run(run_id).state == "succeeded"


def test_a_batch_that_no_longer_decodes_fails_the_run_and_keeps_the_plan(start, clock):
    done = []
    old = batch_job(["a", "b"], lambda self, batch: done.append(batch), batch_type=str)
    with start(old, batch_interval="1 hour") as first:
        run_id = first.run_now(old).id
        clock.advance()
    with start(batch_job([], batch_type=int)) as second:
        assert "no longer fits" in second.run(run_id).reason
    assert start(old).retry(run_id).wait(10).state == "succeeded"
    assert done == ["a", "b"]


def test_retry_runs_what_was_dropped_or_never_reached_under_the_same_ids(start, clock):
    ids, done, broken = {}, [], {3, 1200, 1700}

    def process(self, batch):
        assert ids.setdefault(batch, self.run.batch_id) == self.run.batch_id
        return fail(ValueError(f"bad {batch}")) if batch in broken else done.append(batch)

    scheduler = start(batch_job(range(3500), process), retries=0, max_dropped=3)
    first = scheduler.run_now("work", {"a": 1}).wait(30)
    clock.advance()
    dropped = scheduler.dropped(first.id)
    assert [(d.batch, d.error) for d in dropped] == [
        (n, f"ValueError: bad {n}") for n in sorted(broken)
    ]
    assert "in process" in dropped[0].traceback
    broken.clear()
    done.clear()
    second = scheduler.retry(first.id).wait(30)
    assert (second.state, second.retry_of) == ("succeeded", first.id)
    assert done == [3, 1200, *range(1700, 3500)]
    with pytest.raises(OperationError, match=f"{second.id} has already retried it"):
        scheduler.retry(first.id)


def test_retry_of_more_drops_than_one_page(start):
    done, broken = [], [True]
    work = batch_job(
        range(2400), lambda s, b: BatchResult.drop() if broken and b % 2 else done.append(b)
    )
    scheduler = start(work, max_dropped=1100)
    first = scheduler.run_now(work).wait(30)
    assert len(scheduler.dropped(first.id)) == 1100
    broken.clear()
    scheduler.retry(first.id).wait(30)
    assert sorted(done) == list(range(2400))


def test_retry_of_a_run_without_a_plan_starts_afresh_with_its_data(start):
    seen = []

    def flaky():
        seen.append(dict(current_run().data))
        assert len(seen) > 1

    scheduler = start(job(flaky, retries=0))
    failed = scheduler.run_now("flaky", {"day": 3}).wait(10)
    assert scheduler.retry(failed.id).wait(10).state == "succeeded"
    assert seen == [{"day": 3}] * 2


def test_retry_refuses_what_would_repeat_work(start):
    unstorable = batch_job([(1,), (2,)], lambda s, b: BatchResult.drop() if b == (2,) else None)
    scheduler = start(unstorable, batch_job([1], key="fine"))
    failed = scheduler.run_now("work").wait(10)
    assert scheduler.dropped(failed.id)[0].batch == "(2,)"
    with pytest.raises(OperationError, match="would be repeated"):
        scheduler.retry(failed.id)
    with pytest.raises(OperationError, match="its state is succeeded"):
        scheduler.retry(scheduler.run_now("fine").wait(10).id)
    with pytest.raises(NotFoundError):
        scheduler.retry("nothing")


def test_a_commit_that_returns_early_on_cancelled_is_still_owed(start, clock):
    log = []

    def commit(self, batch, result):
        self.run.sleep(10)
        if not self.run.cancelled:
            log.append("commit")

    work = batch_job([1], lambda self, batch: log.append("process"), commit_batch=commit)
    with start(work) as first:
        first.run_now(work)
        clock.advance(5)
    start(work)
    clock.advance(10)
    assert log == ["process", "commit"]


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("recover", ["restart", "no"])
def test_a_run_cut_off_in_on_run_end_is_not_done_again(start, hang, recover):
    done, ends = [], []

    def on_run_end(self, info):
        ends.append(info.state)
        if len(ends) == 1:
            hang()

    work = batch_job([1, 2], lambda self, batch: done.append(batch), on_run_end=on_run_end)
    first = start(work, recover=recover)
    first.run_now(work)
    hang.reached()
    first._node.store.backend.vanish(first._node.id)  # to others, it is dead
    second = start(work, recover=recover)
    eventually(lambda: states(second, work) == ["succeeded"])
    assert (done, ends) == ([1, 2], ["succeeded", "succeeded"])
