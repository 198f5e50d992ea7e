import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from batchjobs import Interval, Once, ScheduledJobsStarter, StoreError, job
from batchjobs.clock import Clock
from batchjobs.store import Store
from tests.servers.postgres import PASSWORD
from tests.support import batch_job, eventually, minutes, recorder, states


@pytest.fixture
def store_url(postgres):
    return postgres.fresh_url()


def init(url):
    return ScheduledJobsStarter.init("test", [recorder([])], settings={"settings": {"store": url}})


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
def test_url_schemes(store_url, scheme):
    with init(store_url.replace("postgresql", scheme, 1)) as scheduler:
        assert scheduler.run_now("tick").wait(10).state == "succeeded"


def test_nodes_that_start_together_on_an_empty_database(store_url):
    barrier = threading.Barrier(6)

    def begin(_):
        barrier.wait()
        return init(store_url)

    with ThreadPoolExecutor(6) as pool:
        schedulers = list(pool.map(begin, range(6)))
    assert [scheduler.health().problems for scheduler in schedulers] == [[]] * 6
    for scheduler in schedulers:
        scheduler.shutdown()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": "wrong-s3cret"}, "password authentication failed"),
        ({"password": "with@s3cret"}, "Percent-encode"),
        ({"password": "with/s3cret"}, "Percent-encode"),
        ({"password": "with%s3cret"}, "Percent-encode"),
        ({"database": "absent"}, '"absent" does not exist'),
    ],
)
def test_a_bad_url_names_the_cause_and_not_the_password(postgres, change, message):
    with pytest.raises(StoreError, match=message) as caught:
        init(postgres.url(**change))
    assert "s3cret" not in str(caught.value)


def test_a_database_restart_loses_nothing(start, clock, postgres, caplog):
    slots, done = [], []
    work = batch_job(range(3), lambda self, batch: done.append(batch))
    scheduler = start(work, recorder(slots, Interval("1 minute")), batch_interval="40s", retries=0)
    handle = scheduler.run_now(work)
    clock.advance()
    postgres.stop()
    try:
        clock.advance("90 seconds")
        assert not scheduler.health().ok
    finally:
        postgres.start()
    clock.advance()
    assert handle.wait(30).state == "succeeded"
    eventually(lambda: scheduler.health().ok)
    assert (done, minutes(slots)) == ([0, 1, 2], [0, 1])
    assert PASSWORD not in caplog.text


def test_a_healthy_run_that_outlasts_many_leases_is_not_taken(start, postgres, store_url, hang):
    stuck, short = job(hang, key="stuck"), {"lease": "1500ms"}
    first = start(stuck, framework=short)
    handle = first.run_now(stuck)
    hang.reached()
    start(stuck, framework=short)
    nodes, expiries = f"{store_url.rpartition('%3D')[2]}.batchjobs_nodes", set()
    query = f"SELECT expires_at FROM {nodes} WHERE id = '{first.run(handle.id).node}'"
    eventually(lambda: expiries.update(postgres.execute(query)) or len(expiries) > 7)
    hang.release.set()
    assert handle.wait(10).state == "succeeded"
    assert not hang.entered.acquire(blocking=False)


def test_a_peer_that_stalls_inside_a_transaction_is_cut_off(start, store_url):
    scheduler, frozen = start(recorder([])), Store(store_url, "test")

    def asks():
        try:
            return scheduler.run_now("tick")
        except StoreError:
            return None

    with pytest.raises(StoreError), frozen.write():
        assert eventually(asks).wait(30).state == "succeeded"
    frozen.close()


def test_a_node_whose_clock_is_fast_starts_no_slot_early(start):
    class Fast(Clock):
        def wall(self):
            return super().wall() + timedelta(hours=2)

    soon = recorder([], Once(datetime.now(UTC) + timedelta(hours=1)))
    scheduler = start(soon, recorder([], Interval("1 day"), key="now"), init={"clock": Fast()})
    eventually(lambda: states(scheduler, "now") == ["succeeded"])
    assert scheduler.runs(soon) == []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_all_text_is_refused(postgres, encoding):
    name = encoding.lower()
    postgres.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
        init(postgres.url(database=name))
