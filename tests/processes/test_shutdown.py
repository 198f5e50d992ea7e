"""A process is asked to stop, or comes to its end."""

import json
import signal
import time

import pytest

from batchjobs import RunState


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_finishes_the_batch_in_flight_and_repeats_none(serve, observer, number):
    first = serve(count={"await-stop-at": 4, "seconds-each": 0.02})
    first.expect("awaiting a stop")
    first.send(number)

    assert first.finish() == 0
    assert first.said("start") == first.said("done") == ["1", "2", "3", "4"]
    assert "Traceback" not in first.output
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded) == (RunState.INTERRUPTED, 4)

    second = serve(count={})
    assert second.finish() == 0
    assert second.said("start") == ["5", "6", "7", "8", "9", "10"]
    assert not second.said("fetch")
    assert observer().run(run.id).state is RunState.SUCCEEDED


def test_the_process_ends_by_the_timeout_though_a_job_hangs(serve, observer):
    first = serve(count={"pause-at": 4}, settings={"shutdown-timeout": "1s"})
    first.expect("paused")
    asked = time.monotonic()
    first.send(signal.SIGTERM)

    assert first.finish() == 0
    assert 0.5 < time.monotonic() - asked < 20  # it waited, but not for the default 25 s
    assert "count did not stop in time" in first.output
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded) == (RunState.INTERRUPTED, 3)

    second = serve(count={})
    assert second.finish() == 0
    assert second.said("start") == ["4", "5", "6", "7", "8", "9", "10"]
    assert observer().run(run.id).state is RunState.SUCCEEDED


def test_a_script_that_forgets_to_wait_ends_cleanly_and_is_told(python, observer):
    script = python("-m", "tests.processes.programs.forgetful")

    assert script.finish() == 0
    assert "Call wait()" in script.output
    assert "Traceback" not in script.output
    assert script.said("done") == ["1"]
    (run,) = observer().runs("count")
    assert (run.state, run.succeeded) == (RunState.INTERRUPTED, 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN], ids=["default", "ignored"])
def test_a_second_signal_ends_the_process_at_once(serve, observer, number, inherited):
    ours = signal.signal(number, inherited)
    try:
        process = serve(count={"pause-at": 4}, settings={"shutdown-timeout": "10 minutes"})
    finally:
        signal.signal(number, ours)
    process.expect("paused")
    process.send(number)
    process.expect("Send it again")
    process.send(number)
    assert process.finish() == -number


LATE_QUERY = """
import atexit, sqlalchemy
from batchjobs.store.sql import named

query = sqlalchemy.select(sqlalchemy.column("a"))
query.selected_columns
atexit.register(named, query, [])
raise KeyboardInterrupt
"""

TWICE = """
import os, runpy, signal, threading, time

def twice():
    while signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)
    while signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=twice, daemon=True).start())
runpy.run_module("tests.processes.programs.serve")
"""


def test_so_does_one_that_comes_before_the_shutdown_has_begun(python):
    tables = {"count": {"pause-at": 4}, "settings": {"shutdown-timeout": "10 minutes"}}
    process = python("-c", TWICE, json.dumps(tables))
    process.expect("paused")
    process.send(signal.SIGUSR1)
    assert process.finish() == -signal.SIGINT


def test_a_query_that_is_first_used_on_the_way_out_leaves_the_status_of_ctrl_c(python):
    assert python("-c", LATE_QUERY).finish() == -signal.SIGINT
