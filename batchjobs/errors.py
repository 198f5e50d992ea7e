"""Every error that batchjobs raises on purpose."""


class BatchJobsError(Exception):
    """The base of our errors. The message names the cause and, where there is one, the fix."""


class SettingsError(BatchJobsError, ValueError):
    """A setting is wrong or unknown, or its source cannot be read."""


class ScheduleError(SettingsError):
    """A trigger is wrong."""


class JobError(BatchJobsError, TypeError):
    """A job's code is not as it must be: a missing hook, or a key that is bad or taken."""


class StoreError(BatchJobsError):
    """The store cannot be opened, read or written."""


class NotFoundError(BatchJobsError, LookupError):
    """There is no such job, trigger or run."""


class OperationError(BatchJobsError, RuntimeError):
    """The request does not fit the state of the scheduler, the job or the run."""
