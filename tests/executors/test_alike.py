"""What holds on every executor, for hooks of both kinds. It runs in real time."""

import pytest

from tests.executors.jobs import AsyncSteps, Steps, decorated
from tests.support import eventually


@pytest.fixture(params=[Steps, AsyncSteps], ids=["sync", "async"])
def kind(request):
    return request.param


def test_settings_run_and_hooks(begin, kind, diary):
    scheduler = begin(kind, colour="blue")
    info = scheduler.run_now("steps", {"steps": ["nothing", "fail_once", "narrow"]}).wait(30)
    calls = diary.read(hook="process_batch")
    assert (info.state, info.retried, info.counts) == ("succeeded", 2, {"calls": 4})  # one raised
    assert sorted((call["number"], call["attempt"]) for call in calls) == [
        (0, 1),
        (1, 1),
        (1, 2),
        (2, 1),
        (99, 2),
    ]
    assert len({call["batch_id"] for call in calls}) == 4
    assert {(c["run"], c["slot"], c["colour"]) for c in calls} == {
        (info.id, info.scheduled_at.isoformat(), "blue")
    }
    assert [entry["error"] for entry in diary.read(hook="batch_recover")] == ["SystemExit"]
    assert len(diary.read(hook="commit_batch", result="success")) == 3
    assert len(diary.read(hook="on_run_end", state="succeeded")) == 1
    assert len(diary.read(hook="on_start")) == len(diary.read(hook="on_stop"))


def test_batch_recover_gets_the_real_error_and_the_report_its_traceback(begin, kind):
    scheduler = begin(kind)
    info = scheduler.run_now("steps", {"steps": ["fail_for_good"]}).wait(30)
    (dropped,) = scheduler.dropped(info.id)
    assert dropped.error == "hopeless after Unpicklable: it holds a lock"
    assert "in fail_for_good" in dropped.traceback


def test_a_wrong_return_value(begin):
    info = begin(Steps).run_now("steps", {"steps": ["nonsense"]}).wait(30)
    assert "must return None or a BatchResult, not lock" in info.reason


def test_batches_run_at_the_same_time(begin, kind, diary):
    info = begin(kind, concurrency=3).run_now("steps", {"steps": ["meet_the_others"] * 9}).wait(30)
    assert (info.state, info.counts) == ("succeeded", {"calls": 9})
    assert len(diary.read(hook="on_run_end")) == 1


def test_a_cancel_reaches_the_batch_in_flight(begin, kind, diary):
    handle = begin(kind).run_now("steps", {"steps": ["until_cancelled", "nothing"]})
    eventually(lambda: diary.read(hook="process_batch"))
    handle.cancel()
    info = handle.wait(30)
    assert (info.state, info.succeeded) == ("cancelled", 1)


def test_a_timeout_costs_one_attempt(begin, kind, diary):
    scheduler = begin(kind, process_timeout="1s")
    info = scheduler.run_now("steps", {"steps": ["until_released"]}).wait(30)
    assert (info.state, info.retried) == ("succeeded", 1)
    assert [entry["error"] for entry in diary.read(hook="batch_recover")] == ["TimeoutError"]


def test_a_shutdown_and_a_restart_repeat_nothing(begin, diary):
    first = begin(Steps, concurrency=2)
    run_id = first.run_now("steps", {"steps": ["until_cancelled"] * 2 + ["nothing"] * 4}).id
    eventually(lambda: len(diary.read(hook="process_batch")) == 2)
    first.shutdown()
    assert first.run(run_id).succeeded == 2
    second = begin(Steps, concurrency=2)
    eventually(lambda: second.run(run_id).state == "succeeded")
    assert sorted(call["number"] for call in diary.read(hook="process_batch")) == list(range(6))
    assert len(diary.read(hook="on_run_end")) == 1


def test_a_function_job(begin):
    assert begin(decorated).run_now(decorated).wait(30).counts["n"] == 2
