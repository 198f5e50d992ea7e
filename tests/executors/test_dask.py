import functools
import importlib
import os
import signal
import ssl
import sys
import threading
from socket import create_connection

import psutil
import pytest

from batchjobs import JobError, SettingsError, job
from batchjobs.errors import UnreachableError
from batchjobs.executors.dask.executor import Dask
from tests.executors.jobs import AsyncSteps, Steps, is_alive, make_diary
from tests.servers.dask import DaskCluster
from tests.support import eventually


@pytest.fixture
def executor():
    return "dask"


@pytest.fixture
def own_cluster(tmp_path, framework):
    """One that the test may break. It has yet to be started."""
    with DaskCluster(tmp_path) as cluster:
        framework["dask-address"] = cluster.address
        yield cluster


def calls(diary, count):
    eventually(lambda: len(diary.read(hook="process_batch")) >= count)
    return diary.read(hook="process_batch")


def problem(scheduler, text):
    eventually(lambda: any(text in problem for problem in scheduler.health().problems))


def test_actors_are_spread_and_each_worker_makes_its_bindings_once(begin, diary):
    make = functools.partial(make_diary, diary.path)
    scheduler = begin(Steps, {"make_bindings": make}, bindings=None, concurrency=4)
    scheduler.run_now("steps", {"steps": ["meet_the_others"] * 4}).wait(30)
    pids = [call["maker"] for call in calls(diary, 4)]
    assert [pids.count(pid) for pid in set(pids) - {os.getpid()}] == [2, 2]
    assert len(diary.read(hook="make_bindings")) == 3  # and once here, for the fetch


def test_a_timeout_cancels_an_async_hook(begin, diary):
    scheduler = begin(AsyncSteps, process_timeout="1s", retries=0)
    info = scheduler.run_now("steps", {"steps": ["until_released"]}).wait(30)
    assert "TimeoutError" in info.reason
    assert diary.read(hook="cancelled")


def test_an_unreachable_cluster_holds_the_run_and_no_loss_costs_an_attempt(
    own_cluster, begin, diary
):
    scheduler = begin(Steps, retries=0)
    handle = scheduler.run_now("steps", {"steps": ["until_released", "nothing"]})
    problem(scheduler, f"{own_cluster.address} cannot be reached")

    own_cluster.start(workers=1)
    os.kill(calls(diary, 1)[0]["pid"], signal.SIGKILL)
    problem(scheduler, "has no workers")

    own_cluster.add_worker()
    calls(diary, 2)
    assert scheduler.health().ok
    own_cluster.kill()
    problem(scheduler, "cannot be reached")

    diary.write(hook="release")
    own_cluster.start(workers=1)
    info = handle.wait(60)
    assert (info.state, info.succeeded, info.retried) == ("succeeded", 2, 0)
    assert [call["number"] for call in calls(diary, 4)] == [0, 0, 0, 1]


def test_work_leaves_a_paused_worker_and_health_tells_when_all_are(own_cluster, begin, diary):
    own_cluster.start(workers=1)
    scheduler = begin(Steps, retries=0)
    handle = scheduler.run_now("steps", {"steps": ["until_released", "nothing"]})
    first = calls(diary, 1)[0]["pid"]
    own_cluster.set_paused(first, True)
    problem(scheduler, "only paused workers")
    diary.write(hook="release")
    eventually(lambda: diary.read(hook="commit_batch", number=0, pid=first))

    own_cluster.add_worker()
    info = handle.wait(60)
    assert (info.state, info.succeeded, info.retried) == ("succeeded", 2, 0)
    assert scheduler.health().ok
    assert len(diary.read(hook="on_stop", pid=first)) == 1

    own_cluster.set_paused(first, False)
    assert scheduler.run_now("steps", {"steps": ["nothing"]}).wait(60).succeeded == 1
    assert [(c["number"], c["pid"] == first) for c in calls(diary, 3)[:2]] == [
        (0, True),
        (1, False),
    ]
    assert len(calls(diary, 3)) == 3


def test_an_actor_that_found_no_worker_is_started_afresh(begin, monkeypatch):
    real = Dask.settle

    def refuse_once(self):
        monkeypatch.setattr(Dask, "settle", real)
        raise UnreachableError

    monkeypatch.setattr(Dask, "settle", refuse_once)
    info = begin(Steps, retries=0).run_now("steps", {"steps": ["nothing"]}).wait(30)
    assert info.state == "succeeded"


def test_a_local_cluster_survives_a_deadly_batch_and_ends_with_the_scheduler(start, diary):
    before = set(psutil.Process().children())
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])  # as a container's cpuset would
    try:
        scheduler = start(Steps, bindings=diary, init={"clock": None}, executor="dask", retries=0)
    finally:
        os.sched_setaffinity(0, allowed)
    info = scheduler.run_now("steps", {"steps": ["segfault_once", "nothing"]}).wait(90)
    assert (info.succeeded, info.dropped) == (1, 1), scheduler.dropped(info.id)
    assert [call["number"] for call in calls(diary, 4)] == [0, 0, 0, 1]
    assert [entry["error"] for entry in diary.read(hook="batch_recover")] == ["WorkerDiedError"]

    (host,) = (child for child in set(psutil.Process().children()) - before if child.children())
    cluster = [host, *host.children()]
    assert len(cluster) == 2  # one worker for the one core
    sockets = [socket for process in cluster for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    # Others on this machine can connect too, but have no key.
    address = scheduler._node.places.executors["dask"].link.client.scheduler.address
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    with (
        create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 30) as plain,
        pytest.raises(OSError, match=r"(?i)certificate.required|reset|EOF"),
        stranger.wrap_socket(plain, suppress_ragged_eofs=False) as wrapped,
    ):
        wrapped.recv(1)
    scheduler.shutdown()
    eventually(lambda: not any(map(is_alive, cluster)))


def test_a_job_that_the_workers_cannot_import_fails_the_run(begin, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def work(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    work = job(importlib.import_module("only_here").work)
    info = begin(work).run_now("work").wait(30)
    assert "cannot load what it was sent (No module named 'only_here')" in info.reason


def test_what_cannot_be_sent_stops_init(start):
    with pytest.raises(JobError, match=r"The bindings \(lock\) cannot be sent.*make_bindings"):
        start(Steps, bindings=threading.Lock(), executor="dask")


def test_a_missing_extra_is_named(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SettingsError, match=r'pip install ".\[dask\]"'):
        start(Steps, executor="dask")
