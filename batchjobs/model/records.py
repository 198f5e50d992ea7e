"""What the store keeps of a run and its plan. Instants are in UTC."""

import itertools
import json
import os
import random
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum
from typing import Any, NamedTuple

from batchjobs.model.info import RunInfo, RunState

_serial = itertools.count()
# Not os.urandom, which lets go of the GIL; nor the shared generator, which a program may seed.
dice = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=dice.seed)


def new_id() -> str:
    """An id that is unique everywhere. It leads with the time, so that indexes grow at one end."""
    milliseconds, serial = time.time_ns() // 1_000_000, next(_serial) & 0xFFF
    return f"{milliseconds:011x}{serial:03x}{dice.getrandbits(40):010x}"


@dataclass(slots=True)
class Progress:
    """How far a run has come. A checkpoint writes it whole."""

    plan: str | None = None
    total: int | None = None
    """Set when the plan is sealed."""
    resumable: bool = False
    longest: int = 0
    """The characters in its longest batch."""
    cursor: int = 0
    """Every batch before this one has succeeded, is in `open`, or has a row as a setback."""
    open: list[int] = field(default_factory=list)
    succeeded: int = 0
    dropped: int = 0
    retried: int = 0
    counts: dict[str, int | float] = field(default_factory=dict)
    attempts: int = 0
    """The attempts that fetch, or `execute`, has used up."""
    crashes: int = 0
    """How often the process has died since the run last made progress."""
    complete: bool = False
    """Only the closing hooks are left."""
    failure: str | None = None
    """Why the run must end as failed before its plan does."""
    hold_until: datetime | None = None
    run_time: timedelta = timedelta(0)
    adopted: bool = False
    """Under `run-on = "all"`: it was another node's slot."""

    def note_length(self, characters: int) -> None:
        self.longest = max(self.longest, characters)

    @property
    def page(self) -> int:
        """How many of its batches to read at a time."""
        return max(1, min(500, 4_000_000 // max(self.longest, 1)))

    def is_untouched(self, index: int) -> bool:
        """Whether nothing is recorded of that batch."""
        return index >= self.cursor or index in self.open


@dataclass(slots=True, kw_only=True, eq=False)
class RunRecord:
    id: str = field(default_factory=new_id)
    app: str = ""
    """Filled in when it starts."""
    job: str
    """The job's key in normal form."""
    key: str
    state: RunState = RunState.QUEUED
    reason: str | None = None
    traceback: str | None = None
    trigger: str | None = None
    scheduled_at: datetime
    zone: tzinfo = UTC
    slots: int | None = 1
    last_slot: datetime | None = None
    previous_success: datetime | None = None
    data: dict[str, Any] = field(default_factory=dict)
    data_of: str | None = None
    """For a retry or a backfill, the trigger whose data it gets."""
    priority: int = 5
    in_order: bool = False
    """Waits for earlier such runs, whatever the dedup strategy."""
    backlog: bool = False
    """So far back in a backfill that the dispatcher need not read it yet."""
    retry_of: str | None = None
    retried_by: str | None = None
    paused: bool = False
    cancel: str | None = None
    """Why its node is asked to cancel it."""
    node: str | None = None
    token: int = 0
    """Rises whenever the run changes hands."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    progress: Progress = field(default_factory=Progress)
    unreadable: str | None = None
    """What this node cannot read of its row. It does not start such a run."""

    def local(self, instant: datetime) -> datetime:
        return instant.astimezone(self.zone)

    def info(self) -> RunInfo:
        progress = self.progress
        return RunInfo(
            id=self.id,
            key=self.key,
            state=self.state,
            reason=self.reason,
            traceback=self.traceback,
            trigger=self.trigger,
            scheduled_at=self.local(self.scheduled_at),
            slots=self.slots,
            last_slot=self.local(self.last_slot or self.scheduled_at),
            started_at=self.started_at,
            ended_at=self.ended_at,
            run_time=progress.run_time,
            node=self.node,
            retry_of=self.retry_of,
            retried_by=self.retried_by,
            paused=self.paused and not self.state.finished,
            resumable=progress.resumable,
            total=progress.total,
            succeeded=progress.succeeded,
            dropped=progress.dropped,
            retried=progress.retried,
            counts=dict(progress.counts),
        )


class StoredDefinition(NamedTuple):
    """A job defined as data. It can only name code that the program has registered."""

    code: str
    """The normal key of that job."""
    settings: dict[str, Any]
    secret: list[str] | None = None
    """The settings that are secret by their type, for a process without the code, if known."""

    @classmethod
    def parse(cls, text: str) -> "StoredDefinition":
        fields = json.loads(text)
        return cls(fields["code"], fields["settings"], fields.get("secret"))

    def text(self) -> str:
        return json.dumps(
            {k: v for k, v in self._asdict().items() if v is not None}, sort_keys=True
        )

    def is_same_job(self, other: "StoredDefinition") -> bool:
        return self._replace(secret=None).text() == other._replace(secret=None).text()


class Chunk(NamedTuple):
    """Consecutive batches of a plan."""

    first: int
    texts: list[str]
    """Each batch as JSON; empty once it has been deleted."""
    ids: list[str]
    """The batches' ids if they came from an earlier run, else empty."""
    marks: list[str]
    """One for each batch, or none."""

    @property
    def last(self) -> int:
        return self.first + len(self.texts) - 1

    def batch(self, plan: str, index: int) -> "PlannedBatch":
        at = index - self.first
        batch_id = self.ids[at] if self.ids else f"{plan}-{index}"
        return PlannedBatch(index, batch_id, self.texts[at], self.marks[at] if self.marks else None)


class BatchState(StrEnum):
    WAITING = "waiting"
    """At the back of the plan."""
    IN_PLACE = "in-place"
    """To be tried again before any other."""
    DROPPED = "dropped"


@dataclass(slots=True)
class PlannedBatch:
    """One batch of a plan. It gets a row of its own, as a setback, once an attempt has failed."""

    index: int
    id: str
    text: str
    mark: str | None = None
    state: BatchState | None = None
    attempts: int = 0
    """The attempts that it has used up."""
    failed_at: datetime | None = None
    after: timedelta | None = None
    """The delay that the job asked for, in place of the backoff."""
    due: datetime | None = None
    error: str | None = None
    traceback: str | None = None
    verdict: str | None = None
    """Set while only its commit is left: "success", "drop", or "uncommitted" for a success whose
    work may lie on its actor."""
    commit_attempts: int = 0
