from datetime import date, timedelta

import pytest

from batchjobs import (
    Cron,
    EventKind,
    Interval,
    JobError,
    NotFoundError,
    Once,
    OperationError,
    ScheduleError,
    SettingsError,
    current_run,
    job,
)
from tests.support import T0, batch_job, fail, minutes, recorder, seconds, states

EVERY_10 = Interval("10 minutes")


def test_delayed_start(start, clock):
    times = []
    scheduler = start(
        job(lambda: times.append(clock.now()), "tick", EVERY_10), init={"start": False}
    )
    scheduler.start(delay="30 seconds")
    clock.advance("10 minutes")
    assert seconds(times) == [30, 600]


HOLDS = {
    "standby": (lambda s: s.standby(), lambda s: s.start()),
    "all": (lambda s: s.pause_all(), lambda s: s.resume_all()),
    "job": (lambda s: s.pause_job("tick"), lambda s: s.resume_job("tick")),
    "trigger": (
        lambda s: s.pause_trigger("tick", "schedule"),
        lambda s: s.resume_trigger("tick", "schedule"),
    ),
}


@pytest.mark.parametrize("kind", HOLDS)
def test_held_slots_meet_the_misfire_rule_afterwards(start, clock, kind):
    slots, (hold, release) = [], HOLDS[kind]
    scheduler = start(recorder(slots, EVERY_10))
    hold(scheduler)
    clock.advance("35 minutes")
    assert (minutes(slots), scheduler.health().ok) == ([0], True)
    release(scheduler)
    clock.advance("5 minutes")
    assert minutes(slots) == [0, 30, 40]


@pytest.mark.parametrize("kind", ["all", "job", "trigger"])
def test_pauses_reach_other_nodes_and_survive_a_restart(start, clock, kind):
    slots, (hold, release) = [], HOLDS[kind]
    tick = recorder(slots, EVERY_10)
    operator = start(tick, init={"start": False})
    with start(tick):
        hold(operator)
        clock.advance("15 minutes")
    assert start(tick).job("tick").next_run is None
    clock.advance("10 minutes")
    assert minutes(slots) == [0]
    release(operator)
    clock.advance()
    assert minutes(slots) == [0, 20]


@pytest.mark.parametrize(("kind", "done"), [("job", 2), ("all", 2), ("standby", 5)])
def test_a_pause_holds_a_run_between_batches_and_standby_does_not(start, clock, kind, done):
    hold, release = HOLDS[kind]
    scheduler = start(batch_job(range(5), key="tick"), batch_interval="1s", run_timeout="10s")
    handle = scheduler.run_now("tick")
    clock.advance(1)
    hold(scheduler)
    clock.advance("1 hour")
    assert scheduler.run(handle.id).succeeded == done
    release(scheduler)
    clock.advance(3)
    assert handle.wait(10).state == "succeeded"


def test_a_paused_job_can_be_run_by_hand_unless_everything_is_paused(start, clock):
    scheduler = start(recorder([]))
    scheduler.pause_job("tick")
    assert scheduler.run_now("tick").wait(10).state == "succeeded"
    scheduler.pause_all()
    scheduler.run_now("tick")
    clock.advance()
    assert states(scheduler, "tick")[-1] == "queued"


def test_every_job_state_transition(start, clock, hang):
    saw = []

    def work():
        if current_run().data:
            hang()
            saw.append(current_run().cancelled)
        current_run().sleep(5)

    scheduler = start(job(work))

    def state_after(action, wait=0):
        action("work")
        clock.advance(wait)
        return scheduler.job("work").state

    assert scheduler.job("work").state == "new"
    assert state_after(scheduler.cancel_job) == "stopped"
    assert state_after(scheduler.resume_job) == "new"
    assert state_after(scheduler.run_now, 2) == "started"
    info = scheduler.job("work")
    assert (info.elapsed.seconds, info.run_time.seconds) == (2, 2)
    assert [actor.doing for actor in info.actors] == ["execute"]
    assert state_after(str, 3) == "completed"
    assert state_after(scheduler.cancel_job) == "stopped"
    assert state_after(scheduler.resume_job) == "completed"
    handle = scheduler.run_now("work", {"hang": True})
    hang.reached()
    assert scheduler.job("work").state == "started"
    assert state_after(scheduler.cancel_job) == "cancelled"
    assert state_after(scheduler.resume_job) == "started"
    assert state_after(scheduler.cancel_job) == "cancelled"
    hang.release.set()
    assert (handle.wait(10).state, saw) == ("cancelled", [True])
    assert scheduler.job("work").state == "stopped"
    with pytest.raises(OperationError, match="Resume it first"):
        scheduler.run_now("work")


def test_a_cancelled_job_skips_its_slots_and_does_not_catch_up(start, clock):
    slots = []
    scheduler = start(recorder(slots, EVERY_10))
    scheduler.cancel_job("tick")
    clock.advance("25 minutes")
    scheduler.resume_job("tick")
    clock.advance("5 minutes")
    assert minutes(slots) == [0, 30]
    assert scheduler.runs("tick")[1].reason == "the job is cancelled"


def test_nor_does_it_catch_up_on_slots_that_no_node_was_there_to_skip(start, clock):
    slots = []
    scheduler = start(recorder(slots, Interval("10 minutes", misfire="fire-all")))
    scheduler.cancel_job("tick")
    scheduler.standby()
    clock.advance("25 minutes")
    scheduler.resume_job("tick")
    scheduler.start()
    clock.advance("5 minutes")
    assert minutes(slots) == [0, 30]


def test_add_and_remove_a_job_while_running(start, clock):
    calls = []
    scheduler = start()
    key = scheduler.add_job(calls.append, EVERY_10, key="note", args=["x"], retries=0)
    with pytest.raises(JobError, match="already a job"):
        scheduler.add_job(print, key="NOTE")
    clock.advance("10 minutes")
    scheduler.remove_job(key)
    clock.advance("1 hour")
    assert (calls, scheduler.jobs(), states(scheduler, key)) == (["x", "x"], [], ["succeeded"] * 2)
    with pytest.raises(NotFoundError, match="was removed"):
        scheduler.run_now(key)
    assert scheduler._node.definitions == scheduler._node.roster.code == {}


def test_add_jobs_is_all_or_nothing(start):
    scheduler = start()
    with pytest.raises(SettingsError):
        scheduler.add_jobs([job(print), job(repr, retries=-1)])
    assert scheduler.jobs() == []


def test_a_removed_jobs_run_finishes(start, clock):
    scheduler = start(recorder([], takes=5, job_dedup_strategy="enqueue"))
    scheduler.run_now("tick")
    scheduler.run_now("tick")
    clock.advance()
    scheduler.clear()
    clock.advance(5)
    assert (states(scheduler, "tick"), scheduler.jobs()) == (["succeeded", "cancelled"], [])


@pytest.mark.parametrize("durable", [False, True])
def test_an_added_job_goes_with_its_last_trigger_unless_durable(start, clock, durable):
    slots = []
    scheduler = start()
    scheduler.add_job(recorder(slots, key="once"), Once(T0 + timedelta(minutes=1)), durable=durable)
    scheduler.add_job(recorder([], key="cut"), Cron("@yearly"), durable=durable)
    scheduler.remove_trigger("cut", "schedule")
    clock.advance("2 minutes")
    assert minutes(slots) == [1]
    assert [info.key for info in scheduler.jobs()] == (["cut", "once"] if durable else [])


def test_a_one_off_that_is_added_at_every_start_runs_once(start, clock):
    slots = []
    for _ in range(2):
        with start() as scheduler:
            scheduler.add_job(recorder(slots), Once(T0 + timedelta(minutes=1)))
            clock.advance("2 minutes")
    assert minutes(slots) == [1]


def test_registered_code_under_a_new_key_is_stored_as_data(start, clock):
    seen = []
    sync = job(lambda: seen.append((current_run().key, dict(current_run().data))), key="sync")
    with start(sync) as first:
        first.add_job(sync, EVERY_10, key="sync/acme", data={"tenant": "acme"})
        clock.advance()
    second = start(sync)
    second.add_job("sync", EVERY_10, key="sync/acme", data={"tenant": "acme"})
    with pytest.raises(JobError, match="already a job"):
        second.add_job("sync", EVERY_10, key="sync/acme", data={"tenant": "other"})
    clock.advance("10 minutes")
    assert seen == [("sync/acme", {"tenant": "acme"})] * 2


def test_several_triggers_with_their_own_data(start, clock):
    seen = []
    report = job(lambda: seen.append(dict(current_run().data)), key="report", data={"a": 1, "b": 1})
    with start(report) as first:
        first.add_trigger(report, Cron("5 * * * *", name="five", group="ops", data={"b": 5}))
        first.add_trigger(report, Cron("7 * * * *", name="seven"))
        with pytest.raises(OperationError, match="already has a trigger"):
            first.add_trigger(report, Cron("8 * * * *", name="Seven"))
        with pytest.raises(ScheduleError):
            first.add_trigger(report, Cron("0 0 30 2 *"))
    second = start(report)
    clock.advance("10 minutes")
    second.remove_trigger(report, "five")
    clock.advance("1 hour")
    assert seen == [{"a": 1, "b": 5}, {"a": 1, "b": 1}, {"a": 1, "b": 1}]
    assert [trigger.key for trigger in second.job(report).triggers] == ["seven"]


def test_concurrent_execution_disallowed(start, clock):
    tick = recorder([], Interval("1 minute"), takes=150, job_dedup_strategy="run-concurrent")
    scheduler = start(tick, framework={"concurrent-execution-disallowed": True})
    clock.advance("2 minutes")
    assert states(scheduler, tick) == ["running", "queued", "queued"]


def test_jitter_delays_the_start_and_not_the_slot(start, clock):
    scheduler = start(recorder([], Interval("10 minutes", jitter="2 minutes")))
    clock.advance("95 minutes")
    runs = scheduler.runs("tick")[::-1]
    delays = {run.started_at - run.scheduled_at for run in runs}
    assert minutes(run.scheduled_at for run in runs) == list(range(0, 100, 10))
    assert len(delays) > 1
    assert all(timedelta(0) <= delay <= timedelta(minutes=2) for delay in delays)


@pytest.mark.parametrize("strategy", ["drop", "run-concurrent"])
def test_backfill_runs_past_slots_in_order(start, clock, strategy):
    slots = []
    tick = recorder(
        slots, Interval("6 hours", anchor_time="03:00"), takes=1, job_dedup_strategy=strategy
    )
    scheduler = start(tick)
    handles = scheduler.backfill(tick, date(2029, 12, 30), "2030-06-01")
    handles[5].cancel()
    clock.advance(0.5)
    assert len(slots) == 1
    clock.advance(60)
    assert [m / 60 for m in minutes(slots)] == [-45, -39, -33, -27, -21, -9, -3]
    assert scheduler.job(tick).triggers[0].previous_success is None


def test_backfill_refuses_nonsense(start):
    scheduler = start(recorder([], Interval("1 second")), recorder([], key="bare"))
    for key, since, until, message in [
        ("tick", "2029-01-01", "2030-01-01", "at most 50,000"),
        ("tick", "2030-01-01", "2029-01-01", "after its end"),
        ("tick", "yesterday", "2029-01-01", "not a time"),
        ("bare", "2029-01-01", "2030-01-01", "no trigger"),
    ]:
        with pytest.raises(OperationError, match=message):
            scheduler.backfill(key, since, until)


def test_listeners_hear_events_in_order_and_cannot_harm_anything(start, clock):
    events = []
    scheduler = start(job(fail, args=[OSError("no")], retries=0))
    scheduler.subscribe(lambda event: fail(SystemExit()))
    unsubscribe = scheduler.subscribe(events.append)
    scheduler.run_now("fail").wait(10)
    clock.advance()
    scheduler.pause_job("fail")
    clock.advance()
    unsubscribe()
    scheduler.resume_job("fail")
    clock.advance()
    assert [(event.kind, event.key) for event in events] == [
        (EventKind.RUN_STARTED, "fail"),
        (EventKind.ATTEMPT_FAILED, "fail"),
        (EventKind.RUN_ENDED, "fail"),
        (EventKind.JOB_PAUSED, "fail"),
    ]
    assert (events[1].detail, events[2].run.state) == ("OSError: no", "failed")
