"""Writes this node's jobs and schedules to the store, which then rules."""

import dataclasses
from collections.abc import Collection
from datetime import datetime

from batchjobs.errors import ScheduleError
from batchjobs.settings import FrameworkSettings, JobConfig
from batchjobs.store import catalog
from batchjobs.store.catalog import JobRecord, TriggerRecord
from batchjobs.supervisor.node import Node
from batchjobs.triggers import Trigger, place, zone_named

_JOBS_PER_TRANSACTION = 1_000


def publish(node: Node, jobs: Collection[str], *, only_new: bool = False) -> None:
    names, snapshot, now = list(jobs), node.snapshot, node.clock.now()
    for at in range(0, len(names), _JOBS_PER_TRANSACTION):
        piece = names[at : at + _JOBS_PER_TRANSACTION]
        with node.store.write() as tx:
            stored = catalog.load(tx, piece)
            changed_jobs, changed_triggers = [], []
            for name in piece:
                old = stored.get(name)
                if old is not None and only_new:
                    continue
                key, config = node.definitions[name].declared.key, snapshot.jobs[name]
                job = _described(old or JobRecord(name, key), key, config, snapshot.framework)
                triggers = _rescheduled(job, config, now)
                if triggers or job != old:
                    changed_jobs.append(job)
                    changed_triggers += triggers
            catalog.save_jobs(tx, changed_jobs)
            catalog.save_triggers(tx, changed_triggers)


def _described(
    job: JobRecord, key: str, config: JobConfig, framework: FrameworkSettings
) -> JobRecord:
    at_once = framework.max_concurrent_runs if config.dedup == "run-concurrent" else 1
    zones = [trigger.zone for trigger in config.triggers.values()]
    return dataclasses.replace(
        job,
        key=key,
        description=config.settings.description,
        zone=zones[0] if zones else zone_named(framework.time_zone),
        dedup=config.dedup,
        max_unfinished=at_once + config.max_queued,
    )


def _rescheduled(job: JobRecord, config: JobConfig, now: datetime) -> list[TriggerRecord]:
    changed = []
    for name, trigger in config.triggers.items():
        if record := reschedule(job, name, trigger, now):
            changed.append(record)
    for name, record in job.triggers.items():
        if record.spec is not None and name not in config.triggers:
            changed.append(retire(record))
    return changed


def reschedule(job: JobRecord, name: str, trigger: Trigger, now: datetime) -> TriggerRecord | None:
    """The trigger's new record, or None if the stored one is already right."""
    spec, record = trigger.to_json(), job.triggers.get(name)
    if record is None:
        return TriggerRecord(job.job, name, spec, place(trigger, now))
    if record.spec == spec:
        return None
    try:
        was = record.trigger if record.spec else None
    except ScheduleError:  # a newer release wrote it
        was = None
    record.spec, record.position = spec, place(trigger, now, record.position, was)
    return record


def retire(record: TriggerRecord) -> TriggerRecord:
    record.spec, record.position = None, record.position._replace(next_slot=None)
    return record
