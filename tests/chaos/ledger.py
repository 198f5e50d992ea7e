"""What the jobs really did: an append-only file that owes nothing to the store."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

SECOND = 1_000_000


def now() -> int:
    """Microseconds by the machine's true clock, which the database reads too."""
    return time.time_ns() // 1000


class Attempt(NamedTuple):
    node: str
    thread: int
    job: str
    slot: int
    run: str
    batch: int
    batch_id: str
    began: int
    done: int | None = None


class Ledger:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def add(self, attempt: Attempt) -> None:
        # One unbuffered write, so that a kill loses nothing and lines do not mingle.
        os.write(self._file, f"{json.dumps(attempt)}\n".encode())


def read(path: Path) -> list[Attempt]:
    """Oldest first. The line for an attempt's end replaces the one for its beginning."""
    lines = (Attempt(*json.loads(line)) for line in path.read_text().splitlines())
    latest = {attempt._replace(done=None): attempt for attempt in lines}
    return sorted(latest.values(), key=lambda attempt: attempt.began)
