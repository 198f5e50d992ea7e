import asyncio
import contextlib
import gc
import weakref

import pykka
import pytest
from pydantic import SecretStr
from sqlalchemy import update

from batchjobs import BatchProcessActor, BatchSettings, Interval, StoreError, job
from batchjobs.store import Store, schema
from batchjobs.supervisor.dispatch.claim_cycle import ClaimCycle
from tests.support import batch_job, eventually, fail, minutes, recorder, states


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error",
    [
        SystemExit(1),
        KeyboardInterrupt(),
        asyncio.CancelledError(),
        GeneratorExit(),
        Unprintable(),
        ValueError("\0 \udcff " + "x" * 1_000_000),
    ],
    ids=lambda error: type(error).__name__,
)
@pytest.mark.parametrize("is_async", [False, True])
def test_nothing_that_a_job_raises_harms_another(start, clock, error, is_async):
    async def raise_async():
        raise error

    slots, every_minute = [], Interval("1 minute")
    bad = job(raise_async if is_async else lambda: fail(error), key="bad", schedule=every_minute)
    scheduler = start(bad, recorder(slots, every_minute), retries=0)
    clock.advance("1 minute")
    assert states(scheduler, "bad") == ["failed", "failed"]
    assert type(error).__name__ in scheduler.runs("bad")[0].reason
    assert minutes(slots) == [0, 1]
    assert scheduler.health().ok


def test_a_failed_run_keeps_nothing_alive(start, clock):
    class Huge:
        pass

    references = []

    def hog():
        huge = Huge()
        references.append(weakref.ref(huge))
        raise ValueError

    start(job(hog, retries=0)).run_now("hog").wait(10)
    clock.advance()
    gc.collect()
    assert references[0]() is None


@contextlib.contextmanager
def failing_writes(monkeypatch):
    def refuse(self, **options):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", refuse)
        yield


def test_a_store_outage_costs_no_attempt_and_no_slot(start, clock, monkeypatch):
    slots, done = [], []
    work = batch_job(range(3), lambda self, batch: done.append(batch))
    scheduler = start(work, recorder(slots, Interval("1 minute")), batch_interval="50s", retries=0)
    handle = scheduler.run_now(work)
    clock.advance()
    with failing_writes(monkeypatch):
        clock.advance("110 seconds")
        assert (done, minutes(slots)) == ([0, 1], [0])
        assert "the disk is full" in scheduler.health().problems
        assert any("unclaimed" in problem for problem in scheduler.health().problems)
    clock.advance()
    assert handle.wait(10).state == "succeeded"
    assert (done, minutes(slots)) == ([0, 1, 2], [0, 1])
    assert scheduler.health().ok


def test_a_claim_whose_commit_seemed_to_fail_runs_once(start, clock, monkeypatch):
    slots, visit = [], ClaimCycle.commit
    start(recorder(slots, Interval("1 minute")))

    def lose_the_answer(self, *arguments):
        visit(self, *arguments)
        monkeypatch.undo()
        raise StoreError("the connection was dropped")

    monkeypatch.setattr(ClaimCycle, "commit", lose_the_answer)
    clock.advance("90 seconds")
    assert minutes(slots) == [0, 1]


def test_a_node_whose_token_changed_starts_and_records_nothing(start, clock, store_url):
    done = []
    work = batch_job(range(9), lambda self, batch: done.append(batch))
    scheduler = start(work, batch_interval="1s")
    run_id = scheduler.run_now(work).id
    clock.advance(1)
    store = Store(store_url, "test")
    with store.write() as tx:
        tx.run(update(schema.runs).values(token=schema.runs.c.token + 1, node="another"))
    store.close()
    clock.advance(60)
    info = scheduler.run(run_id)
    assert (info.state, info.node, info.succeeded) == ("running", "another", 2)
    assert done == [0, 1, 2]  # the one in flight, and no more


def test_an_overdue_lease_starts_no_batch_until_it_is_renewed(start, clock, monkeypatch):
    done = []
    work = batch_job(range(2), lambda self, batch: done.append(batch))
    scheduler = start(work, batch_interval="1s", framework={"lease": "300ms"})
    handle = scheduler.run_now(work)
    eventually(lambda: scheduler.run(handle.id).succeeded)
    with failing_writes(monkeypatch):
        eventually(lambda: any("overdue" in problem for problem in scheduler.health().problems))
        clock.advance(60)
        assert done == [0]
    assert handle.wait(10).state == "succeeded"


@pytest.mark.parametrize("name", ["Dispatcher", "Watcher", "Heartbeat", "Janitor"])
def test_a_framework_actor_that_dies_is_restarted(start, clock, monkeypatch, name):
    slots = []
    scheduler = start(recorder(slots, Interval("1 minute"), takes=10))
    (actor,) = pykka.ActorRegistry.get_by_class_name(name)
    with monkeypatch.context() as patch:
        patch.setattr(actor.actor_class, "take_turn", lambda self: fail(RuntimeError("a bug")))
        actor.tell(None)
        eventually(
            lambda: f"The {name.lower()} is down and restarting." in scheduler.health().problems
        )
        clock.advance(30)
    eventually(lambda: scheduler.health().ok)
    clock.advance(45)
    assert minutes(slots) == [0, 1]
    assert states(scheduler, "tick") == ["succeeded"] * 2


def test_secrets_reach_neither_log_nor_store(start, caplog, tmp_path):
    class Keyed(BatchSettings):
        api_key: SecretStr

    class Leaky(BatchProcessActor[int, Keyed]):
        def fetch_all_batches(self):
            return [1]

        def process_batch(self, batch):
            raise OSError(f"{self.settings.api_key.get_secret_value()} at db://u:hunter" + "2@h/x")

    scheduler = start(Leaky, retries=0, api_key="s3cr3t-value")
    info = scheduler.run_now(Leaky).wait(10)
    shown = f"{caplog.text} {info} {scheduler.dropped(info.id)}"
    assert "OSError" in shown
    assert "s3cr3t-value" not in shown
    assert "hunter2" not in shown
