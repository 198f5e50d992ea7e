"""Calls init on one SQLite store before a fork, and after it in the child."""

import contextlib
import ctypes
import os
import sys

from batchjobs import ScheduledJobsStarter, StoreError, job
from tests.processes.programs.talk import pause, say


@job
def greet():
    pass


way = sys.argv[1]
first = ScheduledJobsStarter.init("test", [greet], start=way == "started")
first.jobs()
opened, has_opened = os.pipe()
with first._node.store.read() if way == "in a transaction" else contextlib.nullcontext():
    child = ctypes.PyDLL(None).fork() if way == "by C code" else os.fork()
if child:
    os.close(has_opened)
    os.read(opened, 1)
    first.run_now(greet)
    first.shutdown()
    say("parent", "is done")
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
try:
    second = ScheduledJobsStarter.init("test", [greet], start=False)
except StoreError as error:
    say("refused", error)
    sys.exit()
os.close(has_opened)
pause()
second.run_now(greet)
say("child", "has written")
pause()
second.shutdown()
