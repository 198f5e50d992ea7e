import uuid
from contextlib import ExitStack

import pytest

from batchjobs import ScheduledJobsStarter
from tests.election.proxy import Proxy


class Election:
    """One application's election on a real server."""

    def __init__(self, kind, server):
        self.kind, self.server = kind, server
        self.app = f"app-{uuid.uuid4().hex[:8]}"
        self.path = f"batchjobs/{self.app}/default"

    def settings(self, via=None):
        where = "consul-address" if self.kind == "consul" else "zookeeper-hosts"
        address = (via or self.server).address
        return {"application-name": self.app, "leader-election": self.kind, where: address}


@pytest.fixture(params=["consul", "zookeeper"])
def election(request):
    return Election(request.param, request.getfixturevalue(request.param))


@pytest.fixture
def proxy(election):
    proxy = Proxy(election.server.address)
    yield proxy
    proxy.close()


@pytest.fixture
def store_url():
    return "memory"


@pytest.fixture
def join(election, clock):
    """Start a node with a store of its own, on the test's clock."""
    with ExitStack() as stack:

        def join(*jobs, via=None, framework=None, **tables):
            own = {"store": "memory", **election.settings(via), **(framework or {})}
            settings = {"settings": own, **tables}
            scheduler = ScheduledJobsStarter.init("test", jobs, settings=settings, clock=clock)
            stack.callback(scheduler.shutdown, timeout=1)
            return scheduler

        yield join
