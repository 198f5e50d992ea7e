"""Searching, sorting and paging the jobs, for the API and the dashboard alike."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from batchjobs.model import JobSummary
from batchjobs.settings import normal_key
from batchjobs.status.verdicts import is_failing, is_halted

_NEVER = datetime.max.replace(tzinfo=UTC)

FILTERS: dict[str, Callable[[JobSummary], bool]] = {
    "all": lambda job: True,
    "failing": is_failing,
    "running": lambda job: job.running > 0,
    "paused": is_halted,
}
ORDERS: dict[str, Callable[[JobSummary], Any]] = {
    "problems": lambda job: (not is_failing(job), not is_halted(job)),
    "key": lambda job: 0,  # the order that they come in
    "next-run": lambda job: job.next_run or _NEVER,
    "last-run": lambda job: -job.last_run_at.timestamp() if job.last_run_at else 0,
}


class JobQuery(BaseModel):
    q: str = Field("", max_length=500, description="A part of the key.")
    show: Literal["all", "failing", "running", "paused"] = "all"
    sort: Literal["problems", "key", "next-run", "last-run"] = "problems"
    offset: int = Field(0, ge=0)
    limit: int = Field(50, ge=1, le=1000)

    def matching(self, jobs: Sequence[JobSummary]) -> list[JobSummary]:
        if part := normal_key(self.q):
            jobs = [job for job in jobs if part in normal_key(job.key)]
        return sorted(filter(FILTERS[self.show], jobs), key=ORDERS[self.sort])

    def page(self, matches: Sequence[JobSummary]) -> Sequence[JobSummary]:
        return matches[self.offset : self.offset + self.limit]
