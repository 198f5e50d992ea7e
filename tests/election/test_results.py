"""Results and receipts when each node has a store of its own."""

from decimal import Decimal

import sqlalchemy

from batchjobs import Interval
from tests.election.test_election import has_adopted, has_run
from tests.support import batch_job, eventually


def test_the_previous_result_reaches_each_next_leader(join, clock):
    seen = []

    def finish_run(self) -> Decimal:
        seen.append(self.run.previous_result)
        return (self.run.previous_result or 0) + Decimal("9.90")

    work = batch_job([1], key="tick", schedule=Interval("1h"), finish_run=finish_run)
    with join(work) as first:
        has_run(first)
    for _ in range(2):
        with join(work) as successor:
            has_adopted(successor)
            clock.advance("1h")
            has_run(successor)
    assert seen == [None, Decimal("9.90"), Decimal("19.80")]


def test_a_previous_result_too_large_for_the_gate_fails_the_run_that_reads_it(join, clock):
    def finish_run(self):
        return self.run.previous_result or "x" * 40_000

    work = batch_job([1], key="tick", schedule=Interval("1h"), finish_run=finish_run)
    with join(work) as first:
        has_run(first)
    has_adopted(second := join(work, tick={"retries": 0}))
    clock.advance("1h")
    (run,) = eventually(lambda: [run for run in second.runs("tick") if run.state.finished])
    assert run.state == "failed" and "30 kB" in run.reason


def test_a_job_with_a_transaction_is_refused_before_its_first_batch(join):
    engine, done = sqlalchemy.create_engine("sqlite:///bank.db"), []
    work = batch_job(
        [1], lambda self, batch: done.append(batch), batch_transaction=lambda self: engine.begin()
    )
    info = join(work).run_now(work).wait(30)
    assert (info.state, done) == ("failed", [])
    assert "batch_transaction cannot go with leader-election" in info.reason
    assert sqlalchemy.inspect(engine).get_table_names() == []
