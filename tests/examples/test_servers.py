"""The examples that live in a web server, each under its real server on loopback."""

import re
import signal

import httpx
import psutil

from batchjobs import ScheduledJobsStarter
from tests.support import eventually


def client_of(server, announcement):
    url = re.search(r"http://127\.0\.0\.1:\d+", server.expect(announcement))[0]
    return httpx.Client(base_url=url, trust_env=False, timeout=30)


def uvicorn(python, module, **variables):
    app = f"examples.fastapi_sync.{module}:app"
    server = python("-m", "uvicorn", app, "--host", "127.0.0.1", "--port", "0", **variables)
    return server, client_of(server, "Uvicorn running on")


def test_the_sync_waits_out_a_429_and_then_copies_only_what_changed(python):
    crm_server, crm = uvicorn(python, "crm")
    server, shop = uvicorn(
        python,
        "app",
        CRM_URL=str(crm.base_url),
        NO_PROXY="127.0.0.1",
        BATCHJOBS_SYNC_CUSTOMERS__RETRIES="0",
    )
    with crm, shop:
        crm_server.expect("429 Too Many Requests")
        with ScheduledJobsStarter.init("shop", [], start=False) as observer:
            eventually(lambda: observer.runs("sync-customers")[0].state == "succeeded")
        assert len(shop.get("/customers").json()) == 45

        crm.put("/customers/7", params={"name": "Ada"})
        assert shop.post("/sync").json() == {"state": "succeeded", "retried": 0, "customers": 1}
        assert {"id": 7, "name": "Ada"} in shop.get("/customers").json()
        assert shop.get("/health").status_code == 200
    server.send(signal.SIGTERM)
    server.expect("Application shutdown complete")


def test_gunicorns_workers_run_each_slot_once_and_close_their_connections(python, tmp_path):
    assert python("-m", "examples.gunicorn_django.site").finish() == 0
    server = python(
        *("-m", "gunicorn", "-c", "python:examples.gunicorn_django.config", "-b", "127.0.0.1:0"),
        BATCHJOBS_PURGE_SESSIONS__SCHEDULE__SCHEDULE_INTERVAL="200ms",
        HOME=str(tmp_path),
    )
    site = client_of(server, "Listening at")
    for _ in range(3):
        server.expect("Started. The store is")
    with site, ScheduledJobsStarter.init("site", [], start=False) as observer:

        def runs():
            return [run for run in observer.runs("purge-sessions", limit=1000) if run.started_at]

        enough = len(runs()) + 5
        eventually(lambda: len(runs()) >= enough)
        observer.pause_job("purge-sessions")
        eventually(lambda: all(run.state == "succeeded" for run in runs()))

        assert len({run.scheduled_at for run in runs()}) == len(runs())
        assert sum(run.counts.get("deleted", 0) for run in runs()) == 250
        workers = psutil.Process(server.pid).children()
        files = [file.path for worker in workers for file in worker.open_files()]
        assert any(path.endswith("store.db") for path in files)
        assert not any(path.endswith("site.db") for path in files)
        assert site.get("/").json() == {"sessions": 0}
    server.send(signal.SIGTERM)
    assert server.finish() == 0
    assert "still running" not in server.output
