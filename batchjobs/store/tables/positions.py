"""Triggers: each one's schedule, and how far it has got."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import delete, select

from batchjobs.model.reasons import stored_reason
from batchjobs.model.stored_jobs import TriggerRecord
from batchjobs.store.bulk import updating, upsert
from batchjobs.store.damage import Reading
from batchjobs.store.schema import own_triggers, triggers
from batchjobs.store.sql import (
    Row,
    Transaction,
    all_but,
    among,
    listed,
    matching,
    micros,
)
from batchjobs.triggers import Position

_TRIGGERS = select(*all_but(triggers, "app")).where(
    *matching(triggers, "app"), among(triggers.c.job, "jobs")
)
_SAVE_TRIGGER = upsert(
    triggers, ["app", "job", "name"], [c.name for c in triggers.c if not c.primary_key]
)
_OWN_TRIGGERS = select(*all_but(own_triggers, "app", "node")).where(
    *matching(own_triggers, "app", "node"), among(own_triggers.c.job, "jobs")
)
_SAVE_OWN_TRIGGER = upsert(
    own_triggers, ["app", "node", "job", "name"], [c.name for c in triggers.c if not c.primary_key]
)
_FORGET_OWN = delete(own_triggers).where(*matching(own_triggers, "app", "job"))
_ADVANCE = updating(triggers, ["app", "job", "name"], ["last_slot", "next_slot", "fired"])
_SUCCEED = updating(triggers, ["app", "job", "name"], ["previous_success"])


def of_jobs(tx: Transaction, listed_jobs: str) -> list[TriggerRecord]:
    return [_trigger(row) for row in tx.many_rows(_TRIGGERS, jobs=listed_jobs)]


def save(tx: Transaction, records: Collection[TriggerRecord]) -> None:
    tx.run_many(_SAVE_TRIGGER, [_trigger_row(r) for r in records if r.node is None])
    tx.run_many(_SAVE_OWN_TRIGGER, [_trigger_row(r) for r in records if r.node is not None])


def save_advances(tx: Transaction, records: Iterable[TriggerRecord]) -> None:
    rows = [
        {
            "job": record.job,
            "name": record.name,
            "last_slot": micros(record.position.last_slot),
            "next_slot": micros(record.position.next_slot),
            "fired": record.position.fired,
        }
        for record in records
    ]
    tx.run_many(_ADVANCE, rows)


def save_successes(tx: Transaction, records: Iterable[TriggerRecord]) -> None:
    rows = [
        {"job": r.job, "name": r.name, "previous_success": micros(r.previous_success)}
        for r in records
    ]
    tx.run_many(_SUCCEED, rows)


def forget_own(tx: Transaction, job: str) -> None:
    """Each node then joins the job's triggers anew."""
    tx.run(_FORGET_OWN, job=job)


def of_node(
    tx: Transaction, node: str, wanted: Collection[str]
) -> dict[str, dict[str, TriggerRecord]]:
    found: dict[str, dict[str, TriggerRecord]] = {job: {} for job in wanted}
    for record in map(_trigger, tx.rows(_OWN_TRIGGERS, node=node, jobs=listed(wanted))):
        record.node = node
        found[record.job][record.name] = record
    return found


def _trigger(row: Row) -> TriggerRecord:
    job, name, spec, paused, first, last, following, fired, success, *skips, added, data, old = row
    read = Reading()
    first, last, following, success = map(read.instant, (first, last, following, success))
    position = Position(first, last, following, fired)
    record = TriggerRecord(job, name, spec, position, bool(paused), success, *skips)
    record.added, record.data, record.unreadable = bool(added), read.data(data), read.fault
    record.removed_spec, record.skip_reason = old, stored_reason(record.skip_reason)
    return record


def _trigger_row(record: TriggerRecord) -> dict[str, Any]:
    position = record.position
    return {
        "job": record.job,
        "node": record.node,
        "name": record.name,
        "spec": record.spec,
        "paused": record.paused,
        "first_slot": micros(position.first_slot),
        "last_slot": micros(position.last_slot),
        "next_slot": micros(position.next_slot),
        "fired": position.fired,
        "previous_success": micros(record.previous_success),
        "skip_run": record.skip_run,
        "skip_reason": record.skip_reason and str(record.skip_reason),
        "skips": record.skips,
        "added": record.added,
        "removed_spec": record.removed_spec,
        "data": json.dumps(record.data) if record.data else None,
    }
