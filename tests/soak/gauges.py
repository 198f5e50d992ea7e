"""What must level off, and the judgement of whether it did."""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

MB = 2**20


class Gauge(NamedTuple):
    read: Callable[[], float]
    slack: float
    """What it may gain without a leak. It does not grow with the number of runs."""


def _store_size():
    return sum(file.stat().st_size for file in Path(".batchjobs").glob("store.db*")) / MB


GAUGES = {
    "memory MB": Gauge(lambda: psutil.Process().memory_info().rss / MB, 10),
    # An object kept for each run shows here long before it shows in megabytes.
    "objects": Gauge(sys.getallocatedblocks, 15_000),
    "threads": Gauge(lambda: psutil.Process().num_threads(), 8),
    "open files": Gauge(lambda: psutil.Process().num_fds(), 6),
    # History is pruned every 10 s, so the file is as large as the fastest 10 s made it.
    "store MB": Gauge(_store_size, 15),
}


def growth(readings):
    """From the second quarter, when caches and pools have filled, to the last."""
    quarter = len(readings) // 4
    return statistics.median(readings[-quarter:]) - statistics.median(readings[quarter:][:quarter])
