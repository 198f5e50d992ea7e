from collections import Counter
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from batchjobs import Interval, Once
from batchjobs.scheduling.placement import preferred_nodes
from tests.support import T0, batch_job, minutes, recorder, states

EVERY_MINUTE = Interval("1 minute")


@given(st.sets(st.text(min_size=1), min_size=1, max_size=5), st.integers(0, 60))
def test_shares_are_even(nodes, count):
    preferred = preferred_nodes({node: [f"job-{n}" for n in range(count)] for node in nodes})
    assert len(preferred) == count
    assert max(Counter(preferred.values()).values(), default=0) <= -(-count // len(nodes))


def test_a_job_prefers_a_node_that_has_its_code():
    assert preferred_nodes({"old": ["a"], "new": ["a", "b"]})["b"] == "new"


def test_jobs_spread_and_move_as_nodes_come_and_go(start, clock):
    slots = []
    jobs = [recorder(slots, EVERY_MINUTE, key=f"job-{n}") for n in range(30)]

    def shares():
        clock.advance("1 minute")
        last_runs = [info.last_run for info in first.jobs()]
        assert {run.started_at for run in last_runs} == {clock.now()}
        return sorted(Counter(run.node for run in last_runs).values())

    first = start(*jobs)
    assert shares() == [30]
    second, third = start(*jobs), start(*jobs)
    assert shares() == [10, 10, 10]
    third.shutdown()
    assert shares() == [15, 15]
    second.standby()
    assert shares() == [30]
    assert Counter(minutes(slots)) == dict.fromkeys(range(5), 30)


def test_another_node_steps_in_when_the_preferred_one_is_full(start, clock):
    jobs = [recorder([], key=f"job-{n}", takes="1 hour") for n in range(4)]
    start(*jobs, framework={"max-concurrent-runs": 1})
    roomy = start(*jobs)
    for each in jobs:
        roomy.run_now(each)
    clock.advance(1)
    assert [info.state for info in roomy.jobs()] == ["started"] * 4


def test_orders_act_across_the_cluster(start, clock):
    work = batch_job(range(100))
    worker = start(work, batch_interval="1s")
    operator = start()
    handle = operator.run_now("work")
    clock.advance(2)
    operator.pause_job("work")
    clock.advance(60)
    assert operator.run_now("work").wait(10).state == "skipped"
    handle.cancel()
    info = handle.wait(10)
    assert (info.state, info.succeeded) == ("cancelled", 3)
    assert info.node == worker.job(work).last_run.node


def test_run_on_all_gives_each_node_its_own_slots(start, clock):
    here, there = [], []
    anchored = Interval("1 minute", anchor_time="00:01")
    first = start(recorder(here, anchored, takes=30, run_on="all"))
    clock.advance("150 seconds")
    start(recorder(there, anchored, takes=30, run_on="all"))
    clock.advance("1 minute")
    first.pause_job("tick")
    clock.advance("1 hour")
    assert (minutes(here), minutes(there)) == ([1, 2, 3], [3])
    assert states(first, "tick") == ["succeeded"] * 4


def test_on_all_nodes_an_unanchored_interval_begins_at_once_and_a_past_one_off_does_not(
    start, clock
):
    warmed, once = [], []
    jobs = [
        recorder(warmed, Interval("1 day"), key="warm", run_on="all"),
        recorder(once, Once(T0 + timedelta(minutes=1)), key="once", run_on="all"),
    ]
    start(*jobs), start(*jobs)
    clock.advance("10 minutes")
    start(*jobs)
    assert (minutes(warmed), minutes(once)) == ([0, 0, 10], [1, 1])
