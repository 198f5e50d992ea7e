"""Asks for a run in a forked child, and then in the parent."""

import os
import sys

from batchjobs import OperationError, ScheduledJobsStarter, job
from tests.processes.programs.talk import say


@job
def greet():
    say("hello")


scheduler = ScheduledJobsStarter.init("test", [greet])
if os.fork() == 0:
    try:
        scheduler.run_now(greet)
    except OperationError as error:
        say("refused", error)
    sys.exit()  # and so through the exit handlers, which must leave the parent's store alone

say("child", os.waitstatus_to_exitcode(os.wait()[1]))
say("parent", scheduler.run_now(greet).wait().state)
scheduler.shutdown()
