"""One job's trouble stops no other, and work that cannot go on says why."""

import contextlib
import sys
import threading
import tracemalloc
from datetime import timedelta

import pytest
from sqlalchemy import func, select, text, update

from batchjobs import BatchResult, Cron, Interval, Once, StoreError, current_run, job
from batchjobs.store import Store, schema
from batchjobs.store.tables import catalog
from batchjobs.supervisor import roster
from tests.support import T0, batch_job, eventually, minutes, recorder, states

EVERY_MINUTE = Interval("1 minute")


@pytest.fixture
def damage(store_url):
    def damage(table, **values):
        store = Store(store_url, "test")
        with store.write() as tx:
            tx.run(update(table).where(table.c.job == "bad").values(values))
            catalog.touch(tx, ["bad"])
            catalog.count_edit(tx)
        store.close()

    return damage


SPEC = Cron("* * * * *", time_zone="Europe/Paris").to_json().replace("Europe/Paris", "Mars/Olympus")
DAMAGE = {
    "a trigger's zone": (schema.triggers, {"spec": SPEC}),
    "a trigger": (schema.triggers, {"spec": "{"}),
    "a trigger's data": (schema.triggers, {"data": "[1]", "added": True}),
    "a slot": (schema.triggers, {"next_slot": 2**62}),
    "a run's zone": (schema.runs, {"zone": "Mars/Olympus"}),
    "a run's data": (schema.runs, {"data": "{"}),
    "a run's state": (schema.runs, {"state": "odd"}),
    "a run's slot": (schema.runs, {"scheduled_at": 2**62}),
    "a definition": (schema.jobs, {"definition": "{"}),
}


@pytest.mark.parametrize(("table", "values"), DAMAGE.values(), ids=DAMAGE)
def test_a_row_that_cannot_be_read_is_one_jobs_problem(start, clock, damage, table, values):
    slots, bad = [], recorder([], EVERY_MINUTE, key="bad")
    scheduler = start(bad, recorder(slots, EVERY_MINUTE))
    scheduler.pause_all()
    scheduler.run_now(bad)
    damage(table, **values)
    scheduler.resume_all()
    clock.advance("2 minutes")
    assert minutes(slots) == [0, 1, 2]
    (problem,) = scheduler.health().problems
    assert "bad" in problem
    assert {info.key for info in scheduler.jobs()} == {"bad", "tick"}
    assert len(scheduler.overview()) == 2 and scheduler.runs()
    scheduler.cancel_job("bad")
    scheduler.remove_job("bad")
    clock.advance()
    assert scheduler.health().ok


def test_a_jobs_zone_that_only_another_node_knows_is_kept(start, damage, store_url):
    scheduler = start(recorder([], key="bad"))
    damage(schema.jobs, zone="Mars/Olympus")
    scheduler.pause_job("bad")
    with contextlib.closing(Store(store_url, "test")) as store, store.read() as tx:
        assert str(catalog.load(tx, ["bad"])["bad"].zone) == "Mars/Olympus"


@pytest.mark.parametrize("progress", ["", '{"cursor": "x"}', "[]"])
def test_a_run_with_damaged_progress_fails_and_its_job_goes_on(start, clock, damage, progress):
    slots = []
    scheduler = start(recorder(slots, key="bad"), init={"start": False})
    handle = scheduler.run_now("bad")
    damage(schema.runs, progress=progress)
    scheduler.start()
    assert "progress cannot be read" in handle.wait(10).reason
    assert slots == []
    assert scheduler.run_now("bad").wait(10).state == "succeeded"


@pytest.mark.parametrize("n", [sys.float_info.max, -sys.float_info.max, 10**308])
def test_a_count_that_overflows_fails_its_run_alone(start, n):
    scheduler = start(batch_job(range(4), lambda self, batch: self.run.count("sum", n)))
    run = scheduler.run_now("work").wait(10)
    assert (run.state, run.succeeded, run.counts) == ("failed", 2, {"sum": n})
    assert "count('sum') is too large" in run.reason


def test_a_count_that_overflowed_in_format_1_keeps_its_plan(start, clock, damage, store_url):
    done = []
    work = batch_job(range(3), lambda self, batch: done.append(batch), key="bad")
    with start(work, batch_interval="1 minute") as first:
        run_id = first.run_now(work).id
        clock.advance()
    damage(schema.runs, progress=func.replace(schema.runs.c.progress, "{", '{"counts":{"n":null},'))
    scheduler = start(work)
    assert "counts cannot be read" in scheduler.run(run_id).reason
    assert scheduler.retry(run_id).wait(10).state == "succeeded"
    assert done == [0, 1, 2]


def test_held_runs_take_no_room_and_wait_for_it_when_resumed(start, clock):
    slots, done = [], []
    jobs = [batch_job(range(3), lambda self, _: done.append(self.run.key), key=k) for k in "ab"]
    scheduler = start(
        *jobs, recorder(slots), batch_interval="1s", framework={"max-concurrent-runs": 1}
    )
    for key in "ab":
        scheduler.run_now(key)
        clock.advance()
        scheduler.pause_job(key)
    assert scheduler.run_now("tick").wait(10).state == "succeeded"
    scheduler.resume_job("a"), clock.advance(), scheduler.resume_job("b")
    clock.advance("1 minute")
    assert done == list("abaabb")


@pytest.mark.parametrize(("schedule", "after"), [(Interval("1s"), "5s"), (Once(T0), "61s")])
def test_health_says_when_there_is_no_room(start, clock, schedule, after):
    hog = recorder([], key="hog", takes="1 hour")
    scheduler = start(hog, framework={"max-concurrent-runs": 1})
    handle = scheduler.run_now(hog)
    clock.advance()
    scheduler.add_job(recorder([], schedule))
    clock.advance()
    assert scheduler.health().ok
    clock.advance(after)
    assert "max-concurrent-runs (1)" in scheduler.health().problems[0]
    handle.cancel()
    clock.advance()
    assert scheduler.health().ok


def test_a_full_node_that_is_getting_on_is_healthy(start, clock):
    work = batch_job(range(100))
    options = {"batch_interval": "10s", "framework": {"max-concurrent-runs": 1}}
    scheduler = start(work, recorder([]), **options)
    scheduler.run_now(work), clock.advance(), scheduler.run_now("tick")
    clock.advance("5 minutes")
    assert (states(scheduler, "tick"), scheduler.health().ok) == (["queued"], True)


def test_run_timeout_counts_while_threads_hang(start, clock, hang):
    clock.patience = 0.02
    work = batch_job(range(50), lambda self, batch: hang())
    scheduler = start(work, process_timeout="1s", run_timeout="1 minute")
    handle = scheduler.run_now(work)
    clock.advance("2 minutes")
    assert "run-timeout" in handle.wait(10).reason


@pytest.mark.parametrize("run_on", ["one", "all"])
@pytest.mark.parametrize("schedule", [Interval("1 minute", anchor_time="00:00"), Cron("* * * * *")])
def test_a_clock_that_ran_ahead_shows_in_health_until_a_rewind(start, clock, schedule, run_on):
    seen = []

    def tick():
        seen.append((current_run().scheduled_at, current_run().previous_success))

    scheduler = start(job(tick, schedule=schedule, run_on=run_on))
    clock.jump("365 days"), clock.jump("-365 days"), clock.advance("90 seconds")
    assert "batchjobs rewind tick" in scheduler.health().problems[0]
    seen.clear()
    scheduler.rewind_job("tick")
    clock.advance("2 minutes")
    assert scheduler.health().ok
    two, three = (T0 + timedelta(minutes=n) for n in (2, 3))
    assert seen == [(two, None), (three, two)]


def test_health_mends_itself_when_the_clock_has_caught_up(start, clock):
    scheduler = start(recorder([], EVERY_MINUTE))
    clock.jump("-10 minutes")
    assert not scheduler.health().ok
    clock.advance("10 minutes")
    assert scheduler.health().ok


@pytest.mark.parametrize("dedup", ["drop", "replace", "enqueue"])
def test_on_all_nodes_anothers_run_costs_no_slot(start, clock, dedup):
    def node(seen):
        work = batch_job(range(4), lambda self, b: seen.append(b), schedule=Interval("1 day"))
        table = {"schedule": {"job-dedup-strategy": dedup, "max-queued": 1}}
        return start(work, run_on="all", batch_interval="1s", tables={"work": table})

    old, new = [], []
    with node(old):
        clock.advance(1)
    node(new)
    clock.advance(10)
    assert (old, new) == ([0, 1], [0, 1, 2, 3, 2, 3])


def test_on_all_nodes_a_slot_takes_the_place_of_an_adopted_run(start, clock):
    slots = []
    tick = recorder(slots, Cron("* * * * *"), takes=40, run_on="all")
    with start(tick):
        clock.advance(1)
    clock.advance("60 seconds")
    scheduler = start(tick)
    clock.advance("180 seconds")
    assert states(scheduler, tick) == ["cancelled", *["succeeded"] * 3, "running"]


def test_on_all_nodes_a_request_neither_replaces_nor_drops_a_slot(start, clock):
    tick = recorder([], EVERY_MINUTE, takes=20, run_on="all")
    tables = {"tick": {"schedule": {"job-dedup-strategy": "replace"}}}
    first, _ = start(tick, tables=tables), start(tick, tables=tables)
    first.run_now(tick)
    clock.advance(50)
    assert states(first, tick) == ["succeeded"] * 3


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_run_ends_once_though_its_commit_had_no_answer(start, clock, monkeypatch, is_committed):
    events, write, failures = [], Store.write, [StoreError("the connection was dropped")]
    scheduler = start(recorder([], takes=1))
    scheduler.subscribe(lambda event: events.append(event.kind))
    scheduler.run_now("tick"), clock.advance()

    @contextlib.contextmanager
    def unanswered(self, **options):
        is_lost = failures and "dispatcher" in threading.current_thread().name
        with write(self, **options) as tx:
            yield tx
            if is_lost and not is_committed:
                raise failures.pop()
        if is_lost:
            raise failures.pop()

    monkeypatch.setattr(Store, "write", unanswered)
    clock.advance(2), clock.advance()
    assert (failures, events) == ([], ["run-started", "run-ended"])


def test_the_lease_is_renewed_while_jobs_are_being_added(start, monkeypatch, store_url):
    scheduler, take_on = start(recorder([]), framework={"lease": "300ms"}), roster.with_jobs
    other, renewals = start(recorder([]), init={"start": False}), set()

    def slowly(*arguments):
        other.pause_job("tick")  # a change that the node must look into
        with contextlib.closing(Store(store_url, "test")) as store:

            def renewed():
                with store.read() as tx:
                    renewals.update(tx.rows(select(schema.nodes.c.expires_at)))
                return len(renewals) > 5

            eventually(renewed, 10)
        return take_on(*arguments)

    monkeypatch.setattr(roster, "with_jobs", slowly)
    scheduler.add_jobs([recorder([], key="new")])
    assert len(renewals) > 5


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_failing_batches_are_not_all_in_memory(start, caplog):
    caplog.set_level("CRITICAL")
    work = batch_job(
        lambda self: ("x" * 2_000_000 for _ in range(30)),
        lambda self, batch: 1 / 0,
        batch_type=str,
    )
    scheduler = start(work, retries=1, retry_delay=0)
    tracemalloc.start()
    try:
        run = scheduler.retry(scheduler.run_now(work).wait(60).id).wait(60)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.dropped == 30
    assert peak < 40_000_000


@pytest.mark.parametrize(
    "schedule",
    [Cron("0 2 * * *"), Interval("1 day", anchor_time="02:00")],
)
def test_a_job_that_was_first_seen_with_the_clock_ahead(start, clock, schedule):
    slots = []
    clock.jump("365 days")
    scheduler = start(recorder(slots, schedule))
    clock.jump("-365 days")
    assert "batchjobs rewind tick" in scheduler.health().problems[0]
    scheduler.rewind_job("tick")
    clock.advance("3 hours")
    assert (minutes(slots), scheduler.health().ok) == ([120], True)


def test_a_trigger_that_a_wrong_clock_has_ended_shows_in_health(start, clock):
    scheduler = start(recorder([], Cron("0 2 * * *", end="2030-01-10")))
    clock.jump("365 days"), clock.jump("-365 days")
    assert "batchjobs rewind tick" in scheduler.health().problems[0]


@pytest.mark.parametrize("result", [BatchResult.retry(after=60), BatchResult.wait(60)])
def test_a_delay_that_began_with_the_clock_ahead_is_no_longer(start, clock, result):
    results = [None, result]
    work = batch_job([1], lambda self, batch: results.pop())
    clock.jump("365 days")
    with start(work) as first:
        run_id = first.run_now(work).id
        clock.advance()
    clock.jump("-365 days")
    scheduler = start(work)
    clock.advance(59)
    assert scheduler.run(run_id).state == "running"
    clock.advance(1)
    assert scheduler.run(run_id).state == "succeeded"


def test_a_closing_hook_that_was_abandoned_is_named(start, clock, hang):
    scheduler = start(batch_job([1], on_run_end=lambda self, info: hang()), run_timeout="30s")
    handle = scheduler.run_now("work")
    clock.advance("1 minute")
    assert handle.wait(10).reason == "on_run_end did not return, and was abandoned"


def test_a_secret_in_the_name_of_a_count_is_masked(start):
    work = batch_job([1, 2], lambda self, batch: self.run.count("https://a:hush-hush@b/"))
    assert start(work).run_now(work).wait(10).counts == {"https://a:***@b/": 2}


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("column", [schema.runs.c.reason, schema.triggers.c.spec], ids=str)
def test_text_that_is_not_utf_8_is_one_jobs_problem(start, clock, damage, column):
    slots, bad = [], recorder([], EVERY_MINUTE, key="bad", takes=10)
    start(bad).shutdown()
    damage(column.table, **{column.name: text("CAST(x'ff80' AS TEXT)")})
    scheduler = start(bad, recorder(slots, EVERY_MINUTE))
    clock.advance("1 minute")
    assert minutes(slots) == [0, 1]
    scheduler.remove_job(bad)
