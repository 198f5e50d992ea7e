"""Small jobs and readers that many tests share."""

import contextlib
import os
import signal
import subprocess
import time
from datetime import UTC, datetime, timedelta

from batchjobs import BatchProcessActor, current_run, job

T0 = datetime(2030, 1, 1, tzinfo=UTC)


def batch_job(batches, process=None, *, key="work", batch_type=int, **members):
    """A job class over `batches`. `process` takes the actor and the batch."""
    members = {
        "key": key,
        "fetch_all_batches": batches if callable(batches) else lambda self: batches,
        "process_batch": process or (lambda self, batch: None),
        **members,
    }
    base = BatchProcessActor[batch_type]
    return type("Work", (BatchProcessActor,), {"__orig_bases__": (base,), **members})


def recorder(slots, schedule=None, *, key="tick", takes=0, **settings):
    """A plain job that notes its slot, then takes so long on the scheduler's clock."""

    def tick():
        slots.append(current_run().scheduled_at)
        current_run().sleep(takes)

    return job(tick, key=key, schedule=schedule, **settings)


def minutes(slots):
    return [(slot - T0) / timedelta(minutes=1) for slot in slots]


def seconds(instants):
    return [(instant - T0).total_seconds() for instant in instants]


def states(scheduler, key):
    """Oldest first."""
    return [str(run.state) for run in reversed(scheduler.runs(key))]


def fail(error):
    raise error


@contextlib.contextmanager
def running(command, **options):
    """A process that is killed on the way out. By default all its output is on `stdout`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def freeze(pid):
    """Stop a child process. Its threads go on for a moment after the signal, so wait for them."""
    os.kill(pid, signal.SIGSTOP)
    os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def eventually(condition, timeout=30):
    """For what happens in real time and gives no signal, such as a poll of the store."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result
