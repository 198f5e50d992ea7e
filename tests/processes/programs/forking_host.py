"""Forks while its scheduler is busy. The arguments: kind of threads, way to fork, and settings."""

import sys

if sys.argv[1] == "green" and __name__ == "__main__":
    from gevent import monkey

    monkey.patch_all()

import gc
import json
import multiprocessing
import os
import threading
import time
from urllib.request import ProxyHandler, build_opener

from batchjobs import Interval, ScheduledJobsStarter, job
from tests.processes.programs.talk import say

holding, released, ticked = threading.Event(), threading.Event(), threading.Event()


@job(schedule=Interval("100ms"))
def tick():
    say("ran", os.getpid())
    ticked.set()


@job
def hold():
    try:
        holding.set()
        while not released.wait(0.01):
            if os.getpid() != parent:
                say("ran", os.getpid())
    finally:
        say("cleaned", os.getpid())


@job(executor="process")
def elsewhere():
    say("worker", os.getpid())


def wakeups():
    return sys.modules["gevent"].get_hub().loop.iteration if sys.argv[1] == "green" else 0


def child():
    gc.collect()
    before = wakeups()
    time.sleep(0.5)  # which is when green threads would run
    say("wakeups", wakeups() - before)
    say("child", os.getpid())
    os.read(0, 1)


def plain():
    if os.fork() == 0:
        child()
        sys.exit()  # through `with`, the exit hooks and the finalizers


def daemon():
    if os.fork() == 0:
        os.setsid()
        plain()
        sys.exit()


def pool():
    multiprocessing.get_context("fork").Process(target=child).start()


if __name__ == "__main__":
    parent, settings = os.getpid(), {"settings": json.loads(sys.argv[3])}
    with ScheduledJobsStarter.init("test", [tick, hold, elsewhere], settings=settings) as scheduler:
        ticked.wait()
        scheduler.run_now(elsewhere).wait()
        held = scheduler.run_now(hold)
        holding.wait()
        threading.Thread(target=held.wait, daemon=True).start()
        gone, alive = os.pipe()
        globals()[sys.argv[2]]()
        os.close(alive)
        from select import select

        select([gone], [], [])
        released.set()
        say("ended", held.wait().state, scheduler.run_now(elsewhere).wait().state)
        ticked.clear()
        ticked.wait()
        say("probe", build_opener(ProxyHandler({})).open(f"{scheduler.http_url}/healthz").status)
