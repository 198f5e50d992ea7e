import asyncio
import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from batchjobs import BatchResult, ScheduledJobActor, job
from batchjobs.testing import run_job, run_job_async
from tests.support import batch_job, fail


def scripted(batches, script, **members):
    """Each batch's attempts get the outcomes listed for it, and then succeed."""
    calls = []

    def process(self, batch):
        calls.append(batch)
        outcomes = script.get(str(batch), [])
        outcome = outcomes.pop(0) if outcomes else None
        return fail(outcome) if isinstance(outcome, BaseException) else outcome

    return batch_job(batches, process, **members), calls


def tally(info):
    return str(info.state), info.succeeded, info.dropped, info.retried


def test_an_empty_plan_succeeds():
    info = run_job(batch_job([]))
    assert (info.state, info.total) == ("succeeded", 0)


def test_a_failed_batch_goes_to_the_back():
    work, calls = scripted([1, 2, 3], {"1": [ValueError()]})
    assert tally(run_job(work)) == ("succeeded", 3, 0, 1)
    assert calls == [1, 2, 3, 1]


def test_it_is_dropped_after_its_retries():
    work, calls = scripted([1, 2], {"1": [ValueError("no")] * 9})
    info = run_job(work, settings={"retries": 2})
    assert tally(info) == ("failed", 1, 1, 2)
    assert calls == [1, 2, 1, 1]
    assert info.reason == "1 of 2 batches were dropped; the last: ValueError: no"


def test_block_retries_in_place_and_then_fails_the_run():
    work, calls = scripted([1, 2, 3], {"1": [ValueError()], "2": [ValueError()] * 9})
    info = run_job(work, settings={"retries": 1, "on-failure": "block"})
    assert tally(info) == ("failed", 1, 1, 2)
    assert calls == [1, 1, 2, 2]


def test_max_dropped_keeps_the_rest():
    work, calls = scripted([1, 2, 3, 4], {"1": [BatchResult.drop()], "3": [BatchResult.drop()]})
    assert tally(run_job(work, settings={"max-dropped": 2})) == ("failed", 1, 2, 0)
    assert calls == [1, 2, 3]


def test_wait_keeps_the_order_and_costs_no_attempt():
    work, calls = scripted([1, 2], {"1": [BatchResult.wait("1 hour")] * 3})
    assert tally(run_job(work, settings={"retries": 0})) == ("succeeded", 2, 0, 0)
    assert calls == [1, 1, 1, 1, 2]


def test_many_setbacks_are_each_retried_once():
    def process(self, batch):
        self.run.count(f"attempt {self.run.attempt}")
        return BatchResult.retry() if batch % 2 and self.run.attempt == 1 else None

    info = run_job(batch_job(range(3000), process))
    assert tally(info) == ("succeeded", 3000, 0, 1500)
    assert info.counts == {"attempt 1": 3000, "attempt 2": 1500}


def test_batch_id_lasts_through_retries_and_changes_with_the_content():
    seen = []

    def process(self, batch):
        seen.append((self.run.batch_id, list(batch)))
        batch.append(99)  # must not reach the next attempt
        return [BatchResult.retry(), BatchResult.retry([2]), None][self.run.attempt - 1]

    work = batch_job([[1, 2]], process, batch_type=list[int])
    run_job(work)
    run_job(work)
    ids, contents = zip(*seen, strict=True)
    assert contents[:3] == ([1, 2], [1, 2], [2])
    assert ids[0] == ids[1]
    assert len(set(ids)) == 4


@pytest.mark.parametrize(
    ("recover", "expected"),
    [
        (lambda self, batch, error: None, ("failed", 0, 1, 3)),
        (lambda self, batch, error: BatchResult.success(), ("succeeded", 1, 0, 0)),
        (lambda self, batch, error: BatchResult.drop("bad"), ("failed", 0, 1, 0)),
        (lambda self, batch, error: fail(KeyError()), ("failed", 0, 1, 3)),
        (lambda self, batch, error: "nonsense", ("failed", 0, 1, 0)),
    ],
)
def test_batch_recover_decides(recover, expected):
    work, _ = scripted([1], {"1": [ValueError()] * 9}, batch_recover=recover)
    assert tally(run_job(work)) == expected


def test_another_return_value_counts_as_processed_and_fails_the_run():
    work, calls = scripted([1, 2], {"1": [False]})
    info = run_job(work)
    assert (tally(info), calls) == (("failed", 1, 0, 0), [1])
    assert "must return None or a BatchResult, not bool" in info.reason


def test_a_commit_is_retried_without_the_batch():
    commits = []

    def commit(self, batch, result):
        commits.append((batch, result.kind))
        if batch == 1 and self.run.attempt < 3:
            raise OSError

    work, calls = scripted([1, 2], {"2": [BatchResult.drop()]}, commit_batch=commit)
    assert tally(run_job(work)) == ("failed", 1, 1, 2)
    assert calls == [1, 2]
    assert commits == [(1, "success")] * 3 + [(2, "drop")]


def test_a_commit_that_never_works_drops_its_batch():
    info = run_job(batch_job([1], commit_batch=lambda self, batch, result: fail(OSError("disk"))))
    assert tally(info) == ("failed", 0, 1, 3)
    assert "commit_batch failed: OSError: disk" in info.reason


def test_a_fetch_that_fails_midway_is_discarded_and_made_again():
    def fetch(self):
        yield from range(1500)
        if self.run.attempt == 1:
            raise OSError

    work, calls = scripted(fetch, {})
    assert tally(run_job(work)) == ("succeeded", 1500, 0, 1)
    assert calls == list(range(1500))


@pytest.mark.parametrize(
    ("fetch", "reason"),
    [
        (lambda self: fail(OSError("down")), "fetch_all_batches failed: OSError: down"),
        (lambda self: None, "must return or yield batches, not NoneType"),
        (lambda self: "abc", "must return or yield batches, not str"),
        (lambda self: {"a": [1]}, "must return or yield batches, not dict"),
    ],
)
def test_a_fetch_that_cannot_work_fails_the_run(fetch, reason):
    info = run_job(batch_job(fetch))
    assert (info.state, info.total) == ("failed", None)
    assert reason in info.reason


def test_hooks_come_in_order_on_the_calling_thread():
    log = []

    def note(name, result=None):
        return lambda self, *args: log.append((name, threading.current_thread())) or result

    hooks = {name: note(name) for name in ("on_start", "commit_batch", "on_run_end", "on_stop")}
    run_job(batch_job(note("fetch", [1]), note("process"), **hooks))
    order = ["on_start", "fetch", "process", "commit_batch", "on_run_end", "on_stop"]
    assert log == [(name, threading.current_thread()) for name in order]


def test_a_failing_on_start_fails_the_run_and_a_failing_on_run_end_is_noted():
    info = run_job(batch_job([1], on_start=lambda self: fail(SystemExit(3))))
    assert (info.state, info.reason) == ("failed", "on_start failed: SystemExit: 3")
    info = run_job(batch_job([1], on_run_end=lambda self, info: fail(KeyError("k"))))
    assert (info.state, info.reason) == ("succeeded", "on_run_end failed: KeyError: 'k'")


def test_a_plain_job_is_retried():
    class Flaky(ScheduledJobActor):
        def execute(self):
            self.run.count("attempt", self.run.attempt)
            assert self.run.attempt == 3

    info = run_job(Flaky)
    assert (info.state, info.counts) == ("succeeded", {"attempt": 3})


def test_raise_errors():
    with pytest.raises(ZeroDivisionError):
        run_job(job(lambda: 1 / 0, key="divide"), raise_errors=True)


def test_run_job_gives_the_times_it_was_given():
    slot = datetime(2030, 7, 1, 9, tzinfo=ZoneInfo("Europe/London"))
    seen = []
    work = batch_job(
        lambda self: seen.extend([self.run.scheduled_at, self.run.previous_success]) or []
    )
    run_job(work, scheduled_at=slot, previous_success=slot.replace(month=1))
    assert [at.isoformat() for at in seen] == [
        "2030-07-01T09:00:00+01:00",
        "2030-01-01T09:00:00+00:00",
    ]


def test_async_hooks_run_on_the_callers_loop():
    loops = set()

    async def note(self, *args):
        loops.add(asyncio.get_running_loop())

    async def fetch(self):
        for number in range(2500):
            yield number
        await note(self)

    async def main():
        work = batch_job(fetch, note, on_start=note, on_stop=note)
        return await run_job_async(work), asyncio.get_running_loop()

    info, loop = asyncio.run(main())
    assert (info.succeeded, loops) == (2500, {loop})


def test_a_discarded_fetch_takes_its_counts_with_it():
    def fetch(self):
        self.run.count("rows", 3)
        return [1] if self.run.attempt > 1 else fail(OSError())

    assert run_job(batch_job(fetch)).counts == {"rows": 3}


def test_a_plain_job_cannot_pass_off_a_drop_as_success():
    assert run_job(job(BatchResult.drop)).state == "failed"


def test_a_delay_passed_as_the_batch_is_caught():
    work, calls = scripted([1], {"1": [BatchResult.retry("30s")]})
    assert "retry(after=...)" in run_job(work).reason
    assert calls == [1]


def test_run_job_gives_up_on_an_endless_wait():
    info = run_job(batch_job([1], lambda self, batch: BatchResult.wait("1 minute")))
    assert (info.state, "wait()" in info.reason) == ("failed", True)
