"""Serves a job that is defined in `__main__`, until a signal or the end of its one run."""

import json
import logging
import os
import signal
import sys
import threading
from pathlib import Path

from batchjobs import Interval, ScheduledJobsStarter
from tests.executors.jobs import Diary, Steps
from tests.support import eventually


class Main(Steps):
    key = "steps"
    schedule = Interval("1 day")


def announce_wait():
    eventually(lambda: signal.getsignal(signal.SIGINT) is not signal.default_int_handler)
    print("waiting", flush=True)


def serve(jobs):
    diary, settings = Diary(Path("diary").resolve()), json.loads(sys.argv[1])
    scheduler = ScheduledJobsStarter.init("test", jobs, diary, settings=settings, start=False)

    def hear(event):
        if event.run and event.run.state.finished:
            print("ended", event.run.state, event.run.reason, flush=True)
            scheduler.shutdown()

    scheduler.subscribe(hear)
    scheduler.start()
    threading.Thread(target=announce_wait, daemon=True).start()
    scheduler.wait()


if __name__ == "__main__":
    os.setsid()  # so that the test can signal its whole group, as a terminal does
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may have left it ignored
    logging.basicConfig(level=logging.INFO)
    serve([Main])
