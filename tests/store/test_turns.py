"""Our own threads get to write in the order in which they asked."""

import threading
from contextlib import closing
from datetime import timedelta

import pytest

from batchjobs.store import Store
from batchjobs.store.backends.fair_lock import FairLock
from batchjobs.store.tables import catalog, leases
from tests.support import eventually


def queue_up(lock, target, *args):
    ahead, thread = len(lock.line), threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    eventually(lambda: len(lock.line) > ahead)
    return thread


def test_a_series_of_transactions_cannot_keep_out_a_renewal(store_url):
    order = []

    def renew(node):
        with store.write() as tx:
            leases.renew(tx, node, timedelta(seconds=30))
            order.append(node)

    with closing(Store(store_url, "test")) as store:
        for _ in range(20):  # an unfair lock gets it right now and then
            order.clear()
            with store.write():
                threads = [queue_up(store._connections.write_lock, renew, node) for node in "abc"]
            for _ in range(3):
                with store.write() as tx:
                    catalog.revise(tx)
                    order.append("series")
            for thread in threads:
                thread.join()
            assert order == [*"abc", "series", "series", "series"]


def test_one_who_gives_up_or_fails_holds_nobody_up():
    lock, got = FairLock(), []

    def wait():
        with lock.held() as is_held:
            got.append(is_held)

    with pytest.raises(ZeroDivisionError), lock.held():
        with lock.held(timeout=0.01) as is_held:
            assert not is_held
            waiter = queue_up(lock, wait)
        assert got == []
        raise ZeroDivisionError
    waiter.join(30)
    assert got == [True] and not lock.line


def test_it_has_one_holder_at_a_time():
    lock, inside, crowds = FairLock(), [], set()

    def enter(timeout):
        for _ in range(500):
            with lock.held(timeout) as is_held:
                if is_held:
                    inside.append(None)
                    threading.Event().wait(1e-6)  # lets the others run
                    crowds.add(len(inside))
                    inside.pop()

    threads = [threading.Thread(target=enter, args=[t]) for t in (-1, -1, -1, 0, 1e-4, 1e-3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert crowds == {1}
