"""How soon another process takes over a run or starts one, and how evenly jobs spread."""

import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from batchjobs import BatchProcessActor, ScheduledJobsStarter, Scheduler, job
from benchmarks import harness
from tests.processes.process import Process
from tests.servers.postgres import Postgres

STORES = ("SQLite", "PostgreSQL")
JOBS = 30
REQUESTS = 40


def say(word: str, *rest: object) -> None:
    """With the monotonic time, which all of a machine's processes share."""
    print(word, time.monotonic(), *rest, flush=True)


class Long(BatchProcessActor[int]):
    def fetch_all_batches(self) -> range:
        return range(10_000)

    def process_batch(self, batch: int) -> None:
        say("batch", batch)
        time.sleep(0.05)


def serve(url: str) -> None:
    jobs = [Long, *(job(lambda: say("ran"), key=f"job-{n}") for n in range(JOBS))]
    scheduler = ScheduledJobsStarter.init("bench", jobs, settings={"settings": {"store": url}})
    say("serving")
    scheduler.wait()


class Cluster:
    """Node processes, and a scheduler here that only gives orders."""

    def __init__(self, url: str, stack: ExitStack) -> None:
        self._url, self._stack = url, stack
        settings = {"settings": {"store": url, "framework-log-level": "ERROR"}}
        client = ScheduledJobsStarter.init("bench", [], settings=settings, start=False)
        self.client: Scheduler = stack.enter_context(client)

    def add_node(self) -> Process:
        node = Process(Path.cwd(), "-m", "benchmarks.failover", self._url)
        self._stack.callback(node.close)
        node.expect("serving")
        return node


@contextmanager
def cluster_on(store: str) -> Iterator[Cluster]:
    with ExitStack() as stack:
        if store == "SQLite":
            yield Cluster("sqlite:///store.db", stack)
        else:
            yield Cluster(stack.enter_context(closing(Postgres(durable=True))).url(), stack)


def seconds_to_resume(store: str, number: signal.Signals) -> float:
    with cluster_on(store) as cluster:
        first = cluster.add_node()
        cluster.client.run_now("long")
        first.expect("batch")
        second = cluster.add_node()
        time.sleep(random.uniform(0.2, 5.2))  # anywhere between two renewals of the lease
        sent = time.monotonic()
        first.send(number)
        _, resumed, batch = second.expect("batch").split()
        first.finish()
        step = int(batch) - int(first.said("batch")[-1].split()[1])
        allowed = (1,) if number is signal.SIGTERM else (0, 1)
        harness.check(f"whether it resumed in place (it moved by {step})", step in allowed, True)
        return float(resumed) - sent


def slowest_run_now(store: str) -> float:
    with cluster_on(store) as cluster:
        node, delays = cluster.add_node(), []
        for _ in range(REQUESTS):
            time.sleep(random.uniform(0, 0.05))  # anywhere between two of the node's polls
            asked = time.monotonic()
            handle = cluster.client.run_now("job-0")
            delays.append(float(node.expect("ran").split()[1]) - asked)
            harness.check("the run", handle.wait(10).state, "succeeded")
        return 1000 * max(delays)


def largest_share(store: str) -> float:
    with cluster_on(store) as cluster:
        for _ in range(3):
            cluster.add_node()
        time.sleep(0.5)  # for the first two to hear of the third
        runs = [h.wait(10) for h in [cluster.client.run_now(f"job-{n}") for n in range(JOBS)]]
        harness.check("the runs' states", {run.state for run in runs}, {"succeeded"})
        return max(Counter(run.node for run in runs).values())


def main() -> None:
    harness.describe_machine("psycopg")
    after_kill = partial(seconds_to_resume, number=signal.SIGKILL)
    after_stop = partial(seconds_to_resume, number=signal.SIGTERM)
    for title, trial, digits in [
        ("Seconds from kill -9 to the next batch", after_kill, 2),
        ("Seconds from SIGTERM to the next batch", after_stop, 2),
        (f"Milliseconds from run_now to the start, slowest of {REQUESTS}", slowest_run_now, 0),
        (f"Largest share of {JOBS} jobs on three nodes", largest_share, 0),
    ]:
        trials = {store: partial(trial, store) for store in STORES}
        harness.report(title, harness.measure(trials, rounds=3), digits=digits)


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(sys.argv[1])
    else:
        main()
