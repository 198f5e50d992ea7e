"""The wiring that one scheduler's actors share."""

import os
import socket
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from batchjobs.clock import Clock
from batchjobs.executors.places import Places
from batchjobs.jobs.definition import JobDefinition
from batchjobs.model.lease import Lease
from batchjobs.monitoring.log import Log
from batchjobs.monitoring.problems import Problems
from batchjobs.scheduling.placement import Placement
from batchjobs.settings import Snapshot
from batchjobs.store import Store
from batchjobs.supervisor.live_runs import LiveRuns
from batchjobs.supervisor.messages import Backlog, Leadership, Mode
from batchjobs.supervisor.outlook import Outlook
from batchjobs.supervisor.post import Post
from batchjobs.supervisor.reporter import Reporter
from batchjobs.supervisor.roster import Roster

if TYPE_CHECKING:  # it is slow to import, and the command line seldom needs it
    from prometheus_client import CollectorRegistry


def new_post() -> Post:
    return Post(Mode(), Leadership(), Placement(), Backlog())


@dataclass(frozen=True, eq=False)
class Node:
    store: Store
    clock: Clock
    roster: Roster
    places: Places
    post: Post
    log: Log
    problems: Problems
    reporter: Reporter
    registry: "CollectorRegistry | None" = None
    only_job: str | None = None
    """Set if it is here for a single run of this job, and so must write no schedule."""
    id: str = field(
        default_factory=lambda: f"{socket.gethostname()}-{os.getpid()}-{os.urandom(4).hex()}"
    )
    lease: Lease = field(default_factory=Lease)
    """Only the heartbeat renews it."""
    live: LiveRuns = field(default_factory=LiveRuns)
    closed: threading.Event = field(default_factory=threading.Event)

    @property
    def snapshot(self) -> Snapshot:
        return self.roster.lineup.snapshot

    @property
    def definitions(self) -> dict[str, JobDefinition]:
        return self.roster.lineup.definitions

    @property
    def outlook(self) -> Outlook:
        latest = self.post.latest
        return Outlook(self.roster.lineup, latest(Placement), latest(Leadership).term)

    @property
    def is_stopping(self) -> bool:
        return self.post.latest(Mode).stopping

    @property
    def is_willing(self) -> bool:
        return self.only_job is None and self.post.latest(Mode).is_willing(self.clock.uptime())

    @property
    def is_leader(self) -> bool | None:
        """None without leader election."""
        if self.snapshot.framework.leader_election is None:
            return None
        return (term := self.post.latest(Leadership).term) is not None and not term.is_over
