"""Scheduled batch jobs that survive crashes and run once across replicas."""

from batchjobs.errors import (
    BatchJobsError,
    JobError,
    NotFoundError,
    OperationError,
    ScheduleError,
    SettingsError,
    StoreError,
)
from batchjobs.jobs.actor import ScheduledJobActor
from batchjobs.jobs.batch_actor import BatchProcessActor
from batchjobs.jobs.context import RunContext, current_run
from batchjobs.jobs.function import job
from batchjobs.jobs.result import BatchResult
from batchjobs.model.info import DroppedBatch, Health, JobInfo, JobState, RunInfo, RunState
from batchjobs.scheduler import RunHandle, Scheduler
from batchjobs.settings import BatchSettings
from batchjobs.starter import ScheduledJobsStarter
from batchjobs.triggers import Interval

__all__ = [
    "BatchJobsError",
    "BatchProcessActor",
    "BatchResult",
    "BatchSettings",
    "DroppedBatch",
    "Health",
    "Interval",
    "JobError",
    "JobInfo",
    "JobState",
    "NotFoundError",
    "OperationError",
    "RunContext",
    "RunHandle",
    "RunInfo",
    "RunState",
    "ScheduleError",
    "ScheduledJobActor",
    "ScheduledJobsStarter",
    "Scheduler",
    "SettingsError",
    "StoreError",
    "current_run",
    "job",
]
