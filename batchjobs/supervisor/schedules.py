"""Writes this node's jobs and schedules to the store, which then rules."""

import dataclasses
import enum
from collections.abc import Collection, Iterator
from datetime import datetime

from batchjobs.errors import ScheduleError
from batchjobs.jobs.definition import JobDefinition
from batchjobs.jobs.failure import storable
from batchjobs.model.stored_jobs import JobRecord, TriggerRecord
from batchjobs.settings import JobConfig, Snapshot
from batchjobs.store import catalog, positions
from batchjobs.supervisor.node import Node
from batchjobs.triggers import Calendar, Position, Trigger, place, trigger_to_json, zone_named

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
                    job = _described(old or JobRecord(name, ""), definition, snapshot)
                    triggers = []
                    if not (snapshot.obstacle(name) or node.only_job):
                        triggers = list(_rescheduled(job, snapshot.jobs[name], snapshot, now))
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


def stored_part(config: JobConfig) -> object:
    """All of a job's settings that `publish` writes."""
    described = config.settings.description, config.settings.durable, config.settings.run_on
    return config.triggers, config.dedup, config.max_queued, described


def _described(job: JobRecord, definition: JobDefinition, snapshot: Snapshot) -> JobRecord:
    config, framework = snapshot.jobs[job.job], snapshot.framework
    dedup = config.dedup
    if dedup == "run-concurrent" and framework.concurrent_execution_disallowed:
        dedup = "enqueue"
    at_once = framework.max_concurrent_runs if dedup == "run-concurrent" else 1
    zones = [trigger.zone for trigger in config.triggers.values()]
    return JobRecord(
        job=job.job,
        key=definition.declared.key,
        description=config.settings.description and storable(config.settings.description),
        zone=zones[0] if zones else zone_named(framework.time_zone),
        dedup=dedup,
        max_unfinished=at_once + config.max_queued,
        code=job.code if definition.stored else definition.path,
        definition=definition.stored,
        transient=definition.added and not config.settings.durable,
        everywhere=config.settings.run_on == "all",
        author=job.author,
        paused=job.paused,
        cancelled=job.cancelled,
        triggers=job.triggers,
        runs=job.runs,
    )


def _rescheduled(
    job: JobRecord, config: JobConfig, snapshot: Snapshot, now: datetime
) -> Iterator[TriggerRecord]:
    for name, trigger in config.triggers.items():
        if record := reschedule(job, name, trigger, now):
            record.added, record.data = False, {}
            yield record
    for name, record in job.triggers.items():
        if record.spec is None or name in config.triggers:
            continue
        if not record.added:
            yield record.retire()
        elif (stored := _readable(record)) and isinstance(stored.calendar, Calendar):
            current = stored.resolved(snapshot.framework.time_zone, snapshot.calendars)
            if reschedule(job, name, current, now):
                yield record


def reschedule(
    job: JobRecord, name: str, trigger: Trigger, now: datetime, exported: Position | None = None
) -> TriggerRecord | None:
    """The trigger's new record, or None if the stored one is already right."""
    spec, record = trigger_to_json(trigger), job.triggers.get(name)
    if record is None:
        position = place(trigger, now, exported)
        if exported and (most := trigger.most_slots) is not None:
            upcoming = position.next_slot if exported.fired < most else None
            position = position._replace(next_slot=upcoming, fired=exported.fired)
        record = job.triggers[name] = TriggerRecord(job.job, name, spec, position)
    elif record.spec == spec:
        return None
    else:
        removed = _readable(dataclasses.replace(record, spec=record.removed_spec))
        record.position = place(trigger, now, record.position, _readable(record), removed)
        record.spec = spec
    return record


def _readable(record: TriggerRecord) -> Trigger | None:
    try:
        return record.trigger if record.spec else None
    except ScheduleError:  # a newer release wrote it
        return None
