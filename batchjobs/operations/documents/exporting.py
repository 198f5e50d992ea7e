"""Writes the stored schedule as a document that `load` reads back."""

from typing import Any

from batchjobs.model.records import StoredDefinition
from batchjobs.model.stored_jobs import JobRecord
from batchjobs.operations.documents.triggers import data_map, write_trigger
from batchjobs.store import Store, catalog


def export(store: Store) -> dict[str, Any]:
    """What comes from settings files, and so may be secret, is not in the store, nor here."""
    with store.read() as tx:
        names = catalog.keys(tx)
        jobs = catalog.load(tx, names)
    document: dict[str, Any] = {"jobs": [], "simpleTriggers": [], "cronTriggers": []}
    for job in (jobs[name] for name in names if name in jobs):
        group, _, name = job.key.rpartition("/")
        document["jobs"].append({"name": name, "group": group, **_definition(job)})
        for _, record in sorted(job.triggers.items()):
            if record.spec is not None:
                kind, entry = write_trigger(record)
                document[kind].append({"jobName": name, "jobGroup": group, **entry})
    return document


def _definition(job: JobRecord) -> dict[str, Any]:
    if job.definition is None:
        return {"jobClass": job.key, "settings": {}}
    code, settings = StoredDefinition.parse(job.definition)
    fields = {
        "jobClass": code,
        "description": settings.pop("description", None),
        "durability": settings.pop("durable", None),
        "jobDataMap": data_map(settings.pop("data", {})) or None,
        "settings": settings,
    }
    return {name: value for name, value in fields.items() if value is not None}
