"""The node, as its runs see it."""

from batchjobs.executors.live_run import LiveRun
from batchjobs.model.records import RunRecord
from batchjobs.settings import JobSettings
from batchjobs.supervisor.messages import DeadlinesMoved, RunLeft
from batchjobs.supervisor.node import Node


class NodeHost:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._has_barriers = node.snapshot.framework.has_barriers
        self.clock, self.places = node.clock, node.places
        self.spawn, self.report = node.places.threads.spawn, node.reporter.notice

    def settings_of(self, record: RunRecord) -> JobSettings | None:
        config = self._node.snapshot.jobs.get(record.job)
        return config.settings if config else None

    def obstacle(self, record: RunRecord) -> str | None:
        node = self._node
        if node.lease.overdue:
            return "the lease is overdue"
        barrier = self._has_barriers and node.outlook.barrier(record.job, record)
        return barrier.reason if barrier else None

    def redact(self, text: str) -> str:
        return self._node.snapshot.redact(text)

    def deadlines_moved(self) -> None:
        self._node.post.send(DeadlinesMoved())

    def run_left(self, run: LiveRun) -> None:
        self._node.post.send(RunLeft(run))
