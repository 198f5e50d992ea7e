"""Writes this node's jobs and schedules to the store, which then rules."""

import dataclasses
import enum
from collections.abc import Collection

from batchjobs.jobs.definition import JobDefinition
from batchjobs.model.stored_jobs import JobRecord
from batchjobs.scheduling.schedules import described, rescheduled
from batchjobs.store.tables import catalog, positions
from batchjobs.supervisor.node import Node

_JOBS_PER_TRANSACTION = 250


class Mode(enum.Enum):
    INTRODUCE = enum.auto()
    """Write only jobs that the store has never seen."""
    START = enum.auto()
    """Write all, and bring back those that were removed."""
    DEFINE = enum.auto()
    """As START, and in place of any definition that was stored as data."""
    UPDATE = enum.auto()
    """Write only those that still exist."""


def publish(node: Node, jobs: Collection[str], mode: Mode) -> None:
    names, now = list(jobs), node.clock.now()
    snapshot, definitions = node.roster()
    if node.only_job:
        names, mode = [node.only_job], Mode.INTRODUCE
    for at in range(0, len(names), _JOBS_PER_TRANSACTION):
        piece = [name for name in names[at : at + _JOBS_PER_TRANSACTION] if name in snapshot.jobs]
        with node.store.write() as tx:
            stored = catalog.load(tx, piece)
            changed_jobs, changed_triggers, unchanged = [], [], []
            for name in piece:
                old, definition = stored.get(name), definitions[name]
                if _is_ours_to_write(old, definition, mode):
                    job = described(old or JobRecord(name, ""), definition, snapshot)
                    triggers = []
                    if not (snapshot.obstacle(name) or node.only_job):
                        triggers = list(rescheduled(job, snapshot.jobs[name], snapshot, now))
                    elif old and not old.removed:  # what is stored knows better than we do yet
                        job = dataclasses.replace(old, code=job.code, definition=job.definition)
                    if triggers or job != old:
                        job.author = None if mode is Mode.INTRODUCE else node.id
                        changed_jobs.append(job)
                        changed_triggers += triggers
                    elif mode is not Mode.INTRODUCE:
                        unchanged.append(name)
            catalog.save_jobs(tx, changed_jobs)
            positions.save(tx, changed_triggers)
            catalog.sign(tx, unchanged, node.id)
            if changed_jobs or unchanged:
                catalog.count_edit(tx)


def _is_ours_to_write(old: JobRecord | None, definition: JobDefinition, mode: Mode) -> bool:
    if old is None or old.removed:
        return mode is not Mode.UPDATE and (old is None or mode is not Mode.INTRODUCE)
    return mode is Mode.DEFINE or (
        mode is not Mode.INTRODUCE and old.definition == definition.stored
    )
