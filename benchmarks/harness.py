"""What the benchmarks share. Each other file here is one, and `make bench` runs them all."""

import multiprocessing
import os
import platform
import resource
import sqlite3
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from importlib.metadata import version

Trial = Callable[[], float]
"""Does some work, checks that it was done, and returns its figure. It must be picklable."""


def measure(trials: Mapping[str, Trial], rounds: int = 5) -> dict[str, list[float]]:
    """The trials take turns, so that a busy spell on the machine falls on all of them."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            # A spawned process would inherit this one's peak memory; a fork server's does not.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
                samples[name].append(pool.submit(_in_empty_folder, trial).result())
    return samples


def report(
    title: str, samples: Mapping[str, list[float]], *, peer: str | None = None, digits: int = 0
) -> None:
    """Print each median, its range, and its ratio to the peer's."""
    print(f"\n{title}")
    for name, figures in samples.items():
        median = statistics.median(figures)
        low, high = min(figures), max(figures)
        spread = f"({low:,.{digits}f} to {high:,.{digits}f})" if len(figures) > 1 else ""
        ratio = f"{median / statistics.median(samples[peer]):6.2f} x" if peer else ""
        print(f"  {name:<36}{median:>10,.{digits}f}  {spread:<22}{ratio}".rstrip(), flush=True)


def describe_machine(*peers: str) -> None:
    parts = [
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        f"Python {platform.python_version()}",
        f"SQLite {sqlite3.sqlite_version}",
        *(f"{name} {version(name)}" for name in ("batchjobs", *peers)),
    ]
    print("; ".join(parts), flush=True)


def peak_megabytes() -> float:
    """The most memory that this process has had resident."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise RuntimeError(f"{what} is {found!r}, and should be {expected!r}")


def _in_empty_folder(trial: Trial) -> float:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return trial()
