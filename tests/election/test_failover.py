"""Real processes. Each leader has finished one slot, and is in a batch of the next."""

import json
import signal

import pytest

from tests.processes.process import Process
from tests.support import freeze


@pytest.fixture
def node(election, tmp_path):
    started = []

    def node(via=None):
        settings = json.dumps(election.settings(via))
        started.append(Process(tmp_path, "-m", "tests.election.node", settings))
        started[-1].expect("serving")
        return started[-1]

    yield node
    for process in started:
        process.close()


@pytest.fixture
def leader(node, proxy):
    leader = node(proxy)
    leader.expect("paused")
    return leader


@pytest.fixture
def standby(node, leader):
    return node()


def assert_takes_over(standby, leader):
    """With the unfinished slot and its previous success, from fetch, and with no other."""
    standby.expect("paused")
    _, unfinished = leader.said("fetch")
    assert standby.said("fetch") == [unfinished]
    assert standby.said("batch") == ["0"]


def assert_stays_stopped(leader):
    leader.send(signal.SIGTERM)
    assert leader.finish() == 0
    assert leader.said("batch") == ["0", "0"]


def test_a_clean_stop(leader, standby):
    leader.send(signal.SIGTERM)
    leader.expect("shutting down")
    leader.release()
    assert leader.finish() == 0
    assert_takes_over(standby, leader)


def test_kill_9(leader, standby):
    leader.kill()
    assert_takes_over(standby, leader)


def test_a_leader_that_is_frozen_past_its_session(leader, standby):
    freeze(leader.pid)
    assert_takes_over(standby, leader)
    leader.release()  # its batch returns the moment that it wakes
    leader.send(signal.SIGCONT)
    leader.expect("ended cancelled")
    assert_stays_stopped(leader)


def test_a_network_split(leader, standby, proxy):
    proxy.cut()
    assert_takes_over(standby, leader)
    leader.release()
    leader.expect("ended cancelled")
    proxy.heal()
    leader.expect("No longer so: Leader election fails")
    assert_stays_stopped(leader)
