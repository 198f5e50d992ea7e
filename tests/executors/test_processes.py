import contextlib
import functools
import multiprocessing
import os
import threading

import psutil
import pytest

from batchjobs import BatchProcessActor, JobError
from tests.executors.jobs import Steps, make_diary
from tests.support import batch_job, eventually


@pytest.fixture
def executor():
    return "process"


def pids(diary):
    return [call["pid"] for call in diary.read(hook="process_batch")]


def test_workers_are_reused_make_their_own_bindings_and_end_with_the_scheduler(begin, diary):
    make = functools.partial(make_diary, diary.path)
    with begin(Steps, {"make_bindings": make}, bindings=None) as scheduler:
        for _ in range(2):
            scheduler.run_now("steps", {"steps": ["nothing"]}).wait(30)
    (pid,) = set(pids(diary))
    assert pid != os.getpid()
    assert [call["maker"] for call in diary.read(hook="process_batch")] == [pid, pid]
    assert pid not in [child.pid for child in multiprocessing.active_children()]


def test_a_worker_that_dies_costs_one_attempt_of_one_batch(begin, diary):
    steps = ["nothing", "segfault_once", "nothing"]
    info = begin(Steps).run_now("steps", {"steps": steps}).wait(30)
    assert (info.state, info.retried) == ("succeeded", 1)
    assert [entry["error"] for entry in diary.read(hook="batch_recover")] == ["WorkerDiedError"]


@pytest.mark.parametrize(("deaths", "retries"), [(2, 0), (3, 3)])
def test_workers_that_die_in_on_start_are_replaced(begin, deaths, retries):
    scheduler = begin(Steps, deadly_starts=deaths, retries=retries)
    info = scheduler.run_now("steps", {"steps": ["nothing"]}).wait(60)
    assert (info.state, info.retried) == ("succeeded", 0)


def test_an_on_start_that_kills_every_worker_fails_the_run_and_drops_nothing(begin):
    info = begin(Steps, deadly_starts=99, retries=0).run_now("steps", {"steps": ["x"]}).wait(60)
    assert (info.state, info.dropped) == ("failed", 0)
    assert "3 workers in a row" in info.reason and "exit code -9" in info.reason
    assert "__main__" not in info.reason


def test_sigterm_costs_no_attempt_and_still_ends_the_programs_of_a_job(begin):
    steps = ["be_terminated_once", "terminate_a_program"]
    info = begin(Steps, retries=0).run_now("steps", {"steps": steps}).wait(30)
    assert (info.state, info.succeeded) == ("succeeded", 2)


def test_a_timeout_kills_the_worker(begin, diary):
    scheduler = begin(Steps, process_timeout="1s", retries=0)
    info = scheduler.run_now("steps", {"steps": ["hold_the_gil", "nothing"]}).wait(30)
    assert (info.succeeded, info.dropped) == (1, 1)
    with pytest.raises(ProcessLookupError):
        os.kill(pids(diary)[0], 0)


def test_a_timeout_also_kills_what_the_job_started(begin, diary):
    scheduler = begin(Steps, process_timeout="1s", retries=0)
    scheduler.run_now("steps", {"steps": ["run_a_program"]}).wait(30)
    with contextlib.suppress(psutil.NoSuchProcess):
        program = psutil.Process(diary.read(hook="program")[0]["program"])
        eventually(lambda: program.status() == psutil.STATUS_ZOMBIE)


def test_a_job_or_bindings_that_cannot_be_sent_stop_init(begin):
    with pytest.raises(JobError, match=r"The job work cannot be sent.*top level"):
        begin(batch_job([1]))
    with pytest.raises(JobError, match=r"The bindings \(lock\) cannot be sent.*make_bindings"):
        begin(Steps, bindings=threading.Lock())


class Awkward(BatchProcessActor):
    def fetch_all_batches(self):
        if self.run.data["leave"] == "state":
            self.rates = {}
        return [1, threading.Lock() if self.run.data["leave"] == "lock" else (2, 3)]

    def process_batch(self, batch):
        self.run.count(type(batch).__name__)


@pytest.mark.parametrize(
    ("leave", "reason"), [("lock", "A batch of type lock cannot be sent"), ("state", "self.rates")]
)
def test_what_fetch_makes_unsendable_is_refused_before_the_first_batch(begin, leave, reason):
    info = begin(Awkward).run_now("awkward", {"leave": leave}).wait(30)
    assert (info.state, info.counts) == ("failed", {})
    assert reason in info.reason


def test_a_batch_need_not_be_json_to_be_sent(begin):
    info = begin(Awkward).run_now("awkward", {"leave": None}).wait(30)
    assert info.counts == {"int": 1, "tuple": 1}
