"""Changing jobs and triggers while the scheduler runs."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from batchjobs.common.wording import shown
from batchjobs.errors import JobError
from batchjobs.jobs import definition, function
from batchjobs.jobs.actor import ScheduledJobActor
from batchjobs.jobs.definition import Job, JobDefinition
from batchjobs.jobs.function import FunctionJob
from batchjobs.model.events import EventKind
from batchjobs.model.info import DroppedBatch
from batchjobs.model.json import as_json
from batchjobs.operations import job_commands
from batchjobs.operations.definitions import Registry, add_as_data, as_stored
from batchjobs.operations.documents import exporting, loading, schema
from batchjobs.operations.lookup import find_run
from batchjobs.operations.stored_secrets import redactor
from batchjobs.scheduler.life_cycle import LifeCycle
from batchjobs.scheduling.changes import Changes
from batchjobs.settings import normal_key
from batchjobs.settings.masking import masked
from batchjobs.store.tables import catalog
from batchjobs.supervisor import roster
from batchjobs.supervisor.messages import Visit
from batchjobs.triggers import Trigger


class JobControl(LifeCycle):
    def add_job(
        self,
        job: Job | str | Callable[..., Any],
        schedule: Trigger | Sequence[Trigger] | None = None,
        *,
        key: str | None = None,
        replace: bool = False,
        **settings: Any,
    ) -> str:
        """Add a job class or a function, and return its key. Other keywords are its settings.

        A job that is already registered, given with a new `key`, is stored as data: it is there
        after a restart and on other nodes without being added again.
        """
        node = self._open_node
        if isinstance(job, str):
            code = self._registry().find(job)
            new = node.code[code]
        else:
            if not isinstance(job, type | FunctionJob):
                call = {name: settings.pop(name) for name in ("args", "kwargs") if name in settings}
                job = function.job(job, key, **call)
            new = definition.define(job, added=True)
            code = normal_key(new.declared.key)
        key = new.declared.key if key is None else key
        definition.check_key(key)
        triggers = definition.as_triggers(schedule, key)
        known = node.code.get(code)
        if known and known.source is new.source and normal_key(key) != code:
            registry = Registry({code: new.path}, {code: new.declared.model})
            stored = registry.with_secrets_noted(as_stored(code, settings))
            roster.check(node, [(key, stored.text())])
            resolved = [self._resolved(trigger) for trigger in triggers]
            self._command(add_as_data, key, stored, resolved, replace)
        else:
            declared = dataclasses.replace(
                new.declared,
                key=key,
                schedule=new.declared.schedule if schedule is None else triggers,
                settings={**new.declared.settings, **settings},
            )
            added_later = known.added if known else True
            self._add_code(
                {normal_key(key): JobDefinition(new.source, declared, added=added_later)}, replace
            )
        return key

    def add_jobs(self, jobs: Iterable[Job], *, replace: bool = False) -> None:
        """Add jobs as `init` takes them. If one is wrong, none is added."""
        self._add_code(definition.define_all(jobs, added=True), replace)

    def remove_job(self, key: str | Job) -> None:
        """Its triggers and waiting runs go. A run in progress finishes, and its history stays."""
        self._command(job_commands.remove_job, key)

    def pause_job(self, key: str | Job) -> None:
        """Hold its slots, and its runs between two batches, until `resume_job`."""
        self._command(job_commands.pause_job, key)

    def cancel_job(self, key: str | Job) -> None:
        """Cancel its runs, and skip its slots until `resume_job`."""
        self._command(job_commands.cancel_job, key)

    def resume_job(self, key: str | Job) -> None:
        self._command(job_commands.resume_job, key)

    def rewind_job(self, key: str | Job) -> None:
        """After a clock that ran ahead: forget the future slots that it claimed, so they run."""
        self._command(job_commands.rewind_job, key)

    def pause_all(self) -> None:
        """Hold every slot and run, on every node, until `resume_all`."""
        job_commands.pause_all(self._open_node.store, True)
        self._announce_to_all(EventKind.ALL_PAUSED)

    def resume_all(self) -> None:
        """Undo `pause_all`. A job or trigger that was paused by itself stays paused."""
        job_commands.pause_all(self._open_node.store, False)
        self._announce_to_all(EventKind.ALL_RESUMED)

    def clear(self) -> None:
        """Remove every job."""
        node = self._open_node
        for changes in job_commands.clear(node.store, node.clock.now()):
            self._committed(changes)

    def add_trigger(self, key: str | Job, trigger: Trigger, *, replace: bool = False) -> str:
        """Returns the trigger's key. It is stored, with its `data`, and so outlives a restart."""
        node, triggers = self._open_node, (trigger, self._resolved(trigger))
        changes, name = job_commands.add_trigger(
            node.store, node.clock.now(), key_of(key), *triggers, replace
        )
        self._committed(changes)
        return name

    def pause_trigger(self, key: str | Job, trigger: str) -> None:
        self._command(job_commands.pause_trigger, key, trigger, True)

    def resume_trigger(self, key: str | Job, trigger: str) -> None:
        self._command(job_commands.pause_trigger, key, trigger, False)

    def remove_trigger(self, key: str | Job, trigger: str) -> None:
        self._command(job_commands.remove_trigger, key, trigger)

    def load(self, definitions: schema.Source) -> list[str]:
        """Load jobs and triggers from Quartz-style JSON, a file or a mapping. Returns the keys."""
        node, document = self._open_node, schema.read(definitions)
        check = functools.partial(roster.check, node)
        now, registry = node.clock.now(), self._registry()
        changes = loading.load(node.store, now, document, registry, node.snapshot, check)
        self._committed(changes)
        return [job.key for job in changes.jobs.values()]

    def export(self) -> dict[str, Any]:
        """The jobs and triggers, as JSON values that `load` reads back to the same schedule.

        Secrets are masked, and `load` keeps the stored value where it finds a mask.
        """
        return exporting.export(self._node.store, self._registry(), self._node.snapshot)

    def _for_display(self, run_id: str, dropped: list[DroppedBatch]) -> list[DroppedBatch]:
        """The batches as JSON values, less any secret that the job has copied into them."""
        if not dropped:
            return []
        with self._node.store.read() as tx:
            run = find_run(tx, run_id)
            job = catalog.load(tx, [run.job]).get(run.job)
        redact = redactor(job, self._registry(), self._node.snapshot, run)
        return [dataclasses.replace(d, batch=masked(as_json(d.batch), redact)) for d in dropped]

    def _registry(self) -> Registry:
        code = self._node.code.copy()
        paths = {key: each.path for key, each in code.items()}
        return Registry(paths, {key: each.declared.model for key, each in code.items()})

    def _resolved(self, trigger: Trigger) -> Trigger:
        if not isinstance(trigger, Trigger):
            raise JobError(
                f'A trigger is a value such as Interval("1 hour"), not {shown(trigger)}.'
            )
        snapshot = self._node.snapshot
        resolved = trigger.resolved(snapshot.framework.time_zone, snapshot.calendars)
        resolved.check_can_fire()
        return resolved

    def _add_code(self, definitions: dict[str, JobDefinition], replace: bool) -> None:
        node = self._open_node
        roster.add(node, definitions, replace=replace)
        for added in definitions.values():
            node.reporter.emit(EventKind.JOB_ADDED, added.declared.key)
        node.dispatcher.tell(Visit(list(definitions)))

    def _command(self, command: Callable[..., Changes], key: str | Job, *arguments: Any) -> Changes:
        node = self._open_node
        changes = command(node.store, node.clock.now(), key_of(key), *arguments)
        self._committed(changes)
        return changes

    def _committed(self, changes: Changes) -> None:
        """Act on a change here at once; other nodes notice it in the store."""
        node, names = self._node, [job.job for job in changes.jobs.values()]
        if names and self._started:
            roster.refresh(node, names)
        node.reporter.committed(changes)
        node.dispatcher.tell(Visit([*names, *changes.announced]))

    def _announce_to_all(self, kind: EventKind) -> None:
        self._node.reporter.emit(kind)
        self._node.dispatcher.tell(Visit(None))


def key_of(job: str | Job) -> str:
    if isinstance(job, FunctionJob) or (
        isinstance(job, type) and issubclass(job, ScheduledJobActor)
    ):
        return job.key
    return str(job)
