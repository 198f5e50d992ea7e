"""Each kind of user code forks, and each child leaves that code in its own way."""

import os
import sys

from prometheus_client import generate_latest

from batchjobs import BatchProcessActor, ScheduledJobsStarter
from tests.processes.programs.talk import say

WAYS = {
    "returns": lambda: None,
    "exits": lambda: sys.exit(7),
    "raises": lambda: 1 / 0,
    "scrapes": lambda: sys.exit(b"batchjobs_healthy{" in generate_latest()),
}


def fork(way):
    if child := os.fork():
        say("child", way, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    else:
        WAYS[way]()


class Forks(BatchProcessActor[str]):
    def fetch_all_batches(self):
        return list(WAYS)

    def process_batch(self, batch):
        fork(batch)

    async def commit_batch(self, batch, result):
        fork("returns")


if __name__ == "__main__":
    settings = {"forks": {"executor": sys.argv[1]}}
    with ScheduledJobsStarter.init("test", [Forks], settings=settings) as scheduler:
        scheduler.subscribe(lambda event: event.kind == "run-ended" and fork("exits"))
        info = scheduler.run_now(Forks).wait()
        say("ended", info.state, info.succeeded, info.retried)
