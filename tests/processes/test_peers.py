"""Several processes on one store."""

import contextlib
import os
import signal
import sqlite3
from datetime import datetime, timedelta

import pytest

from batchjobs import RunState
from tests.support import eventually, freeze

TICK = timedelta(milliseconds=50)


def test_four_processes_run_each_slot_once(python, observer):
    peers = [python("-m", "tests.processes.programs.ticker") for _ in range(4)]
    for peer in peers:
        peer.expect("paused")
    for peer in peers:
        peer.release()  # they meet on a store that does not exist yet
    for peer in peers:
        peer.expect("paused")

    def succeeded():
        return [run for run in observer().runs("tick") if run.state is RunState.SUCCEEDED]

    before = len(succeeded())
    eventually(lambda: len(succeeded()) >= before + 20)
    for peer in peers:
        peer.release()
    assert [peer.finish() for peer in peers] == [0] * 4

    ran = [datetime.fromisoformat(slot) for peer in peers for slot in peer.said("slot")]
    assert sorted(ran) == sorted(run.scheduled_at for run in succeeded())
    records = observer().runs("tick")
    recorded = sorted(run.scheduled_at + n * TICK for run in records for n in range(run.slots))
    assert recorded == [recorded[0] + n * TICK for n in range(len(recorded))]


@pytest.mark.parametrize("fork_at", [None, 4], ids=["alone", "leaving a forked child"])
def test_a_survivor_takes_over_without_waiting_for_the_lease(serve, observer, fork_at):
    framework = {"lease": "1 hour"}
    owner = serve(
        count={"pause-at": 4, "fork-at": fork_at, "checkpoint-interval": 0}, settings=framework
    )
    owner.expect("paused")
    survivor = serve(count={}, settings=framework)
    survivor.expect("serving")
    owner.kill()

    assert survivor.finish() == 0
    assert survivor.said("done") == ["4", "5", "6", "7", "8", "9", "10"]
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded) == (RunState.SUCCEEDED, 10)
    if fork_at:
        (child,) = owner.said("child")
        os.kill(int(child), 0)  # raises unless it is still there


def test_a_frozen_process_keeps_its_run(serve, store_file):
    framework = {"lease": "1s"}
    owner = serve(count={"pause-at": 4}, settings=framework)
    owner.expect("paused")
    peer = serve(count={}, settings=framework)
    peer.expect("serving")

    # Frozen in the midst of a write, it would block the peer, and prove nothing.
    with contextlib.closing(sqlite3.connect(store_file)) as store:
        store.execute("BEGIN IMMEDIATE")
        freeze(owner.pid)
    peer.expect("does not renew its lease")
    owner.send(signal.SIGCONT)
    owner.release()

    assert (owner.finish(), peer.finish()) == (0, 0)
    assert owner.said("start") == [str(number) for number in range(1, 11)]
    assert not peer.said("start")
