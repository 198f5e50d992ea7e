"""The handle that a program holds: the operations, plus a life cycle."""

from batchjobs.scheduler.handle import RunHandle
from batchjobs.scheduler.scheduler import Scheduler

__all__ = ["RunHandle", "Scheduler"]
