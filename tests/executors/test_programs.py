"""What holds on every executor when the program is a real process, and is killed or stopped."""

import json
import os
import signal

import psutil
import pytest

from tests.executors.jobs import is_alive
from tests.processes.conftest import python  # noqa: F401
from tests.support import eventually

WITH_CHILDREN = pytest.mark.parametrize("executor", ["process", "local dask"])


@pytest.fixture
def serve(python, executor, framework):  # noqa: F811
    def serve(*steps, program=("-m", "tests.executors.program")):
        table = {"executor": executor.split()[-1], "checkpoint-interval": 0}
        settings = {"settings": framework, "defaults": table | {"data": {"steps": steps}}}
        return python(*program, json.dumps(settings))

    return serve


def begun(diary, count):
    eventually(lambda: len(diary.read(hook="process_batch")) == count)


def test_after_kill_9_only_the_batch_in_flight_is_repeated(serve, diary):
    steps = "nothing", "until_released", "nothing"
    first = serve(*steps)
    begun(diary, 2)
    first.kill()
    diary.write(hook="release")
    second = serve(*steps)

    assert second.finish() == 0
    assert second.said("ended") == ["succeeded None"]
    calls = diary.read(hook="process_batch")
    assert [(call["number"], call["attempt"]) for call in calls] == [(0, 1), (1, 1), (1, 1), (2, 1)]
    assert calls[1]["batch_id"] == calls[2]["batch_id"]


@WITH_CHILDREN
def test_no_worker_outlives_its_parent(serve, diary):
    program = serve("hold_the_gil")
    begun(diary, 1)
    program.kill()  # it reads the output to its end, which any descendant would hold open


@pytest.mark.parametrize(
    ("executor", "step", "fork"),
    [
        ("process", "hold_the_gil", signal.SIGUSR1),
        ("process", "run_a_program", signal.SIGUSR2),  # a fork by C code
        ("local dask", "hold_the_gil", signal.SIGUSR1),
    ],
)
def test_nor_does_a_fork_of_the_parent_keep_a_worker_alive(serve, diary, step, fork):
    program = serve(step)
    begun(diary, 1)
    program.send(fork)
    program.expect("forked")
    worker = psutil.Process(diary.read(hook="process_batch")[0]["pid"])
    doomed = [worker, *worker.children()]
    program.send(signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, doomed)))


@pytest.fixture
def hold_starts(tmp_path):
    """While it exists, each child waits as it imports the main module."""
    (flag := tmp_path / "hold-starts").touch()
    yield flag
    flag.unlink(missing_ok=True)


@WITH_CHILDREN
def test_nor_does_one_that_is_still_starting_outlive_it(serve, hold_starts):
    program = serve("nothing")
    program.expect("starting")
    program.kill()


@WITH_CHILDREN
def test_a_worker_that_is_killed_as_it_starts_is_replaced(serve, hold_starts):
    program = serve("nothing")
    os.kill(int(program.expect("starting").split()[1]), signal.SIGKILL)
    hold_starts.unlink()
    assert program.expect("ended succeeded")
    assert "__main__" not in program.output


@WITH_CHILDREN
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_as_a_worker_starts_only_interrupts(serve, hold_starts, number):
    program = serve("nothing")
    eventually(
        lambda: program.expect("") and program.said("starting") and "waiting" in program.lines
    )
    for process in psutil.Process(program.pid).children(recursive=True):
        process.send_signal(number)
    program.send(number)
    program.expect("Got SIG")
    hold_starts.unlink()

    assert program.finish() == 0
    assert not program.said("ended")
    assert "Traceback" not in program.output and "as it started" not in program.output
    assert serve("nothing").expect("ended ") == "ended succeeded None"


@pytest.mark.parametrize("executor", ["thread", "process", "dask", "local dask"])
def test_ctrl_c_to_the_group_lets_the_batch_in_flight_finish(serve, diary):
    program = serve("until_released", "nothing")
    begun(diary, 1)
    program.expect("waiting")
    os.killpg(program.pid, signal.SIGINT)
    program.expect("Got SIGINT")
    diary.write(hook="release")

    assert program.finish() == 0
    assert diary.read(hook="commit_batch", number=0, result="success")
    assert not diary.read(hook="batch_recover")
    assert "Traceback" not in program.output


@WITH_CHILDREN
def test_a_main_module_without_the_guard_is_told_the_fix(serve, tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text("from tests.executors.program import Main, serve\nserve([Main])\n")
    program = serve("nothing", program=[str(script)])
    assert 'under `if __name__ == "__main__":`' in program.expect("as it started")


@pytest.mark.parametrize("executor", ["process", "dask"])
def test_a_function_and_a_batch_type_from_main(serve, tmp_path):
    script = tmp_path / "script.py"
    for source in (A_FUNCTION, A_BATCH_TYPE):
        script.write_text(f"{source}\nif __name__ == '__main__':\n    serve([work])\n")
        program = serve(program=[str(script)])
        assert program.expect("ended ") == "ended succeeded None"
        assert program.finish() == 0


A_FUNCTION = """
from batchjobs import Interval, job
from tests.executors.program import serve

@job(schedule=Interval("1 day"), key="function", args=[2])
def work(n):
    assert n == 2
"""

A_BATCH_TYPE = """
from dataclasses import dataclass
from batchjobs import BatchProcessActor, BatchResult, BatchSettings, Interval
from tests.executors.program import serve

@dataclass
class Part:
    size: int

class Settings(BatchSettings):
    least: int = 1

class work(BatchProcessActor[Part, Settings]):
    schedule = Interval("1 day")

    def fetch_all_batches(self):
        return [Part(2)]

    def process_batch(self, batch):
        assert isinstance(batch, Part)
        return BatchResult.retry(Part(1), after=0) if batch.size > self.settings.least else None
"""
