from datetime import timedelta

import pytest

from batchjobs import Cron, JobState, RunState, job
from batchjobs.model.info import JobSummary
from batchjobs.model.records import RunRecord
from batchjobs.status import overview
from batchjobs.status.thresholds import OVERDUE
from batchjobs.status.verdicts import Condition, Standstill, Status, Stranded, condition
from batchjobs.store.tables import leases, runs
from batchjobs.store.tables.leases import Liveness
from tests.support import T0, fail, recorder

FINE = JobSummary(
    "j", JobState.COMPLETED, False, T0, 0, 0, "id", RunState.SUCCEEDED, None, T0, False
)
FAILED = {"last_run_state": RunState.FAILED}
LATE = {"next_run": T0 - OVERDUE - timedelta(microseconds=1)}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, Condition.IDLE),
        ({"last_run_id": None, "last_run_state": None}, Condition.NEW),
        (FAILED, Condition.FAILING),
        (FAILED | {"running": 1}, Condition.RUNNING),
        ({"next_run": T0 - OVERDUE}, Condition.IDLE),
        (FAILED | LATE, Condition.OVERDUE),
        (FAILED | {"paused": True}, Condition.PAUSED),
        ({"state": JobState.STOPPED, "paused": True}, Condition.STOPPED),
        ({"state": JobState.CANCELLED, "running": 1}, Condition.CANCELLING),
        ({"switched_off": True, "paused": True}, Condition.OFF),
        (FAILED | {"orphaned": True}, Condition.ORPHANED),
    ],
)
def test_one_condition_outranks_the_others(facts, expected):
    assert condition(FINE._replace(**facts), T0) is expected


def test_problems_are_values(start, clock):
    old = start(job(fail, "gone", args=[OSError()], retries=0))
    old.run_now("gone").wait(10)
    old.shutdown()
    bad = job(fail, "bad", args=[OSError()], retries=0)
    scheduler = start(bad, recorder([], Cron("30 * * * *")))
    scheduler.run_now("bad").wait(10)
    scheduler.run_now("gone")
    store = scheduler._node.store
    status = Status(store, clock.now() + timedelta(hours=1))
    assert [each.key for each in status.failing] == ["bad"]
    assert [each.key for each in status.overdue] == ["tick"]
    assert status.neglect == [Stranded("gone")]
    for name, summary in zip(("bad", "gone", "tick"), status.jobs, strict=True):
        assert overview.job_summaries(store, name) == [summary]
    scheduler.shutdown()
    assert Status(store, clock.now()).neglect == [Standstill.NO_NODE]
    assert Status(store, clock.now(), is_follower=True).neglect == []


def test_who_is_alive_and_who_is_a_problem(start, clock, store_url):
    store = start(init={"start": False})._node.store
    minute, has_locks = timedelta(minutes=1), store_url.startswith("sqlite")
    for node in "well", "stuck":
        store.backend.appear(node)
    with store.write() as tx:
        for node, lease in ("well", minute), ("stuck", -minute), ("gone", -minute):
            leases.offer(tx, node, lease, {}, 1, None, 1)
            leases.tell_problems(tx, node, ["refused"])
        runs.add(tx, [RunRecord("j", "j", T0, state=RunState.RUNNING, node="stuck")])
        assert {peer.id: peer.liveness for peer in leases.peers(tx)} == {
            "well": Liveness.ALIVE,
            "stuck": Liveness.FROZEN if has_locks else Liveness.DEAD,
            "gone": Liveness.DEAD,
        }
    status = Status(store, clock.now())
    assert [node.id for node in status.lost] == ["stuck"]
    assert [node.id for node in status.troubled] == ["well"]
    for node in "well", "stuck":
        store.backend.vanish(node)
