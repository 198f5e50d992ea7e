"""Serves a job that is defined in `__main__`, until a signal or the end of its one run."""

import ctypes
import json
import logging
import os
import signal
import sys
import threading
from pathlib import Path

from batchjobs import Interval, ScheduledJobsStarter
from tests.executors.jobs import Diary, Steps
from tests.processes.programs.talk import say
from tests.support import eventually


class Main(Steps):
    key = "steps"
    schedule = Interval("1 day")


def announce_wait():
    eventually(lambda: signal.getsignal(signal.SIGINT) is not signal.default_int_handler)
    say("waiting")


def fork(how):
    if how() == 0:
        os.read(0, 1)  # until the test closes the pipe
        os._exit(0)
    say("forked")


def serve(jobs):
    diary, settings = Diary(Path("diary").resolve()), json.loads(sys.argv[1])
    scheduler = ScheduledJobsStarter.init("test", jobs, diary, settings=settings, start=False)

    signal.signal(signal.SIGUSR1, lambda *_: fork(os.fork))
    signal.signal(signal.SIGUSR2, lambda *_: fork(ctypes.PyDLL(None).fork))

    def hear(event):
        if event.run and event.run.state.finished:
            say("ended", event.run.state, event.run.reason)
            scheduler.shutdown()

    scheduler.subscribe(hear)
    scheduler.start()
    threading.Thread(target=announce_wait, daemon=True).start()
    scheduler.wait()


if __name__ == "__mp_main__" and Path("hold-starts").exists():
    say("starting", os.getpid())
    eventually(lambda: not Path("hold-starts").exists(), timeout=60)

if __name__ == "__main__":
    os.setsid()  # so that the test can signal its whole group, as a terminal does
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may have left it ignored
    logging.basicConfig(level=logging.INFO)
    serve([Main])
