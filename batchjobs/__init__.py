"""Scheduled batch jobs that survive crashes and run once across replicas."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from batchjobs.errors import (
        BatchJobsError,
        ConsulError,
        DocumentError,
        JobError,
        NotFoundError,
        OperationError,
        ScheduleError,
        SettingsError,
        StoreError,
        WorkerDiedError,
    )
    from batchjobs.jobs.actor import ScheduledJobActor
    from batchjobs.jobs.batch_actor import BatchProcessActor
    from batchjobs.jobs.context import RunContext, current_run
    from batchjobs.jobs.definition import Job
    from batchjobs.jobs.function import job
    from batchjobs.jobs.result import BatchResult
    from batchjobs.model.events import Event, EventKind
    from batchjobs.model.info import DroppedBatch, Health, JobInfo, JobState, RunInfo, RunState
    from batchjobs.monitoring.log_context import LogContext
    from batchjobs.scheduler import RunHandle, Scheduler
    from batchjobs.settings import BatchSettings, Setting
    from batchjobs.starter import ScheduledJobsStarter
    from batchjobs.triggers import Calendar, Cron, Interval, Once, Trigger

__all__ = [
    "BatchJobsError",
    "BatchProcessActor",
    "BatchResult",
    "BatchSettings",
    "Calendar",
    "ConsulError",
    "Cron",
    "DocumentError",
    "DroppedBatch",
    "Event",
    "EventKind",
    "Health",
    "Interval",
    "Job",
    "JobError",
    "JobInfo",
    "JobState",
    "LogContext",
    "NotFoundError",
    "Once",
    "OperationError",
    "RunContext",
    "RunHandle",
    "RunInfo",
    "RunState",
    "ScheduleError",
    "ScheduledJobActor",
    "ScheduledJobsStarter",
    "Scheduler",
    "Setting",
    "SettingsError",
    "StoreError",
    "Trigger",
    "WorkerDiedError",
    "current_run",
    "job",
]

# Imported on first use, so that the command line starts quickly. The lowest layers come first.
_MODULES = (
    "errors",
    "triggers",
    "model.events",
    "model.info",
    "settings",
    "jobs.actor",
    "jobs.batch_actor",
    "jobs.context",
    "jobs.definition",
    "jobs.function",
    "jobs.result",
    "monitoring.log_context",
    "scheduler",
    "starter",
)

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name):
        for module in _MODULES if name in __all__ else ():
            found = vars(importlib.import_module(f"{__name__}.{module}"))
            if name in found:
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
