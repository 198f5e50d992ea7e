"""The secrets in stored jobs and runs, for whatever shows them. It works without the jobs' code."""

from collections.abc import Callable

from batchjobs.model.records import RunRecord
from batchjobs.model.stored_jobs import JobRecord, StoredDefinition
from batchjobs.operations.definitions import Registry
from batchjobs.settings import Snapshot
from batchjobs.settings.masking import Secrets


def redactor(
    job: JobRecord | None, registry: Registry, snapshot: Snapshot, run: RunRecord | None = None
) -> Callable[[str], str]:
    """Masks the secrets of the job, its triggers and the run, and those in the settings."""
    secrets = Secrets()
    secrets.find(run.data if run else None)
    secrets.find([trigger.data for trigger in job.triggers.values()] if job else None)
    if job and job.definition:
        definition = StoredDefinition.parse(job.definition)
        secrets.find(definition.settings)
        for name in registry.secret_settings(definition):
            secrets.find(definition.settings.get(name), is_secret=True)
    return lambda text: snapshot.redact(secrets.redact(text))
