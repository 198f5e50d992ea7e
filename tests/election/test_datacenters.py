import pytest
from prometheus_client import CollectorRegistry

from batchjobs import Interval
from tests.support import batch_job, eventually, minutes, recorder, states

KEY = "app/scheduledjobs/settings/active-datacenter"


@pytest.fixture
def sites(start, consul, clock):
    """Starts a node in the east and one in the west, and returns a switch too."""

    def sites(job_for, store="memory"):
        consul.put(KEY, "east")
        framework = {
            "store": store,
            "consul-enabled": True,
            "consul-address": consul.address,
            "consul-watched-paths": "app",
        }
        nodes = [
            start(job_for(name), framework={**framework, "datacenter": name}, batch_interval="1m")
            for name in ("east", "west")
        ]

        def activate(name):
            consul.put(KEY, name.upper())
            for each in nodes:
                eventually(lambda n=each._node: n.snapshot.framework.active_datacenter == name)
            clock.advance("2s")

        activate("east")
        return *nodes, activate

    return sites


@pytest.fixture(params=["sqlite", "postgres"])
def shared_store(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").fresh_url()
    return f"sqlite:///{tmp_path}/store.db"


def noting(done):
    return lambda name: batch_job(range(3), lambda self, batch: done.append((name, batch)))


def test_one_key_moves_all_work_and_nothing_is_caught_up(sites, clock):
    slots = {"east": [], "west": []}
    east, west, activate = sites(lambda name: recorder(slots[name], Interval("1h")))
    clock.advance("1h")
    activate("west")
    clock.advance("2h")
    assert (minutes(slots["east"]), minutes(slots["west"])) == ([0, 60], [120, 180])
    skipped = east.runs("tick")[0]
    assert (skipped.state, skipped.slots) == ("skipped", 2) and "datacenter" in skipped.reason
    assert east.health().ok and west.health().ok


def test_a_run_on_demand_waits_for_its_datacenter(sites):
    _, west, activate = sites(lambda name: recorder([]))
    run = west.run_now("tick")
    activate("east")
    assert states(west, "tick") == ["queued"]
    activate("west")
    assert run.wait(30).state == "succeeded"


def test_a_run_in_progress_is_cancelled_and_kept_for_retry(sites, clock):
    done = []
    east, _, activate = sites(noting(done))
    run = east.run_now("work")
    clock.advance()
    activate("west")
    assert run.wait(30).state == "cancelled"
    activate("east")
    east.retry(run.id)
    clock.advance("1h")
    assert done == [("east", 0), ("east", 1), ("east", 2)]


def test_on_a_shared_store_the_active_node_resumes_it(sites, clock, shared_store):
    done = []
    east, west, activate = sites(noting(done), shared_store)
    west.run_now("work")
    clock.advance("2s")
    activate("west")
    clock.advance("1h")
    assert states(east, "work") == ["succeeded"]
    assert done == [("east", 0), ("west", 1), ("west", 2)]


def test_on_a_shared_store_no_slot_is_skipped(sites, clock, shared_store):
    slots = {"east": [], "west": []}
    east, _, activate = sites(lambda name: recorder(slots[name], Interval("1h")), shared_store)
    clock.advance("1h")
    activate("west")
    clock.advance("2h")
    assert (minutes(slots["east"]), minutes(slots["west"])) == ([0, 60], [120, 180])
    assert states(east, "tick") == ["succeeded"] * 4


@pytest.mark.parametrize(
    ("framework", "value"),
    [
        ({}, None),
        ({"datacenter": "east"}, 0),
        ({"datacenter": "east", "active-datacenter": "esat"}, 0),
        ({"datacenter": "east", "active-datacenter": "East"}, 1),
    ],
)
def test_a_metric_says_whether_the_node_is_active(start, framework, value):
    registry = CollectorRegistry()
    start(framework={"application-name": "shop", **framework}, init={"registry": registry})
    assert registry.get_sample_value("batchjobs_active", {"application": "shop"}) == value


def test_with_no_active_datacenter_everything_is_held(start):
    node = start(recorder([], Interval("1h")), framework={"datacenter": "east"})
    assert node.runs("tick") == []
    assert "active-datacenter is not" in node.health().problems[0]
