"""Finding a cron expression's next time, beside croniter, cronsim and APScheduler."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from zoneinfo import ZoneInfo

from apscheduler.triggers.cron import CronTrigger
from croniter import croniter
from cronsim import CronSim

from batchjobs.triggers import Cron, due, place
from benchmarks import harness

# All four libraries read these alike, and none falls in an hour that DST changes.
EXPRESSIONS = [
    "* * * * *",
    "*/5 * * * *",
    "17 * * * *",
    "30 7 * * *",
    "*/15 9-17 * * mon-fri",
    "0 6,18 * * sat,sun",
    "0 12 1,15 * *",
    "45 23 28 */3 *",
]
ZONES = ["UTC", "Europe/London", "America/New_York", "Asia/Kolkata"]
START = datetime(2025, 1, 6, 0, 0, 30, tzinfo=UTC)
STEPS = 200
TRIGGERS = 10_000

Step = Callable[[datetime], datetime]


def ours(expression: str, start: datetime) -> Step:
    return Cron(expression, time_zone=start.tzinfo).next_after


# Each peer parses once and, where it can, keeps its place between calls.


def by_cronsim(expression: str, start: datetime) -> Step:
    times = CronSim(expression, start)
    return lambda _: next(times)


def by_croniter(expression: str, start: datetime) -> Step:
    times = croniter(expression, start)
    return lambda _: times.get_next(datetime)


def by_apscheduler(expression: str, start: datetime) -> Step:
    trigger = CronTrigger.from_crontab(expression, start.tzinfo)
    return lambda last: trigger.get_next_fire_time(last, last)


def next_times_a_second(library: Callable[[str, datetime], Step]) -> float:
    seconds = 0.0
    for expression, zone in product(EXPRESSIONS, ZONES):
        slot = start = START.astimezone(ZoneInfo(zone))
        step = library(expression, start)
        started = time.perf_counter()
        for _ in range(STEPS):
            slot = step(slot)
        seconds += time.perf_counter() - started
        *_, (_, expected) = zip(range(STEPS), CronSim(expression, start), strict=False)
        harness.check(f"{expression} in {zone}", slot, expected)
    return len(EXPRESSIONS) * len(ZONES) * STEPS / seconds


def build_and_place() -> float:
    started = time.perf_counter()
    for n in range(TRIGGERS):
        expression = f"{n % 60} {n // 60 % 24} * * {n // 1440}-6"
        place(Cron(expression, time_zone=ZONES[n % len(ZONES)]), START)
    return (time.perf_counter() - started) * 1e3


def claim(late: timedelta) -> float:
    trigger = Cron("* * * * * *", time_zone="Europe/London")
    position, calls = place(trigger, START), 1000
    now = START + late
    started = time.perf_counter()
    for _ in range(calls):
        found = due(trigger, position, now, limit=1)
    seconds = time.perf_counter() - started
    harness.check(
        "the slots", (found.slots, found.position.fired), ([now], late.total_seconds() + 1)
    )
    return seconds / calls * 1e6


def main() -> None:
    harness.describe_machine("cronsim", "croniter", "apscheduler")
    libraries = {
        "batchjobs": ours,
        "cronsim": by_cronsim,
        "croniter": by_croniter,
        "APScheduler": by_apscheduler,
    }
    rates = harness.measure({k: partial(next_times_a_second, v) for k, v in libraries.items()})
    fastest = max(rates.keys() - {"batchjobs"}, key=lambda name: sorted(rates[name])[2])
    harness.report("Next times a second", rates, peer=fastest)
    building = harness.measure({"batchjobs": build_and_place})
    harness.report(f"Milliseconds to build and place {TRIGGERS:,} different triggers", building)
    delays = {"on time": 0, "2 minutes late": 120, "10 years late": 3650 * 86_400}
    claims = {name: partial(claim, timedelta(seconds=late)) for name, late in delays.items()}
    harness.report("Microseconds to find what is due", harness.measure(claims), digits=1)


if __name__ == "__main__":
    main()
