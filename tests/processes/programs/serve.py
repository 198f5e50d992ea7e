"""Serves the jobs that its settings name, until a signal or until all their runs have finished."""

import json
import signal
import sys
import threading
import time

from batchjobs import ScheduledJobsStarter
from tests.processes.programs.jobs import JOBS
from tests.processes.programs.talk import say


def watch(scheduler):
    while not all(job.last_run and job.last_run.state.finished for job in scheduler.jobs()):
        for problem in scheduler.health().problems:
            say("problem", problem)
        time.sleep(0.02)
    scheduler.shutdown()


signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may have left it ignored
settings = json.loads(sys.argv[1])
jobs = [job for key, job in JOBS.items() if key in settings]
scheduler = ScheduledJobsStarter.init("test", jobs, settings=settings)
say("serving")
threading.Thread(target=watch, args=[scheduler], daemon=True).start()
scheduler.wait()
