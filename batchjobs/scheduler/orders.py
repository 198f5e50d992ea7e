"""Gives a node's orders through the store, and has the node act on them at once."""

import os
from collections.abc import Callable
from typing import Any

from batchjobs import forks
from batchjobs.errors import OperationError
from batchjobs.jobs.actor import ScheduledJobActor
from batchjobs.jobs.definition import Job
from batchjobs.jobs.function import FunctionJob
from batchjobs.scheduling.changes import Changes
from batchjobs.supervisor.messages import JobsChanged
from batchjobs.supervisor.node import Node
from batchjobs.supervisor.reload import definitions


class Orders:
    def __init__(self, node: Node) -> None:
        self._node, self._pid = node, os.getpid()

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._pid

    @property
    def node(self) -> Node:
        forks.note_caller()
        if self.is_inherited:
            raise OperationError(
                "This scheduler belongs to the process that this one was forked from. Call "
                "ScheduledJobsStarter.init after the fork, such as in gunicorn's post_worker_init."
            )
        return self._node

    @property
    def open_node(self) -> Node:
        if self.node.is_stopping:
            raise OperationError("The scheduler is shut down. Call init again for a new one.")
        return self._node

    def give(self, command: Callable[..., Changes], key: str | Job, *arguments: Any) -> Changes:
        node = self.open_node
        return self.committed(command(node.store, node.clock.now(), key_of(key), *arguments))

    def committed(self, changes: Changes) -> Changes:
        """Other nodes notice it in the store."""
        node = self.node
        if changes.jobs and node.lease.was_taken:
            definitions.refresh(node, changes.jobs)
        node.reporter.committed(changes)
        node.post.send(JobsChanged([*changes.jobs, *changes.announced]))
        return changes

    def refuse_to_block(self, call: str, instead: str) -> None:
        """On the thread of the event loop that some job's coroutines need."""
        node = self.node
        if node.places.loop.is_current() and any(d.is_async for d in node.definitions.values()):
            raise OperationError(
                f"{call} would block the event loop that the jobs' coroutines need. "
                f"Use `{instead}`."
            )


def key_of(job: str | Job) -> str:
    is_class = isinstance(job, type) and issubclass(job, ScheduledJobActor)
    return job.key if is_class or isinstance(job, FunctionJob) else str(job)  # type: ignore[union-attr]
