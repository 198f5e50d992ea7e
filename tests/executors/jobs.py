"""Jobs that other processes can import. They report through a file and through their counts."""

import asyncio
import ctypes
import json
import os
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from multiprocessing import parent_process
from pathlib import Path

import psutil

from batchjobs import BatchProcessActor, BatchResult, BatchSettings, current_run, job


@dataclass
class Diary:
    path: Path
    maker: int = 0

    def write(self, **entry):
        with self.path.open("a") as file:
            file.write(json.dumps({"pid": os.getpid(), **entry}) + "\n")

    def read(self, **wanted):
        lines = self.path.read_text().split("\n")[:-1] if self.path.exists() else []
        return [entry for entry in map(json.loads, lines) if wanted.items() <= entry.items()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def make_diary(path):
    diary = Diary(path, maker=os.getpid())
    diary.write(hook="make_bindings")
    return diary


@dataclass
class Step:
    number: int
    does: str = "nothing"


class StepSettings(BatchSettings):
    colour: str = "red"
    deadly_starts: int = 0


class Unpicklable(Exception):
    def __init__(self):
        super().__init__("it holds a lock")
        self.lock = threading.Lock()


class Steps(BatchProcessActor[Step, StepSettings, Diary]):
    """The run's data lists what each batch does."""

    def on_start(self):
        self.thread = threading.get_ident()
        self.bindings.write(hook="on_start")
        in_workers = {entry["pid"] for entry in self.bindings.read(hook="on_start")} - {
            os.getppid()
        }
        if parent_process() and len(in_workers) <= self.settings.deadly_starts:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_stop(self):
        self.bindings.write(hook="on_stop")

    def on_run_end(self, info):
        self.bindings.write(hook="on_run_end", state=info.state)

    def fetch_all_batches(self):
        return [Step(number, does) for number, does in enumerate(self.run.data["steps"])]

    def process_batch(self, batch):
        assert self.thread == threading.get_ident()
        self.note(batch)
        return getattr(self, batch.does)()

    def batch_recover(self, batch, error):
        self.bindings.write(hook="batch_recover", number=batch.number, error=type(error).__name__)
        return BatchResult.drop("hopeless") if isinstance(error, Unpicklable) else None

    def commit_batch(self, batch, result):
        self.bindings.write(hook="commit_batch", number=batch.number, result=result.kind)

    def note(self, batch):
        run = self.run
        self.bindings.write(
            hook="process_batch",
            number=batch.number,
            attempt=run.attempt,
            batch_id=run.batch_id,
            run=run.id,
            slot=run.scheduled_at.isoformat(),
            colour=self.settings.colour,
            maker=self.bindings.maker,
        )
        run.count("calls")

    def nothing(self):
        return None

    def fail_once(self):
        if self.run.attempt == 1:
            raise SystemExit("first try")

    def fail_for_good(self):
        raise Unpicklable

    def narrow(self):
        return BatchResult.retry(Step(99))

    def nonsense(self):
        return threading.Lock()

    def until_cancelled(self):
        self.run.sleep(60)
        return BatchResult.success() if self.run.cancelled else BatchResult.drop()

    def look_for_a_stop(self):
        return BatchResult.success() if self.run.cancelled else None

    def until_released(self):
        while self.run.attempt == 1 and not self.bindings.read(hook="release"):
            time.sleep(0.01)

    def meet_the_others(self):
        while len(self.bindings.read(hook="process_batch")) < self.settings.concurrency:
            time.sleep(0.01)

    def segfault_once(self):
        if self.run.attempt == 1:
            ctypes.string_at(0)

    def be_terminated_once(self):
        if len(self.bindings.read(hook="process_batch")) == 1:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # as a library might
            signal.raise_signal(signal.SIGTERM)

    def terminate_a_program(self):
        with subprocess.Popen(["sleep", "600"]) as program:
            program.terminate()

    def run_a_program(self):
        program = subprocess.Popen(["sleep", "600"])
        self.bindings.write(hook="program", program=program.pid)
        program.wait()

    def hold_the_gil(self):
        ctypes.PyDLL(None).sleep(600)


class AsyncSteps(Steps):
    key = "steps"

    async def process_batch(self, batch):
        self.note(batch)
        await asyncio.sleep(0)
        try:
            return await asyncio.to_thread(getattr(self, batch.does))
        except asyncio.CancelledError:
            self.bindings.write(hook="cancelled")
            raise


@job(args=[2])
def decorated(n):
    current_run().count("n", n)
    current_run().count("pid", os.getpid())
