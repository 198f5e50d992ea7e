"""What the actors tell one another."""

from collections.abc import Collection
from typing import NamedTuple

from batchjobs.jobs.live_run import LiveRun


class Visit(NamedTuple):
    """Something about these jobs has changed. None means every job."""

    jobs: Collection[str] | None


class Refresh(NamedTuple):
    """The stored definitions of these jobs may have changed. None means every job."""

    jobs: Collection[str] | None


class Ended(NamedTuple):
    """The run's workers are done, and its end must be recorded."""

    run: LiveRun


class Wake(NamedTuple):
    """Look again."""


WAKE = Wake()
