"""How soon a change takes effect, what it costs other jobs, and what watching costs at rest."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from batchjobs import BatchProcessActor, Interval, ScheduledJobsStarter, current_run, job
from benchmarks import harness
from tests.servers.consul import HOW_TO_GET_IT, Agent, find_program

JOBS = 10_000
Put = Callable[[dict[str, str]], None]
"""Writes values by paths such as "my-job/retries"."""
Source = Callable[[], Any]


@contextmanager
def in_a_file() -> Iterator[tuple[Any, Put]]:
    path, held = Path("settings.toml"), dict[str, str]()

    def put(values: dict[str, str]) -> None:
        held.update(values)
        lines = (f'{key.replace("/", ".")} = "{value}"\n' for key, value in held.items())
        path.write_text("[scheduledjobs]\n" + "".join(lines))

    yield path, put


@contextmanager
def in_consul() -> Iterator[tuple[Any, Put]]:
    agent = Agent(".").start()

    def put(values: dict[str, str]) -> None:
        for key, value in values.items():
            agent.put(f"bench/scheduledjobs/{key}", value)

    framework = {"consul-enabled": True, "consul-address": agent.address}
    try:
        yield {"settings": {**framework, "consul-watched-paths": ["bench"]}}, put
    finally:
        agent.stop()


class TwoBatches(BatchProcessActor[int]):
    def fetch_all_batches(self) -> list[int]:
        return [0, 1]

    def process_batch(self, batch: int) -> None:
        self.bindings.release()


def time_to_effect(source: Source) -> float:
    """From the start of the write to the next batch of a run that was in a ten-minute pause."""
    batches = threading.Semaphore(0)
    with source() as (settings, put):
        put({"two-batches/batch-interval": "10 minutes"})
        with ScheduledJobsStarter.init("bench", [TwoBatches], batches, settings=settings) as jobs:
            jobs.run_now(TwoBatches)
            harness.check("the first batch", batches.acquire(timeout=10), True)
            time.sleep(0.5 + random.random())  # anywhere between two looks at the files
            started = time.perf_counter()
            put({"two-batches/batch-interval": "0"})
            harness.check("the second batch", batches.acquire(timeout=10), True)
            return (time.perf_counter() - started) * 1000


def worst_delay(source: Source, keys: int) -> float:
    """Of a job with a slot every 20 ms, while one of `keys` keys changes three times."""
    delays: list[float] = []

    def tick() -> None:
        delays.append((datetime.now(UTC) - current_run().scheduled_at).total_seconds() * 1000)

    jobs = [
        job(print, key=f"job-{n}", schedule=Interval("1d", anchor_time="0:00")) for n in range(JOBS)
    ]
    jobs.append(job(tick, schedule=Interval("20ms"), job_dedup_strategy="run-concurrent"))
    with source() as (settings, put):
        put({f"job-{n}/retries": "1" for n in range(keys)})
        with ScheduledJobsStarter.init("bench", jobs, settings=settings) as scheduler:
            time.sleep(5)  # for the first visit to every job
            delays.clear()
            for retries in 2, 3, 4:
                put({"job-0/retries": str(retries)})
                while scheduler.settings("job-0")["job-0.retries"].value != retries:
                    time.sleep(0.1)
                time.sleep(0.3)
            return max(delays)


def idle_cost(source: Source) -> float:
    """The CPU time of the threads that watch, over a spell that holds a blocking query's end."""

    def used() -> float:
        names = "batchjobs-tuner", "batchjobs-publisher", "batchjobs-consul"
        threads = [t.ident for t in threading.enumerate() if t.name in names and t.ident]
        return sum(time.clock_gettime(time.pthread_getcpuclockid(each)) for each in threads)

    with source() as (settings, put):
        put({"two-batches/retries": "1"})
        with ScheduledJobsStarter.init("bench", [TwoBatches], settings=settings):
            time.sleep(1)
            before = used()
            time.sleep(32)
            return (used() - before) / 32 * 100


def main() -> None:
    harness.describe_machine()
    sources: dict[str, Source] = {"a file": in_a_file}
    if find_program():
        sources["Consul"] = in_consul
    else:
        print(HOW_TO_GET_IT)
    effect = {name: partial(time_to_effect, source) for name, source in sources.items()}
    harness.report("ms from a write to its effect", harness.measure(effect))
    delay = {
        f"{name} with {keys:,} keys": partial(worst_delay, source, keys)
        for name, source in sources.items()
        for keys in (100, JOBS)
    }
    title = f"ms of the worst delay to a slot, as one key changes among {JOBS:,} jobs"
    harness.report(title, harness.measure(delay, rounds=3))
    idle = {name: partial(idle_cost, source) for name, source in sources.items()}
    harness.report("% of a core to watch, at rest", harness.measure(idle, rounds=1), digits=3)


if __name__ == "__main__":
    main()
