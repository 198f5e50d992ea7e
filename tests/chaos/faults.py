"""The faults. Each takes its target, and a number from 0 to 1 for its size."""

import random
import signal
import threading
import time
from collections.abc import Iterator

from tests.chaos.workload import LEASE
from tests.support import eventually

_database_lock = threading.Lock()


def _past_the_lease(size):
    return LEASE * (1.5 + 2 * size)


def kill(machine, size):
    with machine.process_lock:
        machine.end(signal.SIGKILL)
        time.sleep(size)
        machine.start()


def kill_after_payment(machines, size):
    """It is not in the deck, as a shutdown would have to wait for the thread that it stops."""

    def stopped():
        return [machine for machine in machines if machine.tripwire.has_stopped_this_node()]

    machines[0].tripwire.set()
    eventually(stopped, timeout=60)
    kill(stopped()[0], size)


def terminate(machine, size):
    with machine.process_lock:
        machine.end(signal.SIGTERM)
        time.sleep(size)
        machine.start()


def roll(machine, size):
    with machine.process_lock:
        machine.end(signal.SIGTERM)
        machine.release = "new" if machine.release == "old" else "old"
        machine.start()


def freeze(machine, size):
    with machine.process_lock:
        machine.freeze(_past_the_lease(size))


def skew(machine, size):
    """Up to two hours either way. The machine's later processes start with it too."""
    machine.skew.value = 7200 * (2 * size - 1) ** 3


def cut(machine, size):
    machine.proxy.cut()


def partition(machine, size):
    with machine.network_lock:
        machine.proxy.silence(_past_the_lease(size))


def lose_commit(machine, size):
    machine.proxy.trap_commit(arrives=False)


def lose_commit_answer(machine, size):
    machine.proxy.trap_commit(arrives=True)


def delay_commit_answer(machine, size):
    machine.proxy.trap_commit(arrives=True, answer_after=_past_the_lease(size))


def restart_database(database, size, mode="fast"):
    with _database_lock:
        database.stop(mode)
        time.sleep(LEASE * size)
        database.start()


def crash_database(database, size):
    restart_database(database, size, "immediate")


OF_THE_DATABASE = [restart_database, crash_database]
DECK = [
    *[kill] * 8,
    *[freeze] * 6,
    *[terminate, roll, skew, cut, lose_commit, lose_commit_answer] * 4,
    *[partition, delay_commit_answer] * 3,
    *OF_THE_DATABASE,
]
"""Outages are few, as nothing changes hands during one or for some seconds after."""


def deal(seed, deck, machines, database) -> Iterator[tuple]:
    """Faults with their targets and sizes. Each pass through the deck holds every kind."""
    chance = random.Random(seed)
    while True:
        for fault in chance.sample(deck, len(deck)):
            target = database if fault in OF_THE_DATABASE else chance.choice(machines)
            yield fault, machines if fault is kill_after_payment else target, chance.random()
