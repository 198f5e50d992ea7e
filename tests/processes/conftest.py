import json

import pytest

from batchjobs import ScheduledJobsStarter
from tests.processes.process import Process


@pytest.fixture
def python(tmp_path):
    """Starts Python in the test's folder, where all its processes share the default store."""
    started = []

    def python(*arguments, **variables):
        started.append(Process(tmp_path, *arguments, **variables))
        return started[-1]

    yield python
    for process in started:
        process.close()


@pytest.fixture
def serve(python):
    """Starts programs/serve.py. Each keyword is a job to run, or `settings`, with its table."""
    return lambda **tables: python("-m", "tests.processes.programs.serve", json.dumps(tables))


@pytest.fixture
def store_file(tmp_path):
    return tmp_path / ".batchjobs" / "store.db"


@pytest.fixture
def observer(store_file):
    """Looks into the store and runs nothing. Its first call opens it, so the store starts fresh."""
    opened = []

    def observer():
        if not opened:
            settings = {"settings": {"store": f"sqlite:///{store_file}"}}
            opened.append(ScheduledJobsStarter.init("test", [], settings=settings, start=False))
        return opened[0]

    yield observer
    for scheduler in opened:
        scheduler.shutdown()
