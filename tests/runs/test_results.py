"""Batches' results, `finish_run`, and counts."""

import dataclasses
from datetime import date
from decimal import Decimal

import pytest

from batchjobs import BatchProcessActor, BatchResult, OperationError, job
from batchjobs.model.json import as_json
from batchjobs.store import schema
from batchjobs.testing import run_job
from tests.support import batch_job, eventually, fail


@dataclasses.dataclass
class Totals:
    amount: Decimal
    last: date


class Revenue(BatchProcessActor[int]):
    def fetch_all_batches(self):
        return range(1, 4)

    async def process_batch(self, batch) -> "BatchResult[Totals] | None":
        return BatchResult.success(Totals(Decimal("9.90") * batch, date(2030, 1, batch)))

    def finish_run(self) -> Totals:
        parts = list(self.run.results())
        return Totals(sum(part.amount for part in parts), parts[-1].last)


def squares(count, process=None, **members):
    def square(self, batch):
        return (process and process(self, batch)) or BatchResult.success(batch * batch)

    members = {"finish_run": lambda self: list(self.run.results())} | members
    return batch_job(range(count), square, **members)


def test_results_have_their_declared_types(start):
    scheduler, heard = start(Revenue), []
    scheduler.subscribe(heard.append)
    info = scheduler.run_now(Revenue).wait(30)
    expected = Totals(Decimal("59.40"), date(2030, 1, 3))
    assert info.result == run_job(Revenue).result == expected
    assert scheduler.runs()[0].result == scheduler.job(Revenue).last_run.result == expected
    assert eventually(lambda: [e.run.result for e in heard if e.kind == "run-ended"]) == [expected]
    assert [part.amount for part in scheduler.results(info.id)][1] == Decimal("19.80")
    assert as_json(info)["result"] == {"amount": "59.40", "last": "2030-01-03"}


def test_there_is_one_for_each_batch_in_plan_order_through_retries_and_restarts(start, clock):
    def flaky(self, batch):
        if batch % 7 == 0 and self.run.attempt == 1:
            raise OSError

    work = squares(1200, flaky)
    scheduler = start(work, batch_interval="10ms", concurrency=3)
    handle = scheduler.run_now(work)
    clock.advance("2s")
    assert 0 < scheduler.run(handle.id).succeeded < 1200
    scheduler.shutdown()
    scheduler = start(work, concurrency=2)
    clock.advance("1 hour")
    assert scheduler.run(handle.id).result == [n * n for n in range(1200)]


def test_a_retry_finishes_the_whole_piece_of_work(start):
    broken, ends = {1, 3}, []

    def process(self, batch):
        self.run.count("money", Decimal("9.90"))
        if batch in broken:
            raise OSError("down")

    def on_run_end(self, info):
        ends.append(([d.batch for d in self.run.dropped()], list(self.run.results())))

    work = squares(5, process, on_run_end=on_run_end)
    scheduler = start(work, retries=0)
    first = scheduler.run_now(work).wait(30)
    broken.remove(3)
    second = scheduler.retry(first.id).wait(30)
    broken.clear()
    third = scheduler.retry(second.id).wait(30)
    assert (first.result, second.result, third.result) == (None, None, [0, 1, 4, 9, 16])
    assert ends == [([1, 3], [0, 4, 16]), ([1], [0, 4, 9, 16]), ([], third.result)]
    assert str(third.counts["money"]) == "49.50"
    assert list(scheduler.results(first.id)) == list(scheduler.results(third.id)) == third.result


def test_a_batch_sees_the_results_that_are_not_yet_written():
    def process(self, batch):
        return BatchResult.success([len(list(self.run.results())), self.run.counts.get("n", 0)])

    info = run_job(squares(3, process, commit_batch=lambda self, *_: self.run.count("n")))
    assert info.result == [[0, 0], [1, 1], [2, 2]]


def test_none_is_a_result_and_no_value_is_none():
    outcomes = [BatchResult.success(None), BatchResult.success(), BatchResult.success(0)]
    assert run_job(squares(3, lambda self, batch: outcomes[batch])).result == [None, 0]


def test_a_value_is_kept_as_it_was_when_returned():
    shared = []

    def process(self, batch):
        shared.append(batch)
        return BatchResult.success(shared)

    assert run_job(squares(2, process)).result == [[0], [0, 1]]


@pytest.mark.parametrize("value", ["\x00", "\udcff", "a\nb", 10**30, float("inf"), {"": [None]}])
def test_odd_values_come_back(start, value):
    work = squares(6, lambda self, batch: BatchResult.success(value))
    assert start(work).run_now(work).wait(30).result == [value] * 6


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (Decimal(1), "-> BatchResult[YourType]"),
        ((1, 2), "a tuple as a list"),
        ({1: 2}, "does not come back"),
        (object(), "does not fit"),
        ("é" * 600_000, "over 1 MB"),
    ],
    ids=["decimal", "tuple", "key", "object", "large"],
)
def test_a_result_that_cannot_be_kept_fails_the_run_at_once(value, said):
    info = run_job(squares(3, lambda self, batch: BatchResult.success(value)))
    assert (info.state, info.succeeded, info.retried) == ("failed", 0, 0)
    assert said in info.reason
    info = run_job(squares(1, finish_run=lambda self: value))
    assert info.state == "failed" and "in finish_run" in info.reason


def test_finish_run_is_retried_and_then_a_retry_does_nothing_else(start, clock):
    processed, attempts = [], []

    def finish_run(self):
        attempts.append(self.run.attempt)
        assert len(attempts) > 3, "the mail server is down"
        return sum(self.run.results())

    work = squares(3, lambda self, batch: processed.append(batch), finish_run=finish_run)
    scheduler = start(work, retries=1)
    first = scheduler.run_now(work)
    clock.advance("1 hour")
    assert "finish_run failed: AssertionError: the mail" in first.wait(30).reason
    second = scheduler.retry(first.id)
    clock.advance("1 hour")
    assert (second.wait(30).result, attempts, processed) == (5, [1, 2, 1, 2], [0, 1, 2])
    with pytest.raises(OperationError):
        scheduler.retry(second.id)


def test_finish_run_is_called_for_an_empty_plan_and_again_after_a_shutdown(start, clock):
    work = squares(0, finish_run=lambda self: self.run.sleep(60) or "done")
    scheduler = start(work)
    handle = scheduler.run_now(work)
    clock.advance("1s")
    scheduler.shutdown()
    assert scheduler.run(handle.id).state == "interrupted"
    scheduler = start(work)
    clock.advance("2 minutes")
    assert scheduler.run(handle.id).result == "done"


def test_a_result_waits_with_its_commit_through_a_restart(start, clock):
    given = []

    def commit_batch(self, batch, result):
        given.append(result.value)
        assert len(given) > 1

    work = squares(
        1,
        lambda self, batch: self.run.count("n") or BatchResult.success("kept"),
        commit_batch=commit_batch,
    )
    scheduler = start(work)
    handle = scheduler.run_now(work)
    clock.advance()
    scheduler.shutdown()
    scheduler = start(work)
    clock.advance("1 hour")
    info = scheduler.run(handle.id)
    assert (info.result, info.counts, given) == (["kept"], {"n": 1}, ["kept", "kept"])


def test_a_restart_from_the_fetch_forgets_the_first_results(start, clock):
    work = squares(4, lambda self, batch: self.run.count("n"))
    scheduler = start(work, batch_interval="1s")
    handle = scheduler.run_now(work)
    clock.advance("2.5s")
    scheduler.shutdown()
    scheduler = start(squares(1, lambda self, batch: self.run.count("n")), recover="restart")
    clock.advance("1 hour")
    assert (scheduler.run(handle.id).result, scheduler.run(handle.id).counts) == ([0], {"n": 1})


def test_a_run_that_began_without_finish_run_gives_no_partial_total(start, clock):
    scheduler = start(batch_job(range(4)), batch_interval="1s")
    handle = scheduler.run_now("work")
    clock.advance("1.5s")
    scheduler.shutdown()
    scheduler = start(squares(4))
    clock.advance("1 hour")
    assert "would lack 2 batches" in scheduler.run(handle.id).reason


def test_a_plain_job_keeps_only_what_it_gives_as_a_result():
    def rate() -> BatchResult[Decimal]:
        return BatchResult.success(Decimal("1.10"))

    assert run_job(job(rate)).result == Decimal("1.10")
    assert run_job(job(lambda: "a token", key="login")).result is None


def test_faces_show_a_result_without_its_secrets(start):
    work = squares(0, finish_run=lambda self: {"url": f"x?k={self.run.data['token']}"})
    info = start(work).run_now(work, {"token": "hunter2hunter2"}).wait(30)
    assert info.result == {"url": "x?k=hunter2hunter2"}
    assert as_json(info)["result"] == {"url": "x?k=***"}
    assert "hunter2" not in repr(info)
    work = squares(
        0, key="login", finish_run=lambda self: {self.run.data["token"]: 1, "password": "fresh-one"}
    )
    info = start(work).run_now(work, {"token": "hunter2hunter2"}).wait(30)
    assert as_json(info)["result"] == {"***": 1, "password": "***"}


def test_a_dropped_batch_stays_masked_once_its_secret_is_rotated(start):
    work = batch_job(
        lambda self: [self.run.data["token"]], lambda *_: BatchResult.drop(), batch_type=str
    )
    scheduler = start(work, data={"token": "hunter2hunter2"})
    run = scheduler.run_now(work).wait(30)
    scheduler.shutdown()
    scheduler = start(work, data={"token": "another-secret"})
    assert as_json(scheduler.dropped(run.id))[0]["batch"] == "***"


def test_results_are_deleted_with_the_last_run_that_needs_them(start, clock):
    broken = [1]
    work = squares(3, lambda self, batch: batch in broken and BatchResult.drop())
    scheduler = start(work, framework={"history-runs": 1})
    first = scheduler.run_now(work).wait(30).id
    broken.clear()
    assert scheduler.retry(first).wait(30).result == [0, 1, 4]
    for _ in range(3):
        last = scheduler.run_now(work).wait(30).id

    def rows():
        clock.advance("1 hour")
        with scheduler._node.store.read() as tx:
            return len(tx.rows(ALL_RESULTS))

    eventually(lambda: rows() == 3)
    assert list(scheduler.results(last)) == [0, 1, 4]


ALL_RESULTS = schema.results.select()


def test_counts_are_exact():
    def process(self, batch):
        self.run.count("tenths", 0.1)
        self.run.count("money", Decimal("9.90"))
        self.run.count("whole", 2**60 + 1)

    counts = run_job(batch_job(range(3), process)).counts
    assert counts == {"tenths": 0.3, "money": Decimal("29.70"), "whole": 3 * (2**60 + 1)}


def test_an_attempt_that_raises_counts_nothing_but_its_recovery_does():
    def process(self, batch):
        self.run.count("rows", 10)
        if batch == 2 or self.run.attempt == 1:
            raise OSError

    def recover(self, batch, error):
        self.run.count("errors")
        raise error

    info = run_job(batch_job(range(3), process, batch_recover=recover), settings={"retries": 1})
    assert info.counts == {"rows": 20, "errors": 4}


def test_the_part_that_was_done_before_a_narrowed_retry_counts():
    def process(self, batch):
        self.run.count("rows")
        return BatchResult.retry(batch[1:]) if batch[1:] else None

    assert run_job(batch_job([[1, 2, 3]], process, batch_type=list[int])).counts == {"rows": 3}


def test_a_batch_whose_commit_fails_for_good_gives_nothing():
    work = squares(
        1, lambda self, batch: self.run.count("n"), commit_batch=lambda *_: fail(OSError())
    )
    assert run_job(work).counts == {}


def test_no_checkpoint_has_a_count_without_its_batch(start, hang):
    work = batch_job(
        range(20),
        lambda self, batch: self.run.count("n"),
        commit_batch=lambda self, batch, result: batch == 0 and hang(),
    )
    scheduler = start(work, concurrency=2, checkpoint_interval=0)
    handle = scheduler.run_now(work)
    eventually(lambda: scheduler.run(handle.id).succeeded == 19)
    assert scheduler.run(handle.id).counts == {"n": 19}
    hang.release.set()
    assert handle.wait(30).counts == {"n": 20}
